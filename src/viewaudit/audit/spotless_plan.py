"""The SpotLessSplats experiments, as data: scenes, variants of a recipe, and the studies that pair them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from viewaudit.data.tabletop import Tabletop
from viewaudit.spotless.recipes import RECIPES, Recipe, named_recipe

MAIN = "main"  # the user's captures, or else the built-in scene at the profile's own occlusion
CRAB_1, UNCLUTTERED = "crab1", "mipnerf360"  # only the papers' data has these
LEVELS = "low", MAIN, "high"
CROWDED = 0.45
RIVALS = "rivals"  # the captures that other methods' renders are given for
# By profile key.
RIVAL_NAMES = {
    "mipnerf360": "MipNeRF360",
    "robustnerf": "RobustNeRF",
    "on_the_go": "NeRF On-the-go",
    "hugs": "NeRF-HuGS",
}

MASK_METHODS = "3DGS", "RobustFilter", "SLS-agg", "SLS-mlp"
FULL = "SLS-mlp+UBP"
FIGURE_8 = *MASK_METHODS, FULL
CLEAN = "3DGS clean", "3DGS clean+UBP"
RESET_OR_UBP = "3DGS+opacity reset", "3DGS+UBP"
ABLATIONS = FULL, "SLS-mlp", "SLS-mlp+opacity reset", *(f"{FULL} no {part}" for part in ("GLO", "warm-up", "Bernoulli"))
IN_NOTEBOOKS = ("3DGS", "3DGS clean"), MASK_METHODS, ABLATIONS  # compared there, whatever the profile's studies
WEIGHTS, CLUSTERS, BOUNDS = (0, 0.1, 1), (10, 30, 300), ("rows", "learned")
_IMAGE, _LOSS, _OURS = (RECIPES[name].pruning for name in ("paper", "released", "default"))
# The paper's and the released code's rules at multiples of their own thresholds, and ours at several shares.
PRUNINGS = {
    **{
        f"by {rule.quantity} x{times}": replace(rule, threshold=times * rule.threshold)
        for rule in (_IMAGE, _LOSS)
        for times in (1, 3, 10, 30, 100)
    },
    **{f"by opacity {share:.0%}": replace(_OURS, share=share) for share in (0.3, _OURS.share, 0.75)},
}
STRONG = f"{FULL} by image x30"


def scenes(main: Tabletop) -> dict[str, Tabletop]:
    """Each has the same table, cameras and test views, but for the oranges and for `one-sided`."""
    return {
        "low": replace(main, occlusion=0.4 * main.occlusion),
        MAIN: main,
        "high": replace(main, occlusion=min(1.6 * main.occlusion, 0.7)),
        "crowded": replace(main, occlusion=CROWDED),
        "drift": replace(main, drift=True),
        "camouflage": replace(main, things="wooden", camouflaged=True),
        "twins": replace(main, neighbour="orange", occlusion=0.8 * main.occlusion),
        "strangers": replace(main, neighbour="carton", occlusion=0.8 * main.occlusion),
        "balloons": replace(main, things="balloons"),
        "ghosts": replace(main, ghosts=True),
        "one-sided": replace(main, one_sided=True),
    }


def _masking(recipe: Recipe, **changes: Any) -> Recipe:
    return replace(recipe, mask=replace(recipe.mask, **changes))


def _figure_8(recipe: str, steps: int) -> dict[str, Recipe]:
    methods = [("3dgs", False), ("robust-filter", False), ("sls-agg", False), ("sls-mlp", False), ("sls-mlp", True)]
    return {name: named_recipe(recipe, own, steps, ubp) for name, (own, ubp) in zip(FIGURE_8, methods, strict=True)}


def variants(recipe: str, steps: int) -> dict[str, Recipe]:
    """Under the paper's names where it has them. A name with the word "clean" trains on the clean views."""
    base, named = _figure_8(recipe, steps), {name: _figure_8(name, steps) for name in RECIPES}
    plain, _, agg, mlp, full = base.values()
    compressed = named_recipe(recipe, "3dgs", steps, ubp=True)
    rule = "inlier_share", "label_shares", "threshold_factors", "threshold_caps"
    quantiles = {key: getattr(RECIPES["paper"].mask, key) for key in rule}
    return {
        **base,
        "3DGS clean": plain,
        "3DGS clean+UBP": compressed,
        "3DGS+opacity reset": replace(plain, splat=replace(plain.splat, opacity_reset_every=3000)),
        "3DGS+UBP": compressed,
        "SLS-mlp+opacity reset": replace(mlp, splat=replace(mlp.splat, opacity_reset_every=3000)),
        f"{FULL} no GLO": replace(full, appearance=None),
        f"{FULL} no warm-up": _masking(full, warm_up_rate=None),
        f"{FULL} no Bernoulli": _masking(full, sampled=False),
        f"{FULL} no histogram": _masking(full, histogram_discount=None),
        f"{FULL} no SH reset": replace(full, sh_reset_at=None),
        f"{FULL} free appearance": replace(full, appearance="free"),
        "SLS-cnn": _masking(mlp, classifier="cnn"),
        **{f"SLS-mlp lambda {weight}": _masking(mlp, lipschitz_weight=weight) for weight in WEIGHTS},
        **{f"SLS-mlp Lipschitz {bound}": _masking(mlp, lipschitz=bound) for bound in BOUNDS},
        **{f"SLS-agg {count} clusters": _masking(agg, clusters=count) for count in CLUSTERS},
        **{f"{FULL} {name}": replace(full, pruning=rule) for name, rule in PRUNINGS.items()},
        **{f"3DGS clean+UBP {name}": replace(compressed, pruning=rule) for name, rule in PRUNINGS.items()},
        **{f"{recipe} {name}": own for recipe, methods in named.items() for name, own in methods.items()},
        "default SLS-mlp with quantiles": _masking(named["default"]["SLS-mlp"], **quantiles),
        # The authors' own settings for their most occluded scenes.
        "paper SLS-mlp for crowds": _masking(named["paper"]["SLS-mlp"], label_shares=(0.3, 0.8), warm_up_rate=3e-3),
    }


