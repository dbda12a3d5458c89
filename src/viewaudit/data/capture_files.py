"""Finding the parts of a capture's folder."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median_high

from PIL import Image

from viewaudit.data.images import find_images, open_image, read_header, to_rgba, to_uint8
from viewaudit.errors import UserError, require_folder, require_positive

TRUE_MASKS, TRANSFORMS, SPLIT, AUTHORS_FEATURES = "true_masks", "transforms.json", "split.json", "SD"
DEFAULT_SIDE = 640  # with no factor given, photos are halved until their longer side is at most this
MIN_SIDE = 16
MAX_VIEWS = 10_000


def require_few_views(count: int, source: Path) -> None:
    if count > MAX_VIEWS:
        raise UserError(f"{source} has {count:,} photos, and the limit for one capture is {MAX_VIEWS:,}.")


def open_photo(path: Path, upright: bool) -> Image.Image:
    """As 8-bit RGB."""
    photo = open_image(path, upright)
    if photo.mode[0] in "IF":
        photo = Image.fromarray(to_uint8(to_rgba(photo, path)))
    return photo if photo.mode == "RGB" else photo.convert("RGB")


@dataclass(frozen=True)
class CaptureFiles:
    """The parts of a capture's folder that are read at one size."""

    name: str
    model: Path | None  # COLMAP's. Without it, the poses come from `transforms`
    images: Path
    stored_factor: int  # the N of images_N
    factor: int
    true_masks: Path | None = None
    transforms: Path | None = None
    split: Path | None = None

    @property
    def folder(self) -> Path:
        return self.images.parent

    @property
    def full_side(self) -> int:
        """The longer side of a usual full-size photo. A stray thumbnail or panorama does not change it."""
        paths = list(find_images(self.images).values())
        sample = paths[:: -(-len(paths) // 9)]
        return self.stored_factor * median_high(max(read_header(path).size) for path in sample)

    def at_least(self, side: int) -> "CaptureFiles":
        """The same capture with its longer side at least this, or else as large as it is stored."""
        factor = max(self.full_side // side, min(_stored_copies(self.folder)))
        return replace(find_capture(self.folder, factor), name=self.name)


def _stored_copies(folder: Path) -> dict[int, Path]:
    matches = (re.fullmatch(r"images(?:_([1-9]\d*))?", path.name) for path in folder.iterdir() if path.is_dir())
    if not (stored := {int(match[1] or 1): folder / match[0] for match in matches if match}):
        raise UserError(f"{folder} has no images or images_N folder.")
    return stored


def _holds_model(folder: Path) -> bool:
    return (folder / "cameras.bin").is_file() or (folder / "cameras.txt").is_file()


def find_capture(folder: Path, factor: int | None = None) -> CaptureFiles:
    """`factor` divides the full-size photos' sides. The smallest stored copy that is large enough is used."""
    require_folder(folder, "capture")
    model = next((path for path in (folder / "sparse" / "0", folder / "sparse") if _holds_model(path)), None)
    masks, transforms, split = (
        p if (p := folder / name).exists() else None for name in (TRUE_MASKS, TRANSFORMS, SPLIT)
    )
    if not (model or transforms):
        raise UserError(
            f"{folder} has no COLMAP model in sparse/0 or sparse, and no {TRANSFORMS}. Pose the photos first, "
            "with `viewaudit data pose PHOTOS --out CAPTURE`."
        )
    stored = _stored_copies(folder)
    largest = CaptureFiles(folder.resolve().name, model, stored[min(stored)], min(stored), 1, masks, transforms, split)
    if factor is None:
        factor = min(stored) * 2 ** max(0, math.ceil(math.log2(largest.full_side / min(stored) / DEFAULT_SIDE)))
    require_positive(factor=factor)
    if factor < min(stored):
        raise UserError(f"The largest photos are in {largest.images}, so the factor must be {min(stored)} or more.")
    source = max(candidate for candidate in stored if candidate <= factor)
    return replace(largest, images=stored[source], stored_factor=source, factor=factor)
