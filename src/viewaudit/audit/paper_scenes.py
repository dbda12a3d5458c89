"""SpotLessSplats' own scenes: which experiments use each, at what size and settings, and where its folder is."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from viewaudit.audit.spotless_plan import CRAB_1, MAIN, UNCLUTTERED
from viewaudit.data.capture_files import AUTHORS_FEATURES
from viewaudit.spotless.recipes import Recipe

ROBUSTNERF, ON_THE_GO, MIPNERF360 = "robustnerf", "on-the-go", "mipnerf360"  # datasets, as their folders are named
BUNDLE = "spotless"  # the authors' copy of the first two, with their poses and features
SPLITS = {
    ROBUSTNERF: "trains on names with 'clutter', tests on 'extra'",
    ON_THE_GO: "trains on 'clutter', tests on 'extra', by name or by split.json",
    MIPNERF360: "every 8th photo by name is held out",
}
DEEPEST = 3  # levels below a dataset's folder


class Scene(NamedTuple):
    name: str  # as in the published tables
    dataset: str
    factor: int | None = None  # None: the profile's
    crowded: bool = False  # the released benchmark script lowers its label quantiles
    warms_up_fast: bool = False  # one of the paper's "three most occluded". It names none, and patio is our guess
    other_names: tuple[str, ...] = ()

    def adapted(self, recipe: Recipe) -> Recipe:
        if recipe.name == "paper" and self.warms_up_fast and recipe.mask.warm_up_rate:
            return replace(recipe, mask=replace(recipe.mask, warm_up_rate=3e-3))
        if recipe.name == "released" and self.crowded:
            return replace(recipe, mask=replace(recipe.mask, label_shares=(0.3, 0.8)))
        return recipe

    def find(self, data: Path) -> Path | None:
        """Whatever its letter case or hyphens. The authors' copy comes first, and then one with their features."""
        names = {plain_name(name) for name in (self.name, *self.other_names)}
        for dataset in (BUNDLE, self.dataset):
            if found := [own for own in _captures(data / dataset, DEEPEST) if plain_name(own.name) in names]:
                return min(found, key=lambda own: not (own / AUTHORS_FEATURES).is_dir())
        return None


SCENES = {
    MAIN: (
        Scene("crab2", ROBUSTNERF),
        Scene("android", ROBUSTNERF, other_names=("android3", "and-bot")),
        Scene("statue", ROBUSTNERF, other_names=("statue3", "t_balloon_statue")),
        Scene("yoda", ROBUSTNERF, other_names=("yoda3",)),
        *(Scene(name, ON_THE_GO) for name in ("mountain", "fountain", "corner")),
        Scene("patio", ON_THE_GO, warms_up_fast=True),
        *(Scene(name, ON_THE_GO, crowded=True, warms_up_fast=True) for name in ("spot", "patio_high")),
    ),
    CRAB_1: (Scene("crab1", ROBUSTNERF, other_names=("crab",)),),
    UNCLUTTERED: (
        *(Scene(name, MIPNERF360, 4) for name in ("bicycle", "garden", "stump")),
        *(Scene(name, MIPNERF360, 2) for name in ("bonsai", "counter", "kitchen", "room")),
    ),
}
# Runs are paired by position, so a study takes the first so many scenes: Crab (2), or RobustNeRF's four. Others, all.
FIRST_SCENES = dict.fromkeys(("clean", "compression"), 1) | dict.fromkeys(
    ("ablations", "design", "unablated", "pruning"), 4
)


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _captures(folder: Path, depth: int) -> Iterator[Path]:
    for own in sorted(folder.iterdir()) if folder.is_dir() else ():
        if own.is_dir() and not own.name.startswith((".", "__MACOSX")):
            if any(own.glob("images*")):
                yield own
            elif depth > 1:
                yield from _captures(own, depth - 1)
