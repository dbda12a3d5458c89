"""From a folder of photos to a posed capture, by structure from motion with pycolmap."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock, Timeout
from threadpoolctl import threadpool_limits

from viewaudit.data.colmap_logs import quiet_colmap
from viewaudit.data.colmap_models import read_points, read_poses
from viewaudit.data.matching import choose_pairs, learn_words, match, unit
from viewaudit.data.phone_photos import Photo, capture_names, copy_photos
from viewaudit.data.splits import MIN_VIEWS
from viewaudit.errors import UserError, require_outside
from viewaudit.progress import progress
from viewaudit.threads import WORKERS, ordered_map

KEYPOINTS = 8192  # COLMAP's
DOUBLED_BELOW = 1200  # SIFT starts from twice the size only in photos whose longer side is under this
SIFT_SIDE, SIFT_BATCH = 2000, 4 * WORKERS
RANSAC = {"min_num_trials": 20, "max_num_trials": 300}  # a pair that needs more has few true matches to give
MIN_SEEN_POINTS = 30  # a camera that fewer points agree with is probably misplaced
# An exact step costs the square of the cameras that see each point, so past 100 photos it is found by iteration.
SOLVER = {
    "auto_select_solver_type": True,
    "max_num_images_direct_dense_cpu_solver": 0,
    "max_num_images_direct_sparse_cpu_solver": 100,
}
# The longest tracks are enough to place the cameras. Every point is triangulated and adjusted afterwards.
FIRST_ROUND = {
    "mapper": {"track_required_tracks_per_view": 100, "ba_num_iterations": 2, "bundle_adjustment": {"ceres": SOLVER}}
}
SECOND_ROUND = {"multiple_models": False, "ba_global_max_refinements": 2, "ba_global_function_tolerance": 1e-5}
ADVICE = "Walk round a still, textured scene in small steps, so that each photo shares most of its view with the last."


class Posing(NamedTuple):
    """Photos are named by their paths within the user's folder."""

    posed: list[str]
    apart: list[list[str]]  # groups that fit each other, but not the largest group
    failed: list[str]
    points: int
    error: float  # the mean reprojection error, in pixels


def _extract(database: Path, photos: list[Photo]) -> None:
    import pycolmap

    copies = photos[0].copy.parent
    pycolmap.Database.open(database).close()
    for lens in dict.fromkeys(photo.lens for photo in photos):
        known = f"{lens.focal},{lens.size[0] / 2},{lens.size[1] / 2},0" if lens.focal else ""
        names = [photo.copy.name for photo in photos if photo.lens == lens]
        pycolmap.import_images(database, copies, pycolmap.CameraMode.SINGLE, names, {"camera_params": known})
    doubled = np.median([max(photo.lens.size) for photo in photos]) < DOUBLED_BELOW
    sift = {"max_num_features": KEYPOINTS, "first_octave": -int(doubled)}
    options = {"sift": sift, "max_image_size": SIFT_SIDE, "num_threads": WORKERS}
    for start in progress(range(0, len(photos), SIFT_BATCH), "finding keypoints"):
        names = [photo.copy.name for photo in photos[start : start + SIFT_BATCH]]
        pycolmap.extract_features(database, copies, names, extraction_options=options)


def _match(database: Path, photos: list[Photo], seed: int) -> None:
    import pycolmap

    names, listing = [photo.copy.name for photo in photos], database.with_name("pairs.txt")
    with pycolmap.Database.open(database) as stored, threadpool_limits(1):  # a thread for each pair is faster
        ids = [stored.read_image_with_name(name).image_id for name in names]

        def descriptors(index: int) -> np.ndarray:
            return unit(stored.read_descriptors(ids[index]).data.reshape(-1, 128))

        words = learn_words(descriptors, len(photos), seed)
        pairs = choose_pairs(descriptors, len(photos), words)
        found = ordered_map(
            lambda both: match(both[0], both[1], words), ((descriptors(a), descriptors(b)) for a, b in pairs)
        )
        for (a, b), matches in zip(progress(pairs, "matching photos"), found, strict=True):
            stored.write_matches(ids[a], ids[b], matches)
    listing.write_text("".join(f"{names[a]} {names[b]}\n" for a, b in pairs), encoding="utf-8")
    pycolmap.verify_matches(database, listing, {"ransac": {"random_seed": seed, **RANSAC}})


