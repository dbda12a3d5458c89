"""Framing one photo of an object as the training views are framed."""

from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from viewaudit.data.backgrounds import object_mask
from viewaudit.data.images import open_image, over, to_float, to_rgba, to_uint8
from viewaudit.errors import UserError

OBJECT_SHARE = 0.62  # the median extent of a built-in object in its training views
DEMO_SHARE = 200 / 256  # the released demo's
BRIGHTEST = 0.65  # of a colour's darkest channel. The small model takes anything whiter for background
WHITE = 0.94  # of the paper's colour. JPEG ringing stays above this
PURE_WHITE, OFF_WHITE = 250, 200  # the least that each has in every channel
SPECK = 0.005  # of the largest piece's area
THINNEST = 500  # length over width
MASKED_SIDE = 2048  # twice what the network sees
BAND = 128  # rows that are held as floats at once

Box = tuple[slice, slice]


class Framed(NamedTuple):
    picture: np.ndarray  # [size, size, 3] uint8
    dimmed: float  # what the object's colours were multiplied by


def _read(path: Path) -> np.ndarray:
    """[H, W, 4] uint8."""
    image = open_image(path)
    rgba = np.empty((image.height, image.width, 4), np.uint8)
    for top in range(0, image.height, BAND):
        rgba[top : top + BAND] = to_uint8(
            to_rgba(image.crop((0, top, image.width, min(top + BAND, image.height))), path)
        )
    return rgba


def _box(foreground: np.ndarray, path: Path) -> Box:
    """Round all of [H, W] bool but stray specks. Pieces within about 1 % of the picture of each other count as one."""
    if not foreground.any():
        raise UserError(f"{path} shows no object: it is all transparent, or all background.")
    cell = -(-max(foreground.shape) // 100)
    tops, lefts = (np.arange(0, side, cell) for side in foreground.shape)
    areas = np.add.reduceat(np.stack([foreground[top : top + cell].sum(axis=0) for top in tops]), lefts, axis=1)
    pieces, _ = ndimage.label(areas, np.ones((3, 3)))
    sizes = np.bincount(pieces.ravel(), areas.ravel())
    wanted = (sizes >= SPECK * sizes.max())[pieces].repeat(cell, axis=1)[:, : foreground.shape[1]]
    kept = foreground & wanted[np.arange(len(foreground)) // cell]
    rows, columns = np.flatnonzero(kept.any(axis=1)), np.flatnonzero(kept.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _whole_picture(rgba: np.ndarray, path: Path) -> np.ndarray | None:
    """All of [H, W, 4] if it is opaque, or the rectangle within a screenshot's transparent border. None: a cut-out."""
    opaque = rgba[..., 3] > 127
    if opaque.all():
        return rgba
    box = _box(opaque, path)
    if opaque[box].mean() < 0.995 or np.divide(opaque[box].shape, opaque.shape).max() < 0.8:
        return None
    rim = min(opaque[box].shape) // 100  # a window's outline
    inside = rgba[box][rim : -rim or None, rim : -rim or None]
    colours = inside[::4, ::4][inside[::4, ::4, 3] > 127, :3]
    return inside if colours.size and np.ptp(colours, axis=0).max() > 255 * (1 - WHITE) else None


def _border(image: np.ndarray) -> np.ndarray:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def _lift_off_paper(rgba: np.ndarray) -> np.ndarray | None:
    """The foreground [H, W] of a photo on white, or None. Paper that is off-white is made transparent."""
    paper = np.median(to_uint8(over(to_float(_border(rgba))))[:, :3], axis=0)
    if paper.min() < OFF_WHITE:
        return None
    pure = paper.min() >= PURE_WHITE
    # Whether each value of a channel, under each alpha, is darker than the paper.
    levels = np.arange(256, dtype=np.float32) / 255
    blended = levels[:, None] * levels + (1 - levels)
    foreground = np.zeros(rgba.shape[:2], bool)
    for channel, level in enumerate(np.ones(3) if pure else paper / 255):
        foreground |= (blended < WHITE * level)[rgba[..., channel], rgba[..., 3]]
    if paper.min() >= 255 * WHITE:
        plain = _border(foreground).mean() <= 0.25
    else:  # a pale wall is no paper if it is uneven, or if the object is paler
        plain = _border(foreground).mean() <= 0.02 and (rgba[::4, ::4, :3] > paper / WHITE).any(axis=-1).mean() < 0.01
    if not plain:
        return None
    if not pure:
        rgba[..., 3] *= foreground
    return foreground


def _cut_out(rgba: np.ndarray, path: Path) -> np.ndarray:
    """[H, W, 4] -> [h, w, 4] uint8, with its background transparent."""
    photo = Image.fromarray(rgba).convert("RGB")
    photo.thumbnail((MASKED_SIDE, MASKED_SIDE))
    return np.dstack([np.asarray(photo), object_mask(photo, path)])


def _centred(crop: np.ndarray, dimmed: float, side: int, size: int) -> np.ndarray:
    """[H, W, 4] on a white square of `side`, as [size, size, 3]. One axis at a time, so the square is never held."""
    method = Image.Resampling.BOX if side >= size else Image.Resampling.BICUBIC
    narrow = Image.new("RGB", (size, side), "white")
    for top in range(0, len(crop), BAND):
        band = to_float(crop[top : top + BAND])
        band[..., :3] *= dimmed
        wide = Image.new("RGB", (side, len(band)), "white")
        wide.paste(Image.fromarray(to_uint8(over(band))), ((side - crop.shape[1]) // 2, 0))
        narrow.paste(wide.resize((size, len(band)), method), (0, (side - len(crop)) // 2 + top))
    return np.array(narrow.resize((size, size), method))


def frame_photo(path: Path, size: int, share: float = OBJECT_SHARE, brightest: float = 1) -> Framed:
    """A photo's object, centred on white with its aspect kept. Any background but plain paper is removed by a network.

    A cut-out is dimmed until nearly all of it is within `brightest`, so that its white parts stand out.
    """
    rgba, foreground, dimmed = _read(path), None, 1.0
    if (picture := _whole_picture(rgba, path)) is not None:
        foreground = _lift_off_paper(picture)
        rgba = _cut_out(picture, path) if foreground is None else picture
    if foreground is None:
        foreground = rgba[..., 3] > 127
        darkest = reduce(np.minimum, np.moveaxis(rgba[..., :3], -1, 0))[foreground]
        if darkest.size:
            dimmed = brightest / max(brightest, float(np.quantile(to_float(darkest), 0.95, overwrite_input=True)))
    crop = rgba[_box(foreground, path)]
    width, length = sorted(crop.shape[:2])
    if length > THINNEST * width:
        raise UserError(f"The object in {path} is {length} by {width} pixels, which is too thin for the model to see.")
    return Framed(_centred(crop, dimmed, round(length / share), size), dimmed)
