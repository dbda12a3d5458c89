"""Reading a posed capture, and writing one in COLMAP's layout."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from viewaudit.data.capture_files import MIN_SIDE, TRUE_MASKS, CaptureFiles, open_photo
from viewaudit.data.captures import Capture, View
from viewaudit.data.colmap_models import read_points, read_poses
from viewaudit.data.images import find_images, image_key, open_image, read_header, to_uint8, write_image
from viewaudit.data.poses import Posed, checked_camera
from viewaudit.data.splits import Split, filename_split, listed_split, named_split, regular_split
from viewaudit.data.transforms import read_filename_lists, read_transforms
from viewaudit.data.undistortion import resample, undistortion
from viewaudit.errors import UserError

MAX_CAPTURE_PIXELS = 4 * 10**9  # of all views at the size they are read at. Each takes 3 bytes
KEPT_LENSES = 8  # a lens's map is five times the size of a photo, and every photo may have its own


class _Reading(NamedTuple):
    path: Path
    upright: bool  # whether it was posed after its EXIF rotation
    size: tuple[int, int]  # once reduced


def _photo(files: CaptureFiles, photos: dict[str, Path], name: PurePosixPath) -> Path:
    if (key := image_key(name)) not in photos:
        raise UserError(f"The model names {name}, which is not in {files.images}.")
    return photos[key]


def _frames(files: CaptureFiles, photos: dict[str, Path]) -> list[Posed]:
    assert files.transforms
    return read_transforms(files.transforms, lambda name: read_header(_photo(files, photos, name)).size)


def _posed_and_split(files: CaptureFiles, photos: dict[str, Path]) -> tuple[list[Posed], Split]:
    posed = read_poses(files.model) if files.model else _frames(files, photos)
    names = [entry.name for entry in posed]

    def frames() -> list[PurePosixPath]:
        return [frame.name for frame in _frames(files, photos)] if files.model else names

    if files.transforms and (lists := read_filename_lists(files.transforms)):
        return posed, filename_split(names, files.transforms, frames(), lists)
    if by_name := named_split(names):
        return posed, by_name
    if not files.split:
        return posed, regular_split(len(names))
    if files.transforms:
        return posed, listed_split(names, files.split, frames())
    on_disk = [PurePosixPath(*path.relative_to(files.images).parts) for path in photos.values()]
    return posed, listed_split(names, files.split, on_disk, may_hold_strays=True)


def capture_split(files: CaptureFiles) -> Split:
    """Without decoding any photo."""
    return _posed_and_split(files, find_images(files.images))[1]


def _plan_reading(path: Path, camera: Any, scale: float) -> _Reading:
    """From the header. COLMAP ignores an EXIF rotation, but other tools apply it: the camera's shape tells which."""

    def fits(width: int, height: int) -> bool:
        return abs(width * camera.height / camera.width - height) <= 1.5 + 0.01 * height

    (width, height), orientation = read_header(path)
    if upright := orientation > 4 and not fits(width, height):
        width, height = height, width
    if not fits(width, height):
        raise UserError(
            f"{path} is {width}×{height}, but its camera is {camera.width}×{camera.height}. "
            "It was rotated or cropped after it was posed."
        )
    size = round(width * scale), round(height * scale)
    if min(size) < MIN_SIDE:
        raise UserError(
            f"This factor leaves {size[0]}×{size[1]} pixels, and a side needs {MIN_SIDE}. Use a smaller one."
        )
    return _Reading(path, upright, size)


def read_capture(files: CaptureFiles) -> Capture:
    """A capture without a COLMAP model comes back with no points."""
    photos, masks = find_images(files.images), find_images(files.true_masks) if files.true_masks else {}
    posed, (*roles, description) = _posed_and_split(files, photos)
    scale = files.stored_factor / files.factor
    plans = {i: _plan_reading(_photo(files, photos, posed[i].name), posed[i].camera, scale) for r in roles for i in r}
    if (pixels := sum(plan.size[0] * plan.size[1] for plan in plans.values())) > MAX_CAPTURE_PIXELS:
        raise UserError(
            f"At factor {files.factor}, the photos in {files.images} have {pixels / 1e9:.1f} billion pixels, and the "
            f"limit for one capture is {MAX_CAPTURE_PIXELS / 1e9:g} billion. Use a larger factor."
        )
    points, colours = read_points(files.model) if files.model else (np.empty((0, 3)), np.empty((0, 3)))

    @lru_cache(KEPT_LENSES)
    def lens(size: tuple[int, int], *camera: Any) -> tuple[np.ndarray, np.ndarray | None]:
        return undistortion(checked_camera(*camera), size)

    def read_view(index: int) -> View:
        (name, camera, viewmat), (path, upright, size), truth = posed[index], plans[index], None
        photo = open_photo(path, upright).resize(size, Image.Resampling.LANCZOS)
        K, sources = lens(size, camera.model.name, camera.width, camera.height, tuple(camera.params))
        if (key := image_key(name)) in masks:
            mask = open_image(masks[key], upright).convert("L").resize(size, Image.Resampling.NEAREST)
            truth = resample(np.array(mask)[..., None], sources, order=0)[..., 0]
        return View(str(name.with_suffix("")), resample(np.array(photo), sources, order=1), viewmat, K, truth)

    with ThreadPoolExecutor(4) as pool:
        train, test, clean = (list(pool.map(read_view, role)) for role in roles)
    return Capture(train, test, clean, points, colours, description)


def write_capture(folder: Path, views: list[View], points: np.ndarray, point_colours: np.ndarray) -> Any:
    """Pinhole views as a COLMAP folder that `find_capture` opens. Returns its model."""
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
    return model
