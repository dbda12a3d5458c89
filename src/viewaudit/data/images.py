"""Finding, reading and writing image files."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePath

import numpy as np
from PIL import Image, ImageOps

from viewaudit.errors import UserError, require_file, require_folder
from viewaudit.files import atomic_write, visible_files

SUFFIXES = {".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff"}


def image_key(relative: PurePath) -> str:
    """What two names of one picture share: the relative path, without the suffix, letter case or macOS's accents."""
    return unicodedata.normalize("NFC", relative.with_suffix("").as_posix()).casefold()


def find_named(folder: Path, kind: str, *suffixes: set[str]) -> dict[str, Path]:
    """The files below a folder, by `image_key`: those with the first set of suffixes that any file has."""
    files, found = visible_files(require_folder(folder, kind)), defaultdict(list)
    wanted = next((own for own in suffixes if any(path.suffix.lower() in own for path in files)), None)
    if wanted is None:
        raise UserError(f"There are no {kind}s ({', '.join(sorted(set.union(*suffixes)))}) in {folder}.")
    for path in files:
        if path.suffix.lower() in wanted:
            found[image_key(path.relative_to(folder))].append(path)
    for first, *others in found.values():
        if others:
            raise UserError(f"{first} and {others[0]} have the same name. Keep only the one that you mean.")
    return {key: paths[0] for key, paths in found.items()}


def find_images(folder: Path) -> dict[str, Path]:
    return find_named(folder, "image", SUFFIXES)


def open_image(path: Path, upright: bool = True) -> Image.Image:
    """Decoded. `upright` applies the EXIF rotation, which COLMAP's cameras ignore."""
    try:
        with Image.open(require_file(path, "image")) as image:
            image.load()
            return ImageOps.exif_transpose(image) if upright else image
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise UserError(f"Cannot read the image {path}: {error}") from error


def read_rgba(path: Path, upright: bool = True) -> np.ndarray:
    return to_rgba(open_image(path, upright), path)


def to_rgba(image: Image.Image, path: Path) -> np.ndarray:
    """[H, W, 4] float32 in [0, 1], with straight alpha."""
    if image.mode[0] in "IF":  # converting these would clip them to 8 bits
        grey = np.asarray(image, np.float32) / (1 if image.mode == "F" else 65535)
        if not ((grey >= 0) & (grey <= 1)).all():
            raise UserError(f"{path} holds floats outside [0, 1], or integers outside 16 bits.")
        return np.stack([grey, grey, grey, np.ones_like(grey)], axis=-1)
    return np.asarray(image.convert("RGBA"), np.float32) / 255


def over(rgba: np.ndarray, background: tuple[float, float, float] = (1, 1, 1)) -> np.ndarray:
    """[..., 4] -> [..., 3], blended over a colour."""
    return rgba[..., :3] * rgba[..., 3:] + np.asarray(background, rgba.dtype) * (1 - rgba[..., 3:])


def to_uint8(image: np.ndarray) -> np.ndarray:
    return image if image.dtype == np.uint8 else (image.astype(np.float32).clip(0, 1) * 255 + 0.5).astype(np.uint8)


def to_float(image: np.ndarray) -> np.ndarray:
    """float32, with white at 1."""
    return np.divide(image, 255, dtype=np.float32) if image.dtype == np.uint8 else image.astype(np.float32, copy=False)


def write_image(path: Path, image: np.ndarray) -> None:
    """[H, W] or [H, W, 3 or 4], as uint8 or in [0, 1]."""
    with atomic_write(path) as draft:
        Image.fromarray(to_uint8(image)).save(draft, compress_level=1)


def write_animation(path: Path, frames: Iterable[np.ndarray], milliseconds: int) -> None:
    """A looping .webp or .png, of frames [H, W, 3] uint8."""
    first, *rest = map(Image.fromarray, frames)
    with atomic_write(path) as draft:
        first.save(draft, save_all=True, append_images=rest, duration=milliseconds, quality=85, method=0)
