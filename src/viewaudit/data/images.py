"""Finding, reading and writing image files.

A file's content gives its format, whatever its suffix. Colour profiles, such as Display P3, are never applied: the
papers' loaders and the metric libraries take the stored numbers, and so a render keeps matching its photo.
"""

import struct
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from viewaudit.errors import UserError, require_file, require_folder
from viewaudit.files import atomic_write, visible_files

PHONE_SUFFIXES = {".heic", ".heif", ".avif"}  # often kept beside a converted copy, which is then the one that is read
SUFFIXES = {".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff", *PHONE_SUFFIXES}
MAX_PIXELS = 250_000_000  # phones reach 200 million
# Not all that Pillow knows: it would hand PostScript to another program.
_FORMATS = "PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "JPEG2000", "DDS", "TGA", "AVIF"
_TOO_LARGE = Image.DecompressionBombError, Image.DecompressionBombWarning

# Pillow has one limit for the whole process, and its own lies below a phone's photos.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.simplefilter("error", Image.DecompressionBombWarning)


class ImageHeader(NamedTuple):
    size: tuple[int, int]  # width and height, as stored
    orientation: int  # EXIF's: 1 is upright, 2 to 4 are mirrored or upside down, and 5 to 8 are on their side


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
    for key, paths in found.items():
        found[key] = first, *others = [path for path in paths if path.suffix.lower() not in PHONE_SUFFIXES] or paths
        if others:
            raise UserError(f"{first} and {others[0]} have the same name. Keep only the one that you mean.")
    return {key: paths[0] for key, paths in found.items()}


def find_images(folder: Path) -> dict[str, Path]:
    return find_named(folder, "image", SUFFIXES)


@contextmanager
def image_file(path: Path) -> Iterator[BinaryIO]:
    """Whatever fails within the block becomes one message that names the file."""
    require_file(path, "image")
    try:
        with path.open("rb") as file:
            yield file
    except UserError:
        raise
    except _TOO_LARGE as error:
        raise UserError(f"{path} has more than {MAX_PIXELS // 10**6} megapixels, which is the limit.") from error
    except (MemoryError, ImportError, PermissionError) as error:
        raise UserError(f"Cannot read the image {path}: {str(error) or 'there is too little memory'}.") from error
    except Exception as error:  # each decoder fails in its own way
        raise UserError(f"Cannot read the image {path}: it is cut short, damaged or in an unknown format.") from error


def require_within_limit(pixels: float) -> None:
    """Within `image_file`, which words the refusal."""
    if pixels > MAX_PIXELS:
        raise Image.DecompressionBombError


def undecoded(file: BinaryIO) -> tuple[Image.Image, ImageHeader]:
    """The file's first or main picture, with only its header read. Within `image_file`."""
    file.seek(0)
    image: Image.Image
    if (start := file.read(32))[4:8] == b"ftyp" and b"avif" not in start and b"avis" not in start:
        from pi_heif import HeifImageFile

        file.seek(0)
        image = HeifImageFile(file)  # the format itself turns it upright, so its orientation is always 1
    else:
        image = Image.open(file, formats=_FORMATS)
    require_within_limit(image.width * image.height)
    orientation = 1
    with suppress(Exception):  # as viewers do, with damaged EXIF
        # The PNG class would decode the whole image to look for a tag after it.
        if (tag := Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)) in range(1, 9):
            orientation = int(tag)
    turned = image.format == "TIFF" and orientation > 4
    return image, ImageHeader((image.height, image.width) if turned else image.size, orientation)


def decoded(image: Image.Image, orientation: int, upright: bool = True) -> Image.Image:
    image.load()
    if orientation == 1:
        return image
    if image.format != "TIFF":
        if upright:
            with suppress(TypeError, ValueError, AttributeError, struct.error):  # rewriting odd tags, after the turn
                ImageOps.exif_transpose(image, in_place=True)
    elif not upright:  # Pillow turns this one format as it loads
        image.getexif()[ExifTags.Base.Orientation] = {6: 8, 8: 6}.get(orientation, orientation)
        ImageOps.exif_transpose(image, in_place=True)
    return image


def read_header(path: Path) -> ImageHeader:
    """Without decoding any pixels."""
    with image_file(path) as file:
        return undecoded(file)[1]


def open_image(path: Path, upright: bool = True) -> Image.Image:
    """Decoded. `upright` applies the EXIF rotation, which COLMAP's cameras ignore."""
    with image_file(path) as file:
        image, header = undecoded(file)
        return decoded(image, header.orientation, upright)


def read_rgba(path: Path, upright: bool = True) -> np.ndarray:
    return to_rgba(open_image(path, upright), path)


def to_rgba(image: Image.Image, path: Path) -> np.ndarray:
    """[H, W, 4] float32 in [0, 1], with straight alpha."""
    if image.mode[0] in "IF":  # converting these would clip them to 8 bits
        grey = np.asarray(image, np.float32) / (1 if image.mode == "F" else 65535)
        if not ((grey >= 0) & (grey <= 1)).all():
            raise UserError(f"{path} holds floats outside [0, 1], or integers outside 16 bits.")
        return np.stack([grey, grey, grey, np.ones_like(grey)], axis=-1)
    return to_float(np.asarray(image.convert("RGBA")))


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
