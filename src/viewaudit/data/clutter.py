"""Pasting cut-outs over a capture's training views, which gives real photos true masks and a clean twin."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from viewaudit.data.capture_files import CaptureFiles
from viewaudit.data.captures import DISTRACTOR, STATIC, Capture, View
from viewaudit.data.colmap import read_capture
from viewaudit.data.images import find_images, open_image
from viewaudit.errors import UserError

MAX_TRIES = 40  # for each view


def read_cutouts(folder: Path, side: int) -> list[Image.Image]:
    """Cropped to their objects, and at most `side` pixels long."""
    cutouts = []
    for path in find_images(folder).values():
        image = open_image(path).convert("RGBA")
        opaque = np.asarray(image.getchannel("A")) > 127
        if opaque.all() or not opaque.any():
            raise UserError(f"{path} is not a cut-out: it needs an opaque object on a transparent background.")
        image = image.crop(image.getbbox())
        image.thumbnail((side, side))
        cutouts.append(image)
    return cutouts


def _random_layer(rng: np.random.Generator, cutouts: list[Image.Image], size: tuple[int, int]) -> Image.Image:
    cutout = cutouts[rng.integers(len(cutouts))]
    scale = rng.uniform(0.3, 0.65) * np.sqrt(size[0] * size[1]) / max(cutout.size)
    cutout = cutout.resize((max(1, round(cutout.width * scale)), max(1, round(cutout.height * scale))))
    cutout = cutout.rotate(rng.uniform(-30, 30), Image.Resampling.BICUBIC, expand=True)
    x, y = rng.uniform(0, size) - np.array(cutout.size) / 2
    layer = Image.new("RGBA", size)
    layer.paste(cutout, (round(x), round(y)))
    return layer


def _cluttered(view: View, cutouts: list[Image.Image], share: float, rng: np.random.Generator) -> View:
    photo = Image.fromarray(view.image).convert("RGBA")
    covered = np.zeros(view.image.shape[:2], bool)
    for _ in range(MAX_TRIES):
        layer = _random_layer(rng, cutouts, photo.size)
        with_layer = covered | (np.asarray(layer.getchannel("A")) > 127)
        if with_layer.mean() - share > share - covered.mean():
            break
        photo.alpha_composite(layer)
        covered = with_layer
    truth = np.where(covered, DISTRACTOR, STATIC if view.truth is None else view.truth).astype(np.uint8)
    return replace(view, image=np.array(photo.convert("RGB")), truth=truth)


def paste_clutter(capture: Capture, folder: Path, share: float, seed: int) -> Capture:
    """Hide about `share` of the training pixels: in each view, between half and one and a half times that."""
    rng = np.random.default_rng(seed)
    cutouts = read_cutouts(folder, max(capture.train[0].image.shape))
    train = [_cluttered(view, cutouts, share * rng.uniform(0.5, 1.5), rng) for view in capture.train]
    return replace(capture, train=train, clean=capture.clean or capture.train)


@dataclass(frozen=True)
class CaptureSource:
    """A capture on disk, and the cut-outs to paste over it, if any."""

    files: CaptureFiles
    clutter: Path | None = None
    clutter_share: float = 0.27
    clutter_seed: int = 0
    points: Path | None = None  # positions and colours [2, P, 3], for a capture that has none

    def read(self) -> Capture:
        capture = read_capture(self.files)
        if self.points:
            points, colours = np.load(self.points)
            capture = replace(capture, points=points, point_colours=colours)
        return paste_clutter(capture, self.clutter, self.clutter_share, self.clutter_seed) if self.clutter else capture
