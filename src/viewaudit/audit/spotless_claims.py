"""Claims S1 to S13, each as comparisons whose rule was fixed before they were run."""

from viewaudit.audit.claims import ABOVE, SAME, Comparison, Quantity, beats, between
from viewaudit.audit.spotless_plan import (
    ABLATIONS,
    CLEAN,
    FIGURE_8,
    FULL,
    LEVELS,
    MAIN,
    RESET_OR_UBP,
    RIVAL_NAMES,
    RIVALS,
    STRONG,
    UNCLUTTERED,
)

NEAR = -1.25, 1.25


def _methods(
    claim: str,
    statement: str,
    first: str,
    second: str,
    scene: str | tuple[str, ...] = MAIN,
    metric: str = "psnr",
    bounds: tuple[float, float] = ABOVE,
) -> Comparison:
    return between(claim, statement, first, second, scene, metric, bounds)


def _metrics(claim: str, statement: str, method: str, scene: str, first: str, second: str) -> Comparison:
    return Comparison(claim, statement, Quantity(method, scene, first), Quantity(method, scene, second))


_FEATURE_METHODS = "SLS-agg", "SLS-mlp"

COMPARISONS = (
    _methods("S1", "Distractors damage 3DGS", "3DGS clean", "3DGS"),
    Comparison("S1", "The denser, the worse", Quantity("3DGS", "low"), Quantity("3DGS", MAIN)),
    Comparison("S1", "The denser, the worse", Quantity("3DGS", MAIN), Quantity("3DGS", "high")),
    _methods("S2", "A residual mask recovers much of the loss", "RobustFilter", "3DGS", LEVELS),
    *(_methods("S3", "Features add to that", method, "RobustFilter", LEVELS) for method in _FEATURE_METHODS),
    *(_methods("S3", "They give better masks", own, "RobustFilter", LEVELS, "mask_iou") for own in _FEATURE_METHODS),
    *(
        Comparison(
            "S3",
            "They add most for distractors of the background's colour",
            Quantity(method, "camouflage", less="RobustFilter"),
            Quantity(method, MAIN, less="RobustFilter"),
        )
        for method in _FEATURE_METHODS
    ),
    _methods("S4", "SLS-mlp is more accurate than SLS-agg", "SLS-mlp", "SLS-agg", LEVELS),
    _methods("S5", "SLS comes near training on clean photos", "SLS-mlp", "3DGS clean", bounds=NEAR),
    _methods("S5", "SLS comes near training on clean photos", FULL, "3DGS clean+UBP", bounds=NEAR),
    _methods("S6", "UBP leaves fewer Gaussians", "SLS-mlp", FULL, LEVELS, "gaussians"),
    _methods("S6", "UBP leaves fewer Gaussians", *CLEAN, metric="gaussians"),
    _methods("S6", "4 to 6 times fewer", "SLS-mlp", FULL, LEVELS, "gaussians", (4, 6))._replace(ratio=True),
    _methods("S6", "2 to 4.5 times on clean photos", *CLEAN, MAIN, "gaussians", (2, 4.5))._replace(ratio=True),
    _methods("S6", "UBP trains faster", "SLS-mlp", FULL, LEVELS, "seconds"),
    _methods("S7", "Without UBP, PSNR is higher", "SLS-mlp", FULL, LEVELS),
    _methods("S7", "Without UBP, distractors leak", "SLS-mlp", FULL, LEVELS, "leakage"),
    *(_methods("S8", "Each change costs quality", FULL, other) for other in ABLATIONS[2:]),
    _methods("S8", "Each change costs quality", FULL, f"{FULL} no GLO", "drift"),
    _methods("S9", "An MLP beats a CNN", "SLS-mlp", "SLS-cnn"),
    _methods("S9", "An MLP finds more of the shadows", "SLS-mlp", "SLS-cnn", metric="mask_shadow"),
    *(_methods("S9", "Lambda hardly matters", f"SLS-mlp lambda {w}", "SLS-mlp", bounds=SAME) for w in (0.1, 1)),
    _methods("S9", "More clusters are better, up to 100", "SLS-agg", "SLS-agg 10 clusters"),
    _methods("S9", "Past 100 they gain little", "SLS-agg 300 clusters", "SLS-agg", bounds=SAME),
    _methods("S10", "The histogram matters", FULL, f"{FULL} no histogram"),
    _methods("S10", "The SH reset matters", FULL, f"{FULL} no SH reset"),
    _methods("S10", "A free per-image model absorbs distractors", f"{FULL} free appearance", FULL, metric="absorbed"),
    *(
        _metrics(
            "S11", "A static thing is masked when its twin is near", own, "twins", "mask_near_twin", "mask_far_twin"
        )
        for own in _FEATURE_METHODS
    ),
    *(
        Comparison(
            "S11",
            "More so than beside a thing of another kind",
            Quantity(method, "twins", "mask_near_twin"),
            Quantity(method, "strangers", "mask_near_twin"),
        )
        for method in _FEATURE_METHODS
    ),
    *(_metrics("S11", "Thin parts are missed", own, "balloons", "mask_solid", "mask_thin") for own in _FEATURE_METHODS),
    Comparison(
        "S11",
        "Strong pruning harms a rarely seen region most",
        Quantity("SLS-mlp", "one-sided", "psnr_rare", less=STRONG),
        Quantity("SLS-mlp", "one-sided", "psnr_common", less=STRONG),
    ),
    _metrics("S11", "Shadows are missed more often", "SLS-mlp", "ghosts", "mask_solid", "mask_shadow"),
    _metrics("S11", "So are transparent things", "SLS-mlp", "ghosts", "mask_solid", "mask_transparent"),
    *(
        _methods("S12", "The released code is the paper's method", f"released {m}", f"paper {m}", bounds=SAME)
        for m in FIGURE_8
    ),
    *(
        beats("S13", "It beats the NeRF methods", FULL, rival, RIVALS, metric)
        for rival in RIVAL_NAMES.values()
        for metric in ("psnr", "ssim", "lpips")
    ),
)


def on_mipnerf360(comparison: Comparison) -> Comparison:
    """What the paper says of UBP on clean photos, it says of those scenes. Other comparisons stay as they are."""
    if comparison.claim != "S6" or tuple(own.method for own in comparison.quantities) != CLEAN:
        return comparison
    first, second = (Quantity(method, UNCLUTTERED, comparison.first.metric) for method in RESET_OR_UBP)
    return comparison._replace(first=first, second=second)
