"""Named recipes, whose differences are data, and the plugins that a recipe calls for."""

from dataclasses import dataclass, replace

import torch

from viewaudit.errors import choose
from viewaudit.splatting.recipe import SplatRecipe
from viewaudit.splatting.training import Plugin
from viewaudit.spotless.appearance import APPEARANCES
from viewaudit.spotless.features import FeatureFiles
from viewaudit.spotless.masks import MASKS, MaskRecipe
from viewaudit.spotless.pruning import PruningRecipe, pruning_plugin
from viewaudit.spotless.sh_reset import HarmonicsReset

METHODS = {"3dgs": None, **MASKS}


@dataclass(frozen=True)
class Recipe:
    """The defaults are the paper's, as far as it is known."""

    name: str = "paper"
    method: str = "sls-mlp"
    splat: SplatRecipe = SplatRecipe(opacity_reset_every=None)  # noqa: RUF009  (frozen)
    mask: MaskRecipe = MaskRecipe()  # noqa: RUF009  (frozen)
    baseline_opacity_reset_every: int | None = None  # for plain 3DGS without UBP
    appearance: str | None = "glo"
    sh_reset_at: int | None = 8000
    sh_reset_caps_only: bool = False
    ubp: bool = False
    pruning: PruningRecipe = PruningRecipe()  # noqa: RUF009  (frozen)

    @property
    def needs_features(self) -> bool:
        return self.method in MASKS and MASKS[self.method].needs_features


RECIPES = {
    "default": Recipe(
        name="default",
        splat=SplatRecipe(
            opacity_reset_every=None,
            sh_degree=1,
            final_other_rates=0.2,
            rate_factors=(("scales", 2.0), ("quats", 3.0), ("shN", 4.0)),
            huber_knee=0.02,
            mean_over_inliers=True,
            random_background=True,
        ),
        mask=MaskRecipe(
            inlier_share=0.3,
            label_shares=(0.3, 0.3),
            threshold_factors=(6.0, 3.0, 6.0),
            threshold_caps=(0.16, 0.05, 0.16),
            warm_up_rate=3e-3,
            sampled=False,
            label_loss="cross-entropy",
            lipschitz_weight=0,
        ),
        appearance=None,
        sh_reset_at=None,
        pruning=PruningRecipe("opacity", share=0.58),
    ),
    "paper": Recipe(),
    "released": Recipe(
        name="released",
        # Its Lipschitz term has no gradient, which is a weight of zero.
        mask=MaskRecipe(warm_up_rate=3e-3, histogram_bins=10_000, histogram_stop_at=15_000, lipschitz_weight=0),
        baseline_opacity_reset_every=3000,
        appearance=None,
        sh_reset_at=8002,
        sh_reset_caps_only=True,
        pruning=PruningRecipe("loss", 1e-14),
    ),
}


def named_recipe(name: str, method: str, steps: int, ubp: bool = False) -> Recipe:
    recipe, masked = choose("recipe", name, RECIPES), choose("method", method, METHODS) is not None
    reset_every = None if masked or ubp else recipe.baseline_opacity_reset_every
    return replace(
        recipe, method=method, ubp=ubp, splat=replace(recipe.splat, steps=steps, opacity_reset_every=reset_every)
    )


def build_plugins(recipe: Recipe, views: int, features: FeatureFiles | None, seed: int) -> list[Plugin]:
    """The mask, if there is one, comes first: pruning needs its weights."""
    plugins: list[Plugin] = []
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        if recipe.method in MASKS:
            plugins.append(MASKS[recipe.method](recipe.mask, recipe.splat, features))
        if recipe.method in MASKS and recipe.sh_reset_at:
            plugins.append(HarmonicsReset(recipe.splat.scaled(recipe.sh_reset_at), recipe.sh_reset_caps_only))
        if recipe.appearance:
            plugins.append(APPEARANCES[recipe.appearance](views))
    if recipe.ubp:
        plugins.append(pruning_plugin(recipe.pruning, recipe.splat))
    return plugins