def _solve(database: Path, photos: list[Photo], seed: int) -> list[Any]:
    """The separate models, largest first."""
    import pycolmap

    places = database, photos[0].copy.parent, database.with_name("models")
    options = {"random_seed": seed, "num_threads": 1}  # with more, sums change their order and the result with it
    # All cameras at once. Added one by one, they can take a wrong focal length from the first pair, and never recover.
    models = list(pycolmap.global_mapping(*places, options | FIRST_ROUND).values())
    for model in models:
        for frame in [image.frame_id for image in model.images.values() if image.num_points3D < MIN_SEEN_POINTS]:
            model.deregister_frame(frame)
    models = sorted((m for m in models if m.num_reg_images() >= MIN_VIEWS), key=lambda m: -m.num_reg_images())
    if models and models[0].num_reg_images() < len(photos):  # the rest may now find a place among the points
        (largest := database.with_name("largest")).mkdir()
        models[0].write(largest)
        grown = pycolmap.incremental_mapping(*places, options | SECOND_ROUND, largest).values()
        models[0] = max([models[0], *grown], key=lambda model: model.num_reg_images())
    return models


def _write(capture: Path, model: Any, photos: list[Photo]) -> None:
    images = {model.images[key].name: model.images[key] for key in model.reg_image_ids()}
    for photo, name in zip(photos, capture_names(photos), strict=True):
        if photo.copy.name in images:
            images[photo.copy.name].name = name
            (capture / "images" / name).parent.mkdir(parents=True, exist_ok=True)
            photo.copy.rename(capture / "images" / name)
    (capture / "sparse" / "0").mkdir(parents=True)
    model.write(capture / "sparse" / "0")
    for read in (read_poses, read_points):  # COLMAP does not notice a full disk
        read(capture / "sparse" / "0")


def _outcome(models: list[Any], photos: list[Photo]) -> Posing:
    left, groups = {photo.copy.name: str(photo.source) for photo in photos}, []
    for model in models:
        names = sorted(model.images[key].name for key in model.reg_image_ids())
        groups.append([left.pop(name) for name in names if name in left])
    points, error = models[0].num_points3D(), models[0].compute_mean_reprojection_error()
    return Posing(groups[0], list(filter(None, groups[1:])), list(left.values()), points, error)


@contextmanager
def _work_folder(out: Path) -> Iterator[Path]:
    """Hidden beside `out`, and locked while in use. Those that killed runs for `out` have left are removed."""
    prefix = f".posing-{hashlib.sha256(os.fsencode(out.name)).hexdigest()[:12]}-"
    out.parent.mkdir(parents=True, exist_ok=True)
    # Each run locks its own before it looks, so of two at once, at least one sees the other and stops.
    with tempfile.TemporaryDirectory(prefix=prefix, dir=out.parent) as name, FileLock(Path(name, "lock")):
        for other in set(out.parent.glob(f"{prefix}*")) - {Path(name)}:
            try:
                FileLock(other / "lock").acquire(blocking=False).lock.release()
            except Timeout:
                raise UserError(
                    f"Another run is posing photos into {out}. Wait for it, or name a new folder."
                ) from None
            shutil.rmtree(other, ignore_errors=True)
        yield Path(name)


def pose_photos(folder: Path, out: Path, side: int, seed: int, tell: Callable[[str], None]) -> Posing:
    """Makes the capture `out`, from the largest group of photos that fit together, at most `side` pixels long."""
    require_outside(out, folder)
    if out.exists() and (not out.is_dir() or any(out.iterdir()) or out.samefile(".")):
        raise UserError(f"{out} is in use, and nothing is overwritten. Name a new folder for the capture.")
    out, seed = out.resolve(), seed % 2**31
    with _work_folder(out) as work, quiet_colmap():
        copies, database, draft = (work / part for part in ("copies", "matches.db", "capture"))
        copies.mkdir()
        photos = copy_photos(folder, copies, side, tell)
        if len(photos) < MIN_VIEWS:
            raise UserError(
                f"Posing needs at least {MIN_VIEWS} different photos, and {folder} has {len(photos)}. "
                "A scene usually takes 30 or more."
            )
        lenses = {photo.lens for photo in photos}
        known = sum(photo.lens.focal is not None for photo in photos)
        tell(f"Posing {len(photos)} photos from {len(lenses)} camera(s); {known} have a focal length in their EXIF.")
        _extract(database, photos)
        _match(database, photos, seed)
        tell("Placing the cameras.")
        if not (models := _solve(database, photos, seed)):
            raise UserError(f"None of the {len(photos)} photos in {folder} could be posed. {ADVICE}")
        outcome = _outcome(models, photos)
        _write(draft, models[0], photos)
        if out.exists():
            out.rmdir()
        draft.rename(out)
    return outcome
