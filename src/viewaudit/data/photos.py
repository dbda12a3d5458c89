"""Framing one photo of an object as the training views are framed."""

from pathlib import Path

import numpy as np
from PIL import Image

from viewaudit.data.images import over, read_rgba, to_uint8
from viewaudit.errors import UserError

OBJECT_SHARE = 0.62  # the median extent of a built-in object in its training views
WHITE = 0.94  # JPEG ringing and paper-white stay above this


def frame_photo(path: Path, size: int) -> np.ndarray:
    """A cut-out, or a photo on white -> [size, size, 3] uint8: the object centred on white, with its aspect kept."""
    rgba = read_rgba(path)
    image, foreground = over(rgba), rgba[..., 3] > 0.5
    if foreground.all():
        foreground = image.min(axis=-1) < WHITE
        border = np.concatenate([foreground[0], foreground[-1], foreground[:, 0], foreground[:, -1]])
        if border.mean() > 0.25:
            raise UserError(f"{path} has a background. Cut the object out first, onto transparency or plain white.")
    if not foreground.any():
        raise UserError(f"{path} shows no object: it is all transparent or all white.")

    rows, columns = np.flatnonzero(foreground.any(axis=1)), np.flatnonzero(foreground.any(axis=0))
    crop = Image.fromarray(to_uint8(image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]))
    side = round(max(crop.size) / OBJECT_SHARE)
    canvas = Image.new("RGB", (side, side), "white")
    canvas.paste(crop, ((side - crop.width) // 2, (side - crop.height) // 2))
    return np.array(canvas.resize((size, size), Image.Resampling.BOX if side >= size else Image.Resampling.BICUBIC))
