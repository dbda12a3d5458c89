"""Turning a folder as a phone fills it into upright, reduced photos that carry no metadata."""

import math
from collections import Counter
from collections.abc import Callable
from itertools import count
from numbers import Real
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base
from scipy.spatial import KDTree

from viewaudit.data.capture_files import MIN_SIDE, open_photo, require_few_views
from viewaudit.data.images import SUFFIXES, image_key
from viewaudit.errors import UserError, require_folder
from viewaudit.files import visible_files
from viewaudit.progress import progress
from viewaudit.threads import ordered_map

FILM_DIAGONAL = math.hypot(36, 24)
UNIT_MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0}  # by EXIF's FocalPlaneResolutionUnit
THUMBNAIL, SAME_LEVELS = 32, 3  # two files show one picture if no pixel of their thumbnails differs by more


class Lens(NamedTuple):
    """Photos with equal lenses share one camera."""

    size: tuple[int, int]
    focal: float | None  # in pixels, if EXIF gives it
    identity: str


class Photo(NamedTuple):
    source: PurePosixPath  # within the user's folder
    copy: Path
    lens: Lens
    pixels: int  # before it was reduced
    thumbnail: np.ndarray  # [THUMBNAIL²] uint8


def _lens(original: Image.Image, size: tuple[int, int]) -> Lens:
    exif = original.getexif()
    tags = {**exif, **exif.get_ifd(IFD.Exif)}

    def number(tag: int) -> float:
        """Cameras write 0, or 0/0, for what they do not know."""
        return float(value) if isinstance(value := tags.get(tag), Real) and float(value) > 0 else 0

    on_film = number(Base.FocalLengthIn35mmFilm) / FILM_DIAGONAL * math.hypot(*size)
    sensor_side = max(number(Base.ExifImageWidth), number(Base.ExifImageHeight)) or max(original.size)
    density = number(Base.FocalPlaneXResolution) / UNIT_MILLIMETRES.get(
        tags.get(Base.FocalPlaneResolutionUnit, 2), 25.4
    )
    on_sensor = number(Base.FocalLength) * density * max(size) / sensor_side
    zoom = number(Base.FocalLength), number(Base.DigitalZoomRatio) or 1.0
    return Lens(size, on_film or on_sensor or None, repr((tags.get(Base.Make), tags.get(Base.Model), *zoom)))


def _copy(path: Path, source: PurePosixPath, copy: Path, side: int) -> Photo:
    original = open_photo(path, upright=True)
    scale = min(1, side / max(original.size))
    size = round(original.width * scale), round(original.height * scale)
    if min(size) < MIN_SIDE:
        raise UserError(f"{path} is only {original.width}×{original.height} pixels.")
    reduced = original.resize(size, Image.Resampling.LANCZOS, reducing_gap=2)
    reduced.info = {}  # where it was taken, and by whom
    reduced.save(copy, quality=97, subsampling=0)
    thumbnail = np.asarray(reduced.convert("L").resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BILINEAR)).ravel()
    return Photo(source, copy, _lens(original, size), original.width * original.height, thumbnail)


def _without_repeats(photos: list[Photo], tell: Callable[[str], None]) -> list[Photo]:
    """Keeps the largest file of each picture. With two, one could be trained on and the other held out."""
    tree, repeats = KDTree([photo.thumbnail for photo in photos]), set[int]()
    for index in sorted(range(len(photos)), key=lambda index: -photos[index].pixels):
        if index not in repeats:
            alike = set(tree.query_ball_point(photos[index].thumbnail, SAME_LEVELS, p=np.inf))
            for other in sorted(alike - repeats - {index}):
                tell(f"Left out {photos[other].source}: it is the same picture as {photos[index].source}.")
                repeats.add(other)
    return [photo for index, photo in enumerate(photos) if index not in repeats]


def copy_photos(folder: Path, copies: Path, side: int, tell: Callable[[str], None]) -> list[Photo]:
    """Numbered JPEG files of at most `side` pixels, in the order of the names. Says what it leaves out."""
    files = visible_files(require_folder(folder, "photo"))
    paths = [path for path in files if path.suffix.lower() in SUFFIXES]
    require_few_views(len(paths), folder)
    if others := Counter(path.suffix.lower() or path.name for path in files if path.suffix.lower() not in SUFFIXES):
        tell(f"Left out files of other kinds: {', '.join(f'{n} {kind}' for kind, n in sorted(others.items()))}.")

    def attempt(index: int) -> Photo | None:
        source = PurePosixPath(*paths[index].relative_to(folder).parts)
        try:
            return _copy(paths[index], source, copies / f"{index:05}.jpg", side)
        except UserError as error:
            tell(f"Left out {source}. {error}")
            return None

    photos = list(filter(None, progress(ordered_map(attempt, range(len(paths))), "reading photos", len(paths))))
    return _without_repeats(photos, tell) if photos else []


def capture_names(photos: list[Photo]) -> list[str]:
    """Their own paths, as .jpg. Different pictures that share a stem are numbered."""
    names: dict[str, str] = {}
    for photo in photos:
        stem = str(photo.source.with_suffix("")).encode(errors="replace").decode().replace("\\", "_")
        candidates = (f"{stem}-{number}.jpg" if number > 1 else f"{stem}.jpg" for number in count(1))
        name = next(name for name in candidates if image_key(PurePosixPath(name)) not in names)
        names[image_key(PurePosixPath(name))] = name
    return list(names.values())
