"""Images at the precision that they were saved in, for scoring: 16 bits and floats are kept."""

import hashlib
import io
import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import ExifTags, Image

from viewaudit.errors import UserError

MAX_PIXELS = 80_000_000
OVERSHOOT = 0.25  # renders pass black and white here and there. Floats on another scale do so widely

logging.getLogger("imagecodecs").setLevel(logging.ERROR)  # libpng warns of harmless colour profiles


class ImageFile(NamedTuple):
    pixels: np.ndarray  # upright, as `canonical` gives them
    orientation: int  # EXIF's: 1 is upright, 2 to 4 are mirrored or upside down, and 5 to 8 are on their side
    sha256: str


def _whole_levels(image: np.ndarray) -> bool:
    levels = 255 * image
    return bool(np.abs(levels - levels.round().clip(0, 255)).max() < 1e-4)


def canonical(pixels: ArrayLike, name: object) -> np.ndarray:
    """[H, W, 3], or 4 if anything is transparent. uint8 if that loses nothing, and else float32 with white at 1."""
    image = np.asarray(pixels)
    if image.ndim not in (2, 3) or np.atleast_3d(image).shape[2] > 4 or not image.size:
        raise UserError(f"{name} must be an image [H, W] or [H, W, 1 to 4 channels], not {list(image.shape)}.")
    image = np.atleast_3d(image)
    if image.dtype != np.uint8:
        if image.dtype.kind not in "fb" and image.dtype.str[1:] != "u2":
            raise UserError(f"{name} holds {image.dtype}, whose white is unclear. Use uint8, uint16 or floats.")
        image = np.divide(image, 65535 if image.dtype.kind == "u" else 1, dtype=np.float32)
        if not np.isfinite(image).all():
            raise UserError(f"{name} holds values that are not finite.")
        if (np.abs(image - 0.5) > 0.5 + OVERSHOOT).mean() > 0.02:
            raise UserError(f"{name} runs from {image.min():.3g} to {image.max():.3g}. Floats must run from 0 to 1.")
        if _whole_levels(image[::16]) and _whole_levels(image):
            image = (255 * image).round().astype(np.uint8)
    if image.shape[2] < 3:
        image = image[..., [0, 0, 0, 1][: image.shape[2] + 2]]
    if image.shape[2] == 4 and image[..., 3].min() >= (255 if image.dtype == np.uint8 else 1):
        image = image[..., :3]
    return np.ascontiguousarray(image)


def _within_limit(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise ValueError(f"it has {width}×{height} pixels, and the limit is {MAX_PIXELS:,}")


def _decode(path: Path, content: bytes) -> tuple[np.ndarray, int]:
    """Pillow would cut colour down to 8 bits, so it decodes only the formats that have no more."""
    if path.suffix.lower() == ".npy":
        array = np.load(io.BytesIO(content), allow_pickle=False)
        _within_limit(*np.atleast_2d(array).shape[:2])
        return array, 1
    if path.suffix.lower() in (".tif", ".tiff"):
        import tifffile

        page = tifffile.TiffFile(io.BytesIO(content)).pages.first
        if page.bitspersample > 8:
            _within_limit(page.imagelength, page.imagewidth)
            array = page.asarray()
            if array.dtype == np.int32 and array.min() >= 0 and array.max() < 2**16:  # as Pillow saves 16-bit grey
                array = array.astype(np.uint16)
            return np.moveaxis(array, 0, 2) if page.axes == "SYX" else array, int(page.tags.valueof("Orientation", 1))
    image = Image.open(io.BytesIO(content))
    _within_limit(image.height, image.width)
    if image.format == "PNG":
        from imagecodecs import png_decode

        # The PNG class would decode the whole image to look for a tag after it.
        return png_decode(content), Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    array = np.asarray(image if image.mode == "RGB" else image.convert("RGBA"))
    return array, image.getexif().get(ExifTags.Base.Orientation, 1)


def _upright(image: np.ndarray, orientation: int) -> np.ndarray:
    image = image.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else image
    return image[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def read_exactly(path: Path) -> ImageFile:
    content = path.read_bytes()
    try:
        pixels, orientation = _decode(path, content)
    except Image.UnidentifiedImageError as error:
        raise UserError(f"Cannot read the image {path}: it is empty, damaged or not an image.") from error
    except Exception as error:  # each decoder fails in its own way
        raise UserError(f"Cannot read the image {path}: {error}") from error
    upright = np.ascontiguousarray(_upright(canonical(pixels, path), orientation))
    return ImageFile(upright, orientation, hashlib.sha256(content).hexdigest())
