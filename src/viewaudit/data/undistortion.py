"""Turning photos from any of COLMAP's camera models into a pinhole camera's."""

from typing import Any

import numpy as np
from scipy import ndimage


def undistortion(camera: Any, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray | None]:
    """The pinhole K for photos of this size, and the (row, column) [2, H, W] to read each of its pixels from."""
    import pycolmap

    # Undistort at the model's own size: rescaling first would force a camera with one focal length to keep only one.
    scale = np.array(size) / (camera.width, camera.height)
    if camera.is_undistorted() and "FISHEYE" not in camera.model.name:
        return np.diag([*scale, 1]) @ camera.calibration_matrix(), None
    pinhole = pycolmap.undistort_camera(pycolmap.UndistortCameraOptions(), camera)
    K = np.diag([*scale, 1]) @ pinhole.calibration_matrix()
    width, height = (scale * (pinhole.width, pinhole.height)).astype(int)
    pixels = np.stack(
        [*np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5), np.ones((height, width))], axis=-1
    )
    sources = camera.img_from_cam(pixels.reshape(-1, 3) @ np.linalg.inv(K).T) * scale - 0.5
    return K, sources.T[::-1].reshape(2, height, width)


def resample(image: np.ndarray, sources: np.ndarray | None, order: int) -> np.ndarray:
    if sources is None:
        return image
    planes = np.moveaxis(image, -1, 0)
    return np.stack([ndimage.map_coordinates(plane, sources, order=order, mode="nearest") for plane in planes], axis=-1)
