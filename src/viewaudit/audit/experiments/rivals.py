"""Another method's renders of a capture's test views, scored from files as our own renders are."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from viewaudit.data.clutter import CaptureSource
from viewaudit.data.exact_images import read_exactly
from viewaudit.data.images import find_images, image_key
from viewaudit.errors import UserError
from viewaudit.metrics.scoring import item_scores


@dataclass(frozen=True)
class RivalRenders:
    source: CaptureSource
    renders: Path  # named as the test photos are
    lpips_trunk: Path


def rival_pairs(config: RivalRenders) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """By test view, its render and its photo."""
    files, pairs = find_images(config.renders), {}
    for view in config.source.read().test:
        if (file := files.get(image_key(Path(f"{view.name}.png")))) is None:
            raise UserError(f"{config.renders} has no render of the test photo {view.name}.")
        render, *_ = read_exactly(file)
        if render.shape[:2] != view.image.shape[:2]:
            sizes = [f"{image.shape[1]}×{image.shape[0]}" for image in (render, view.image)]
            raise UserError(
                f"{file} is {sizes[0]}, but the undistorted test photos are {sizes[1]}. Methods are compared at "
                "one size: render at this one, or change splatting.factor."
            )
        pairs[view.name] = render, view.image
    return pairs


def rival_scores(config: RivalRenders, _folder: Path) -> dict[str, Any]:
    pairs = rival_pairs(config)
    return {"items": {"view": list(pairs)} | item_scores(pairs.values())}
