"""Reading a posed capture, and writing one in COLMAP's layout, with pycolmap."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image

from viewaudit.data.capture_files import TRUE_MASKS, CaptureFiles
from viewaudit.data.captures import Capture, View
from viewaudit.data.colmap_records import require_whole_model
from viewaudit.data.images import find_images, image_key, open_image, to_rgba, to_uint8, write_image
from viewaudit.data.splits import Split, listed_split, named_split, regular_split
from viewaudit.data.transforms import Posed, read_transforms
from viewaudit.data.undistortion import resample, undistortion
from viewaudit.errors import UserError

MIN_SIDE, MIN_POINTS = 16, 4


def model_points(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """Positions [P, 3], and colours [P, 3] in [0, 1]."""
    points = [model.points3D[key] for key in sorted(model.points3D)]
    return np.array([point.xyz for point in points]), np.array([point.color for point in points]) / 255


def _read_model(folder: Path) -> tuple[list[Posed], np.ndarray, np.ndarray]:
    import pycolmap

    require_whole_model(folder)
    try:
        model = pycolmap.Reconstruction(folder)
    except (ValueError, IndexError, RuntimeError, MemoryError) as error:
        raise UserError(f"The COLMAP model in {folder} is incomplete or damaged: {error}") from error
    if model.num_points3D() < MIN_POINTS:
        raise UserError(f"The model in {folder} has no 3D points. Add them with `colmap point_triangulator`.")
    posed = [
        Posed(
            PurePosixPath(image.name.replace("\\", "/")),
            model.cameras[image.camera_id],
            np.vstack([image.cam_from_world().matrix(), [0, 0, 0, 1]]),
        )
        for image in sorted(model.images.values(), key=lambda image: image.name)
        if image.has_pose
    ]
    return posed, *model_points(model)


def _split(files: CaptureFiles, names: list[PurePosixPath], photos: dict[str, Path]) -> Split:
    if by_name := named_split(names):
        return by_name
    if not files.split:
        return regular_split(len(names))
    if files.transforms:
        return listed_split(names, files.split, [frame.name for frame in read_transforms(files.transforms)])
    on_disk = [PurePosixPath(*path.relative_to(files.images).parts) for path in photos.values()]
    return listed_split(names, files.split, on_disk, may_hold_strays=True)


def _read_poses(files: CaptureFiles) -> tuple[list[Posed], np.ndarray, np.ndarray]:
    if files.model:
        return _read_model(files.model)
    assert files.transforms
    return read_transforms(files.transforms), np.empty((0, 3)), np.empty((0, 3))


def capture_split(files: CaptureFiles) -> Split:
    """Without reading any photo."""
    return _split(files, [entry.name for entry in _read_poses(files)[0]], find_images(files.images))


def read_capture(files: CaptureFiles) -> Capture:
    """A capture without a COLMAP model comes back with no points."""
    posed, points, colours = _read_poses(files)
    photos, masks = find_images(files.images), find_images(files.true_masks) if files.true_masks else {}
    *roles, description = _split(files, [entry.name for entry in posed], photos)
    lenses: dict[tuple[Any, ...], tuple[np.ndarray, np.ndarray | None]] = {}

    def read_view(entry: Posed) -> View:
        name, camera, viewmat = entry
        if (key := image_key(name)) not in photos:
            raise UserError(f"The model names {name}, which is not in {files.images}.")
        photo = _read_reduced(photos[key], camera, files.stored_factor / files.factor)
        if (lens := (camera.model, camera.width, camera.height, *camera.params, photo.size)) not in lenses:
            lenses[lens] = undistortion(camera, photo.size)
        (K, sources), truth = lenses[lens], None
        if key in masks:
            mask = open_image(masks[key], upright=False).convert("L").resize(photo.size, Image.Resampling.NEAREST)
            truth = resample(np.array(mask)[..., None], sources, order=0)[..., 0]
        return View(str(name.with_suffix("")), resample(np.array(photo), sources, order=1), viewmat, K, truth)

    with ThreadPoolExecutor(4) as pool:
        train, test, clean = (list(pool.map(read_view, (posed[index] for index in role))) for role in roles)
    return Capture(train, test, clean, points, colours, description)


def _read_reduced(path: Path, camera: Any, scale: float) -> Image.Image:
    photo = open_image(path, upright=False)
    photo = (Image.fromarray(to_uint8(to_rgba(photo, path))) if photo.mode[0] in "IF" else photo).convert("RGB")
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
