"""gsplat's fixed thresholds, which the CPU kernels and the reference renderer share."""

MIN_ALPHA = 1 / 255
MAX_ALPHA = 0.999
MIN_TRANSMITTANCE = 1e-4
MAX_EXTENT = 3.33  # standard deviations
FRUSTUM_MARGIN = 0.15  # of the image size: the projection is linearised no further outside the frame than this
