"""A masked training step against a plain one, on the same Gaussians and photos. Give capture folders to add rows."""

import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import numpy as np
from timing import heading

from viewaudit.data.capture_files import find_capture
from viewaudit.data.captures import Capture
from viewaudit.data.colmap import read_capture
from viewaudit.data.tabletop import Tabletop, tabletop_capture
from viewaudit.splatting.training import Plugin, Step, train
from viewaudit.spotless.features import FeatureFiles, write_features
from viewaudit.spotless.recipes import build_plugins, named_recipe

STEPS, SPELL = 2000, 25


class Alternating(Plugin):
    """Switches a mask on and off every few steps of one training, so both kinds meet the same scene and machine."""

    def __init__(self, mask: Plugin) -> None:
        super().__init__()
        self.mask, self.times = mask, []

    def during(self, views: Sequence[int]) -> AbstractContextManager[None]:
        return self.mask.during([view for number, view in enumerate(views) if number // SPELL % 2])

    def before_backward(self, step: Step) -> None:
        self.times.append(time.perf_counter())
        if step.number // SPELL % 2:
            self.mask.before_backward(step)


def compare(name: str, capture: Capture) -> None:
    names, (height, width, _) = [view.name for view in capture.train], capture.train[0].image.shape
    with tempfile.TemporaryDirectory() as folder:
        # Of DINOv2's size. Their values do not affect the time.
        noise = (np.random.default_rng(0).normal(size=(384, 27, 36)).astype(np.float16) for _ in names)
        write_features(Path(folder), names, noise, standardise=False)
        for recipe in (named_recipe(own, "sls-mlp", STEPS) for own in ("default", "paper")):
            features = FeatureFiles.in_folder(Path(folder), names)
            mask, *others = build_plugins(recipe, len(names), features, 0)
            watch = Alternating(mask)
            gaussians = train(capture, recipe.splat, [watch, *others]).gaussians
            spells = np.diff(watch.times, append=np.nan).reshape(-1, 2, SPELL)
            plain, masked = 1000 * np.nanmedian(spells, axis=2).mean(axis=0)
            print(
                f"{name} at {width}×{height}, {recipe.name} recipe, {len(gaussians):,} Gaussians: "
                f"SLS-mlp {masked:.1f} ms against {plain:.1f} ms, ratio {masked / plain:.2f}"
            )


if __name__ == "__main__":
    heading(__doc__)
    compare("built-in", tabletop_capture(Tabletop(views=48, width=256, points=12_000)))
    for path in map(Path, sys.argv[1:]):
        files = find_capture(path)
        compare(files.name, read_capture(replace(files, factor=2 * files.factor)))