def trains_on_clean_views(variant: str) -> bool:
    return "clean" in variant.replace("+", " ").split()


def _on(scene_names: str | Iterable[str], *names: str) -> list[tuple[str, str]]:
    return [
        (scene, name) for scene in ([scene_names] if isinstance(scene_names, str) else scene_names) for name in names
    ]


# Each study's (scene, variant) pairs. A pair that several studies share is trained once.
STUDIES = {
    "masks": _on(MAIN, *FIGURE_8),
    "clean": _on(MAIN, "SLS-mlp", FULL, "3DGS", *CLEAN),
    "ablations": _on(MAIN, *ABLATIONS),
    "occlusion": _on(LEVELS, *FIGURE_8),
    "camouflage": _on("camouflage", *MASK_METHODS),
    "drift": _on("drift", FULL, f"{FULL} no GLO", f"{FULL} free appearance"),
    "design": _on(
        MAIN,
        "SLS-mlp",
        "SLS-cnn",
        *(f"SLS-mlp lambda {weight}" for weight in WEIGHTS),
        *(f"SLS-mlp Lipschitz {bound}" for bound in BOUNDS),
        "SLS-agg",
        *(f"SLS-agg {count} clusters" for count in CLUSTERS),
    ),
    "unablated": _on(MAIN, FULL, f"{FULL} no histogram", f"{FULL} no SH reset", f"{FULL} free appearance"),
    "pruning": _on(MAIN, "SLS-mlp", *(f"{FULL} {name}" for name in PRUNINGS)),
    "compression": _on(MAIN, "3DGS clean", *(f"3DGS clean+UBP {name}" for name in PRUNINGS if "image" in name)),
    "twins": _on(("twins", "strangers"), "SLS-agg", "SLS-mlp"),
    "thin": _on("balloons", *MASK_METHODS[1:]),
    "rare": _on("one-sided", "SLS-mlp", STRONG),
    "faint": _on("ghosts", *MASK_METHODS[1:], "SLS-cnn"),
    "recipes": _on(
        MAIN,
        *(f"{recipe} {name}" for recipe in ("paper", "released") for name in FIGURE_8),
        "default 3DGS",
        "default SLS-mlp",
    ),
    "crowded": _on(
        ("high", "crowded"),
        "paper SLS-mlp",
        "paper SLS-mlp for crowds",
        "default 3DGS",
        "default SLS-mlp with quantiles",
        "default SLS-mlp",
    ),
    "crab1": _on(CRAB_1, "3DGS", FULL),
    "mipnerf360": _on(UNCLUTTERED, *RESET_OR_UBP),
}
