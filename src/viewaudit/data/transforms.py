"""Poses from a `transforms.json`, as NeRF On-the-go has them."""

import math
import re
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from viewaudit.data.images import SUFFIXES
from viewaudit.errors import UserError
from viewaudit.files import read_json
from viewaudit.geometry.cameras import swap_opengl_opencv


class Posed(NamedTuple):
    name: PurePosixPath  # within the folder of images, with a suffix
    camera: Any  # pycolmap's
    viewmat: np.ndarray  # [4, 4]


def _camera(given: dict[str, Any]) -> Any:
    import pycolmap

    width, height = round(given["w"]), round(given["h"])
    fx = given.get("fl_x") or width / 2 / math.tan(given["camera_angle_x"] / 2)
    fy = given.get("fl_y") or (height / 2 / math.tan(given["camera_angle_y"] / 2) if "camera_angle_y" in given else fx)
    model = given.get("camera_model", "OPENCV_FISHEYE" if given.get("is_fisheye") else "OPENCV")
    if model == "OPENCV_FISHEYE":
        terms = "k1 k2 k3 k4"
    elif model in ("OPENCV", "FULL_OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL"):
        model, terms = "FULL_OPENCV", "k1 k2 p1 p2 k3 k4 k5 k6"
    else:
        raise ValueError(f"its camera_model is {model}")
    parameters = [fx, fy, given.get("cx", width / 2), given.get("cy", height / 2)]
    parameters += [given.get(term, 0) for term in terms.split()]
    return pycolmap.Camera(model=model, width=width, height=height, params=np.array(parameters, float))


def _posed(frame: dict[str, Any]) -> Posed:
    name = re.sub(r"^(.*/)?images(_\d+)?/", "", frame["file_path"].replace("\\", "/"))
    camtoworld = np.vstack([np.array(frame["transform_matrix"], float)[:3], [0, 0, 0, 1]])
    rotation = camtoworld[:3, :3]
    if not (np.allclose(rotation.T @ rotation, np.eye(3), atol=1e-2) and np.linalg.det(rotation) > 0):
        raise ValueError(f"the transform_matrix of {name} is not a rotation and a shift")
    suffix = "" if PurePosixPath(name).suffix.lower() in SUFFIXES else ".png"
    return Posed(PurePosixPath(name + suffix), _camera(frame), np.linalg.inv(swap_opengl_opencv(camtoworld)))


def read_transforms(path: Path) -> list[Posed]:
    """Sorted by name. The matrices are camera-to-world in OpenGL's axes, and a frame may have a lens of its own."""
    shared = read_json(path)
    try:
        return sorted((_posed(shared | frame) for frame in shared["frames"]), key=lambda posed: str(posed.name))
    except KeyError as error:
        raise UserError(f"{path} lacks the key {error}.") from error
    except (ValueError, TypeError, AttributeError, IndexError, ZeroDivisionError) as error:
        raise UserError(f"Cannot take poses from {path}: {error}.") from error
