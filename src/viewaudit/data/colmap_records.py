"""Checking that a binary COLMAP model is whole. On a cut-off file, pycolmap reads garbage or exhausts memory."""

import struct
from collections.abc import Callable
from pathlib import Path

from viewaudit.errors import UserError


def _count(data: bytes, position: int) -> int:
    return struct.unpack_from("<Q", data, position)[0]


def _after_camera(data: bytes, start: int) -> int:
    import pycolmap

    model = pycolmap.CameraModelId(struct.unpack_from("<i", data, start + 4)[0])
    return start + 24 + 8 * len(pycolmap.Camera.create_from_model_id(0, model, 1, 1, 1).params)


def _after_image(data: bytes, start: int) -> int:
    keypoints = data.index(0, start + 64) + 1  # past the name
    return keypoints + 8 + 24 * _count(data, keypoints)


def _after_point(data: bytes, start: int) -> int:
    return start + 51 + 8 * _count(data, start + 43)


def _is_whole(data: bytes, after_record: Callable[[bytes, int], int]) -> bool:
    position = 8
    try:
        for _ in range(_count(data, 0)):
            position = after_record(data, position)
    except (struct.error, ValueError, OverflowError, RuntimeError):
        return False
    return position == len(data)


def require_whole_model(folder: Path) -> None:
    for name, after_record in {"cameras": _after_camera, "images": _after_image, "points3D": _after_point}.items():
        path = folder / f"{name}.bin"
        if path.is_file() and not _is_whole(path.read_bytes(), after_record):
            raise UserError(f"{path} is incomplete or damaged. Copy it again.")
