"""Images at the precision that they were saved in, for scoring: 16 bits and floats are kept."""

import hashlib
import logging
import math
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from viewaudit.data.images import decoded, image_file, require_within_limit, undecoded
from viewaudit.errors import UserError

OVERSHOOT = 0.25  # renders pass black and white here and there. Floats on another scale do so widely

logging.getLogger("imagecodecs").setLevel(logging.ERROR)  # libpng warns of harmless colour profiles


class ImageFile(NamedTuple):
    pixels: np.ndarray  # upright, as `canonical` gives them
    orientation: int  # the EXIF tag that was applied
    sha256: str


def _whole_levels(image: np.ndarray) -> bool:
    levels = 255 * image
    return bool(np.abs(levels - levels.round().clip(0, 255)).max() < 1e-4)


def as_array(pixels: ArrayLike | Image.Image) -> np.ndarray:
    """Of a Pillow image, its colours: NumPy alone would take a palette's indices, and CMYK's black for alpha."""
    if isinstance(pixels, Image.Image):
        if pixels.mode == "I":  # as Pillow holds 16-bit grey
            return _sixteen_bits(np.asarray(pixels))
        if pixels.mode[0] not in "IF" and (pixels.mode != "RGB" or pixels.has_transparency_data):
            return np.asarray(pixels.convert("RGBA"))
    return np.asarray(pixels)


def _sixteen_bits(array: np.ndarray) -> np.ndarray:
    return array.astype(np.uint16) if array.dtype == np.int32 and array.min() >= 0 and array.max() < 2**16 else array


def canonical(pixels: ArrayLike, name: object) -> np.ndarray:
    """[H, W, 3], or 4 if anything is transparent. uint8 if that loses nothing, and else float32 with white at 1."""
    image = as_array(pixels)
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


def _require_one_frame(path: Path, several: bool) -> None:
    if several:
        raise UserError(f"{path} holds several frames, and only one would be scored. Save each as a file of its own.")


def _deep_tiff(path: Path, file: BinaryIO) -> tuple[np.ndarray, int] | None:
    """None unless it holds grey or RGB at 16 bits or more."""
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        require_within_limit(max(page.imagelength * page.imagewidth, page.size / 4, math.prod(page.chunks) / 4))
        _require_one_frame(path, tiff.series[0].size > page.size)
        if page.bitspersample < 16 or page.photometric not in (1, 2):
            return None
        array = _sixteen_bits(np.moveaxis(page.asarray(), 0, 2) if page.axes == "SYX" else page.asarray())
        if page.extrasamples == (tifffile.EXTRASAMPLE.ASSOCALPHA,):  # colour is stored times alpha
            array = np.divide(array, 65535 if array.dtype == np.uint16 else 1, dtype=np.float32)
            array[..., :-1] /= np.where(array[..., -1:] > 0, array[..., -1:], 1)
        return array, int(page.tags.valueof("Orientation", 1))


def _decode(path: Path, file: BinaryIO) -> tuple[np.ndarray, int]:
    """As stored, and the orientation. Pillow would cut colour down to 8 bits, so PNG and TIFF have other decoders."""
    start = file.read(6)
    file.seek(0)
    if start == np.lib.format.MAGIC_PREFIX:
        array = np.load(path, mmap_mode="r")  # a header that claims more than the file holds fails here
        require_within_limit(max(math.prod(array.shape[:2]), array.size / 4))
        return np.array(array), 1
    if start[:2] in (b"II", b"MM") and (deep := _deep_tiff(path, file)):
        return deep
    image, header = undecoded(file)
    # A phone's further pictures are previews, depth and gain maps.
    _require_one_frame(path, image.format not in ("MPO", "HEIF", "TIFF") and getattr(image, "is_animated", False))
    if image.format == "PNG":
        from imagecodecs import png_decode

        file.seek(0)
        return png_decode(file.read()), header.orientation
    return as_array(decoded(image, header.orientation, upright=False)), header.orientation


def _upright(image: np.ndarray, orientation: int) -> np.ndarray:
    image = image.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else image
    return image[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def read_exactly(path: Path) -> ImageFile:
    with image_file(path) as file:
        pixels, orientation = _decode(path, file)
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    return ImageFile(np.ascontiguousarray(_upright(canonical(pixels, path), orientation)), orientation, digest)
