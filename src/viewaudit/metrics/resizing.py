"""The resizing filters that metrics' codebases use."""

from typing import Literal

import numpy as np
from PIL import Image

from viewaudit.data.images import to_float

# Pillow's filters antialias, and its bilinear is torch's with antialias=True. `aliased` is torch's without, and
# `tensorflow` is TensorFlow 1's, which also shifts the image by half a pixel.
Filter = Literal["bicubic", "lanczos", "area", "bilinear", "nearest", "aliased", "tensorflow"]
_PILLOW = {name: Image.Resampling[name.upper()] for name in ("bicubic", "lanczos", "bilinear", "nearest")}
_PILLOW["area"] = Image.Resampling.BOX


def _interpolated(image: np.ndarray, length: int, centre: float) -> np.ndarray:
    """Along the first axis, which then becomes the second."""
    positions = ((np.arange(length) + centre) * len(image) / length - centre).clip(0, len(image) - 1)
    below = positions.astype(int)
    share = (positions - below).astype(np.float32)[:, None, None]
    return (image[below] * (1 - share) + image[np.minimum(below + 1, len(image) - 1)] * share).swapaxes(0, 1)


def resized(image: np.ndarray, size: tuple[int, int], kind: str) -> np.ndarray:
    """[H, W, C] -> [*size, C]. Pillow's filters keep uint8 as uint8, as they do for those who resize files."""
    if image.shape[:2] == size:
        return image
    if kind not in _PILLOW:
        centre = 0.5 if kind == "aliased" else 0
        return _interpolated(_interpolated(to_float(image), size[0], centre), size[1], centre)
    if image.dtype == np.uint8 and image.shape[2] == 3:  # the same result, in half the time
        return np.asarray(Image.fromarray(image).resize(size[::-1], _PILLOW[kind]))
    planes = (Image.fromarray(plane).resize(size[::-1], _PILLOW[kind]) for plane in np.moveaxis(image, 2, 0))
    result = np.stack([np.asarray(plane) for plane in planes], axis=2)
    return result if result.dtype == np.uint8 else result.clip(0, 1)
