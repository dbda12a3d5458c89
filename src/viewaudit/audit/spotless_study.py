"""Which SpotLessSplats runs a profile calls for. Each function fetches its runs from the store, or computes them."""

from collections.abc import Iterable
from dataclasses import replace

from viewaudit.audit.experiments import scenes
from viewaudit.audit.splat_runs import run_splatting
from viewaudit.audit.workbook import Workbook
from viewaudit.data.clutter import CaptureSource
from viewaudit.data.colmap import find_capture
from viewaudit.data.tabletop import Tabletop
from viewaudit.runs.store import Run
from viewaudit.spotless.recipes import Recipe, named_recipe

MASK_METHODS = ("3DGS", "RobustFilter", "SLS-agg", "SLS-mlp")
ABLATIONS = (
    "SLS-mlp+UBP",
    "SLS-mlp",
    "SLS-mlp+opacity reset",
    "SLS-mlp+UBP no GLO",
    "SLS-mlp+UBP no warm-up",
    "SLS-mlp+UBP no Bernoulli",
)


def variants(recipe: str, steps: int) -> dict[str, Recipe]:
    """The paper's configurations, under the names that its tables give them."""
    plain, mlp = named_recipe(recipe, "3dgs", steps), named_recipe(recipe, "sls-mlp", steps)
    full = replace(mlp, ubp=True)
    return {
        "3DGS": plain,
        "RobustFilter": named_recipe(recipe, "robust-filter", steps),
        "SLS-agg": named_recipe(recipe, "sls-agg", steps),
        "SLS-mlp": mlp,
        "SLS-mlp+UBP": full,
        "SLS-mlp+opacity reset": replace(mlp, splat=replace(mlp.splat, opacity_reset_every=3000)),
        "SLS-mlp+UBP no GLO": replace(full, appearance=False),
        "SLS-mlp+UBP no warm-up": replace(full, mask=replace(full.mask, warm_up_rate=None)),
        "SLS-mlp+UBP no Bernoulli": replace(full, mask=replace(full.mask, sampled=False)),
        "3DGS clean": plain,
    }


def sources(book: Workbook) -> list[CaptureSource]:
    sizes = book.profile.splatting
    if sizes.captures:
        return [CaptureSource(find_capture(folder, sizes.factor), sizes.clutter) for folder in sizes.captures]
    configs = [Tabletop(seed, sizes.occlusion, sizes.views, width=sizes.width) for seed in range(sizes.scenes)]
    files = [find_capture(book.store.run(scenes.tabletop, config).folder / scenes.CAPTURE, 1) for config in configs]
    return [CaptureSource(replace(own, name=f"built-in tabletop {seed}")) for seed, own in enumerate(files)]


def splats(book: Workbook, names: Iterable[str] | None = None) -> dict[str, list[Run]]:
    """By variant: one run for each scene and seed. "3DGS clean" is left out unless every scene has clean views."""
    sizes, captures = book.profile.splatting, sources(book)
    recipes = variants(sizes.recipe, sizes.steps)
    return {
        name: [
            run_splatting(book.store, source, recipes[name], seed, name == "3DGS clean", sizes.feature_side)
            for source in captures
            for seed in range(sizes.seeds)
        ]
        for name in names or recipes
        if name != "3DGS clean" or all(source.read().clean for source in captures)
    }
