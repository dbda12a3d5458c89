"""Framing one photo of an object as the training views are framed."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from viewaudit.data.images import over, read_rgba, to_uint8
from viewaudit.errors import UserError

OBJECT_SHARE = 0.62  # the median extent of a built-in object in its training views
DEMO_SHARE = 200 / 256  # the released demo's
BRIGHTEST = 0.65  # of a colour's darkest channel. The small model takes anything whiter for background
WHITE = 0.94  # JPEG ringing and paper-white stay above this


class Framed(NamedTuple):
    picture: np.ndarray  # [size, size, 3] uint8
    dimmed: float  # what the object's colours were multiplied by


def frame_photo(path: Path, size: int, share: float = OBJECT_SHARE, brightest: float = 1) -> Framed:
    """The object of a cut-out or a photo on white, centred on white with its aspect kept.

    A cut-out is dimmed until nearly all of it is within `brightest`, so that its white parts stand out.
    """
    rgba, dimmed = read_rgba(path), 1.0
    foreground = rgba[..., 3] > 0.5
    if foreground.any() and not foreground.all():
        dimmed = brightest / max(brightest, float(np.quantile(rgba[foreground, :3].min(axis=-1), 0.95)))
        rgba[..., :3] *= dimmed
    image = over(rgba)
    if foreground.all():
        foreground = image.min(axis=-1) < WHITE
        border = np.concatenate([foreground[0], foreground[-1], foreground[:, 0], foreground[:, -1]])
        if border.mean() > 0.25:
            raise UserError(f"{path} has a background. Cut the object out first, onto transparency or plain white.")
    if not foreground.any():
        raise UserError(f"{path} shows no object: it is all transparent or all white.")

    rows, columns = np.flatnonzero(foreground.any(axis=1)), np.flatnonzero(foreground.any(axis=0))
    crop = Image.fromarray(to_uint8(image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]))
    side = round(max(crop.size) / share)
    canvas = Image.new("RGB", (side, side), "white")
    canvas.paste(crop, ((side - crop.width) // 2, (side - crop.height) // 2))
    method = Image.Resampling.BOX if side >= size else Image.Resampling.BICUBIC
    return Framed(np.array(canvas.resize((size, size), method)), dimmed)
