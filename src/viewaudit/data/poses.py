"""A photo's name, camera and pose, and the checks that hold whichever file they come from."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from viewaudit.data.images import image_key
from viewaudit.errors import UserError

MAX_CAMERA_SIDE = 100_000  # undistorting walks round the border


class Posed(NamedTuple):
    name: PurePosixPath  # within the folder of images, with a suffix
    camera: Any  # pycolmap's
    viewmat: np.ndarray  # [4, 4]


def checked_camera(model: str, width: int, height: int, parameters: Sequence[Any]) -> Any:
    import pycolmap

    if model not in pycolmap.CameraModelId.__members__:
        raise ValueError(f"COLMAP has no camera model {model}")
    if not (0 < width <= MAX_CAMERA_SIDE and 0 < height <= MAX_CAMERA_SIDE):
        raise ValueError(f"a camera is {width}×{height}, and a side must be from 1 to {MAX_CAMERA_SIDE:,}")
    camera = pycolmap.Camera(model=model, width=width, height=height, params=np.array(parameters, float))
    if not (camera.verify_params() and np.isfinite(camera.params).all()):
        raise ValueError(f"a {model} camera needs a number for each of {camera.params_info}")
    if not camera.focal_length_idxs() or min(camera.params[camera.focal_length_idxs()]) <= 0:
        raise ValueError(f"a {model} camera has no positive focal length")
    return camera


def in_order(posed: list[Posed], source: Path) -> list[Posed]:
    """By name. A photo that is posed twice is refused, since it could be both trained on and held out."""
    seen: dict[str, Posed] = {}
    for entry in posed:
        if (first := seen.setdefault(image_key(entry.name), entry)) is not entry:
            raise UserError(f"{source} poses one photo twice, as {first.name} and as {entry.name}.")
    return sorted(posed, key=lambda entry: str(entry.name))
