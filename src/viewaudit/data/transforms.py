"""Poses from a `transforms.json`, as NeRF On-the-go, nerfstudio and instant-ngp write it."""

import math
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from viewaudit.data.capture_files import require_few_views
from viewaudit.data.images import SUFFIXES
from viewaudit.data.poses import Posed, checked_camera, in_order
from viewaudit.data.splits import FILENAME_LISTS
from viewaudit.errors import UserError
from viewaudit.files import read_json
from viewaudit.geometry.cameras import swap_opengl_opencv

PhotoSize = Callable[[PurePosixPath], tuple[int, int]]


def _lens_keys(given: dict[str, Any]) -> dict[str, Any]:
    """Without nulls, and with nerfstudio's list of distortion terms spelt out."""
    listed = zip(("k1", "k2", "k3", "k4", "p1", "p2"), given.get("distortion_params") or (), strict=False)
    return {key: value for key, value in given.items() if value is not None} | dict(listed)


def _frame_over(shared: dict[str, Any], frame: dict[str, Any]) -> dict[str, Any]:
    """A frame's own angle outranks the shared focal lengths."""
    outranked = ("fl_x", "fl_y", "camera_angle_y") if "camera_angle_x" in frame else ()
    return {key: value for key, value in shared.items() if key not in outranked} | frame


def _camera(given: dict[str, Any]) -> Any:
    def focal(axis: str, side: int) -> float:
        return float(given.get(f"fl_{axis}") or side / 2 / math.tan(float(given[f"camera_angle_{axis}"]) / 2))

    width, height = round(float(given["w"])), round(float(given["h"]))
    if not (given.get("fl_x") or given.get("camera_angle_x")):
        raise ValueError("it gives no focal length, as fl_x or as camera_angle_x")
    fx = focal("x", width)
    fy = focal("y", height) if given.get("fl_y") or given.get("camera_angle_y") else fx
    model = given.get("camera_model", "OPENCV_FISHEYE" if given.get("is_fisheye") else "OPENCV")
    if model == "OPENCV_FISHEYE":
        terms = "k1 k2 k3 k4"
    elif model in ("OPENCV", "FULL_OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL"):
        if model != "FULL_OPENCV" and given.get("k4") and not given.keys() & {"k5", "k6"}:
            raise ValueError(
                "its k4 means one thing to nerfstudio and another to OpenCV. For OpenCV's, set camera_model to "
                "FULL_OPENCV; otherwise undistort the photos first"
            )
        model, terms = "FULL_OPENCV", "k1 k2 p1 p2 k3 k4 k5 k6"
    else:
        raise ValueError(f"its camera_model is {model}")
    parameters = [fx, fy, given.get("cx", width / 2), given.get("cy", height / 2)]
    return checked_camera(model, width, height, parameters + [given.get(term, 0) for term in terms.split()])


def _photo_name(file_path: str) -> PurePosixPath:
    text = re.sub(r"^(.*/)?images(_\d+)?/", "", file_path.replace("\\", "/"), flags=re.IGNORECASE)
    return PurePosixPath(text if PurePosixPath(text).suffix.lower() in SUFFIXES else f"{text}.png")


def _posed(frame: dict[str, Any], photo_size: PhotoSize | None) -> Posed:
    name = _photo_name(frame["file_path"])
    camtoworld = np.vstack([np.array(frame["transform_matrix"], float)[:3], [0, 0, 0, 1]])
    rotation = camtoworld[:3, :3]
    rigid = np.isfinite(camtoworld).all() and np.allclose(rotation.T @ rotation, np.eye(3), atol=1e-2)
    if not (rigid and np.linalg.det(rotation) > 0):
        raise ValueError(f"the transform_matrix of {name} is not a rotation and a shift")
    if photo_size and not frame.keys() & {"w", "h", "fl_x", "fl_y", "cx", "cy"}:  # angles hold at any size
        frame = frame | dict(zip("wh", photo_size(name), strict=True))
    return Posed(name, _camera(frame), np.linalg.inv(swap_opengl_opencv(camtoworld)))


def read_filename_lists(path: Path) -> dict[str, list[PurePosixPath]]:
    """Those of nerfstudio's train_filenames, test_filenames and val_filenames that the file fills."""
    given = read_json(path)
    lists = {key: given[key] for key in FILENAME_LISTS if isinstance(given, dict) and given.get(key)}
    for key, names in lists.items():
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise UserError(f"In {path}, {key} must be a list of file names.")
    return {key: list(map(_photo_name, names)) for key, names in lists.items()}


def read_transforms(path: Path, photo_size: PhotoSize | None = None) -> list[Posed]:
    """Sorted by name. The matrices are camera-to-world in OpenGL's axes, and a frame may have a lens of its own."""
    given = read_json(path)
    try:
        frames, shared = given["frames"], _lens_keys(given)
        require_few_views(len(frames), path)
        return in_order([_posed(_frame_over(shared, _lens_keys(frame)), photo_size) for frame in frames], path)
    except UserError:
        raise
    except KeyError as error:
        raise UserError(f"{path} lacks the key {error}.") from error
    except (ValueError, TypeError, AttributeError, IndexError, ArithmeticError) as error:
        raise UserError(f"Cannot take poses from {path}: {error}.") from error
