"""Named image protocols: the choices that each codebase makes before and inside its metrics."""

from dataclasses import replace

from viewaudit.metrics.image_choices import PAIR_METRICS, ImageProtocol

DEFAULT_PROTOCOL = ImageProtocol("viewaudit")

_PAIRS, _SETS = replace(DEFAULT_PROTOCOL, metrics=PAIR_METRICS), replace(DEFAULT_PROTOCOL, metrics=("fid", "kid"))
# Earlier releases of torchmetrics cropped the padding off again, so one script gives two SSIMs by install date.
_MIRRORED = replace(_PAIRS, library="torchmetrics>=1.4.2", ssim_border="reflect", lpips="alex")
_CROPPED = replace(_PAIRS, library="torchmetrics<=1.4.1", lpips="alex")
_SCIKIT = replace(_PAIRS, clamp=False, ssim_window="uniform", ssim_sample_covariance=True, lpips=None)
_NERFBASELINES = replace(_PAIRS, prediction_bits="truncate", reference_bits="truncate", lpips="alex")
_FILES = replace(_SETS, prediction_bits="round", reference_bits="round")
_PYTORCH_FID = replace(_FILES, feature_resize="aliased", feature_input="signed")
_TORCHMETRICS = replace(
    _MIRRORED, clamp=False, metrics=DEFAULT_PROTOCOL.metrics, psnr_of="pooled error", ssim_range=None
)

PROTOCOLS = {
    protocol.name: protocol
    for protocol in [
        DEFAULT_PROTOCOL,
        replace(_FILES, name="3dgs", metrics=PAIR_METRICS, ssim_border="zero", lpips_input=(0, 1)),
        replace(_PAIRS, name="3dgs-log", metrics=("psnr",), psnr_of="channels"),
        replace(_MIRRORED, name="gsplat"),
        replace(_MIRRORED, name="gsplat-vgg", lpips="vgg", lpips_input=(0, 1)),
        replace(_CROPPED, name="gsplat-old"),
        replace(_MIRRORED, name="spotless", resize="lanczos"),
        replace(_CROPPED, name="spotless-old", resize="lanczos"),
        replace(_PAIRS, name="nerfstudio", clamp=False, lpips="alex"),
        replace(_MIRRORED, name="nerfacto", clamp=False, ssim_range=None),
        replace(
            _CROPPED,
            name="nerfacto-old",
            clamp=False,
            library="before February 2023",
            ssim_range=None,
            lpips_input=(0, 1),
        ),
        replace(_PAIRS, name="multinerf", resize="lanczos", prediction_bits="round", lpips=None),
        replace(_NERFBASELINES, name="nerfbaselines"),
        replace(_NERFBASELINES, name="nerfbaselines-nerf", lpips="vgg"),
        replace(_NERFBASELINES, name="nerfbaselines-nerfw", region="right half"),
        replace(_SCIKIT, name="scikit-image"),
        replace(
            _SCIKIT, name="scikit-image-old", metrics=("psnr", "ssim"), library="floats with no range", ssim_range=2
        ),
        replace(_TORCHMETRICS, name="torchmetrics", library="torchmetrics>=1.8", feature_resize="bilinear"),
        replace(
            _TORCHMETRICS,
            name="torchmetrics-old",
            library=_CROPPED.library,
            psnr_range=None,
            ssim_border="valid",
            feature_resize="tensorflow",
        ),
        replace(_PAIRS, name="lpips", clamp=False, metrics=("lpips",), lpips="alex"),
        replace(
            _MIRRORED, name="syncdreamer", background="white", prediction_bits="round", ssim_range=None, lpips="vgg"
        ),
        replace(
            _SCIKIT,
            name="eschernet",
            background="white",
            alpha="replace",
            size=256,
            prediction_bits="round",
            reference_bits="round",
            average="folders",
            lpips="alex",
        ),
        replace(_PYTORCH_FID, name="pytorch-fid", metrics=("fid",)),
        replace(_FILES, name="clean-fid"),
        replace(_PYTORCH_FID, name="clean-fid-legacy-pytorch"),
        replace(_FILES, name="clean-fid-legacy-tensorflow", feature_resize="tensorflow"),
        replace(_FILES, name="torch-fidelity", feature_resize="tensorflow"),
        replace(
            _SETS,
            name="ignite",
            metrics=("fid",),
            features="inception-tv-softmax",
            feature_resize="none",
            feature_input="not normalised",
        ),
    ]
}
