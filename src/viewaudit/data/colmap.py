"""Captures in COLMAP's layout, with pycolmap."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from viewaudit.data.captures import Capture, View
from viewaudit.data.colmap_records import require_whole_model
from viewaudit.data.images import find_images, image_key, open_image, read_rgba, to_uint8, write_image
from viewaudit.data.splits import split_views
from viewaudit.errors import UserError, require_folder, require_positive

TRUE_MASKS = "true_masks"
DEFAULT_SIDE = 640  # with no factor given, photos are halved until their longer side is at most this
MIN_SIDE = 16


@dataclass(frozen=True)
class CaptureFiles:
    """The parts of a capture's folder that are read at one size."""

    name: str
    model: Path
    images: Path
    stored_factor: int  # the N of images_N
    factor: int
    true_masks: Path | None


def find_capture(folder: Path, factor: int | None = None) -> CaptureFiles:
    """`factor` divides the full-size photos' sides. The smallest stored copy that is large enough is used."""
    require_folder(folder, "capture")
    models = [path for path in (folder / "sparse" / "0", folder / "sparse") if any(path.glob("cameras.*"))]
    if not models:
        raise UserError(f"{folder} has no COLMAP model in sparse/0 or sparse. Pose the photos with COLMAP first.")
    matches = (re.fullmatch(r"images(?:_([1-9]\d*))?", path.name) for path in folder.iterdir() if path.is_dir())
    stored = {int(match[1] or 1): folder / match[0] for match in matches if match}
    if not stored:
        raise UserError(f"{folder} has no images or images_N folder.")
    if factor is None:
        factor = min(stored)
        side = max(open_image(next(iter(find_images(stored[factor]).values()))).size)
        factor *= 2 ** max(0, int(np.ceil(np.log2(side / DEFAULT_SIDE))))
    require_positive(factor=factor)
    if factor < min(stored):
        raise UserError(
            f"The largest photos are in {stored[min(stored)]}, so the factor must be {min(stored)} or more."
        )
    source = max(candidate for candidate in stored if candidate <= factor)
    masks = folder / TRUE_MASKS
    return CaptureFiles(
        folder.resolve().name, models[0], stored[source], source, factor, masks if masks.is_dir() else None
    )


def read_capture(files: CaptureFiles) -> Capture:
    import pycolmap

    require_whole_model(files.model)
    try:
        model = pycolmap.Reconstruction(files.model)
    except (ValueError, IndexError, RuntimeError, MemoryError) as error:
        raise UserError(f"The COLMAP model in {files.model} is incomplete or damaged: {error}") from error
    points = [model.points3D[key] for key in sorted(model.points3D)]
    if len(points) < 4:
        raise UserError(f"The model in {files.model} has no 3D points. Add them with `colmap point_triangulator`.")
    posed = sorted((image for image in model.images.values() if image.has_pose), key=lambda image: image.name)
    photos, masks = find_images(files.images), find_images(files.true_masks) if files.true_masks else {}

    @cache
    def lens(camera_id: int, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray | None]:
        return _undistortion(model.cameras[camera_id], size)

    def read_view(entry: Any) -> View:
        name = PurePosixPath(entry.name.replace("\\", "/"))
        if (key := image_key(name)) not in photos:
            raise UserError(f"The model names {entry.name}, which is not in {files.images}.")
        photo = _read_reduced(photos[key], model.cameras[entry.camera_id], files.stored_factor / files.factor)
        K, sources = lens(entry.camera_id, photo.size)
        truth = None
        if key in masks:
            mask = open_image(masks[key], upright=False).convert("L").resize(photo.size, Image.Resampling.NEAREST)
            truth = _resample(np.array(mask)[..., None], sources, order=0)[..., 0]
        viewmat = np.vstack([entry.cam_from_world().matrix(), [0, 0, 0, 1]])
        return View(str(name.with_suffix("")), _resample(np.array(photo), sources, order=1), viewmat, K, truth)

    with ThreadPoolExecutor(4) as pool:
        views = list(pool.map(read_view, posed))
    split = split_views([entry.name for entry in posed])
    train, test, clean = ([views[index] for index in indices] for indices in split[:3])
    positions, colours = np.array([point.xyz for point in points]), np.array([point.color for point in points]) / 255
    return Capture(train, test, clean, positions, colours, split.description)


def _read_reduced(path: Path, camera: Any, scale: float) -> Image.Image:
    photo = open_image(path, upright=False)
    photo = (
        photo.convert("RGB")
        if photo.mode[0] not in "IF"
        else Image.fromarray(to_uint8(read_rgba(path, False)[..., :3]))
    )
    if abs(photo.width * camera.height / camera.width - photo.height) > 1.5 + 0.01 * photo.height:
        raise UserError(
            f"{path} is {photo.width}×{photo.height}, but its camera is {camera.width}×{camera.height}. "
            "It was rotated or cropped after it was posed."
        )
    size = round(photo.width * scale), round(photo.height * scale)
    if min(size) < MIN_SIDE:
        raise UserError(
            f"This factor leaves {size[0]}×{size[1]} pixels, and a side needs {MIN_SIDE}. Use a smaller one."
        )
    return photo.resize(size, Image.Resampling.LANCZOS)


def _undistortion(camera: Any, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray | None]:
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


def _resample(image: np.ndarray, sources: np.ndarray | None, order: int) -> np.ndarray:
    if sources is None:
        return image
    planes = np.moveaxis(image, -1, 0)
    return np.stack([ndimage.map_coordinates(plane, sources, order=order, mode="nearest") for plane in planes], axis=-1)


def write_capture(folder: Path, views: list[View], points: np.ndarray, point_colours: np.ndarray) -> None:
    """Pinhole views as a COLMAP folder that `find_capture` opens."""
    import pycolmap

    model = pycolmap.Reconstruction()
    for number, view in enumerate(views, start=1):
        height, width, _ = view.image.shape
        parameters = view.K[[0, 1, 0, 1], [0, 1, 2, 2]]
        camera = pycolmap.Camera(model="PINHOLE", width=width, height=height, params=parameters, camera_id=number)
        model.add_camera_with_trivial_rig(camera)
        image = pycolmap.Image(name=f"{view.name}.png", camera_id=number, image_id=number)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(view.viewmat[:3]))
        write_image(folder / "images" / f"{view.name}.png", view.image)
        if view.truth is not None:
            write_image(folder / TRUE_MASKS / f"{view.name}.png", view.truth)
    for point, colour in zip(points, to_uint8(point_colours), strict=True):
        model.add_point3D(point, pycolmap.Track(), colour)
    (folder / "sparse" / "0").mkdir(parents=True, exist_ok=True)
    model.write(folder / "sparse" / "0")
