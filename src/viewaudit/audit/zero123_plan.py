"""The variants that Zero-1-to-3's studies compare, by the names that tables and claims use."""

from typing import Any

from viewaudit.zero123.config import ModelConfig

# The roles of the runs that every profile makes, and of those that each study adds.
ALWAYS = "views", "baselines", "shapes", "protocols", "rankings", "frechet"
STUDIES = {
    **{
        name: (name,) for name in ("sampling", "hidden", "loop", "thresholds", "regularisers", "next-photo", "training")
    },
    "scenes": ("scene-views", "scene-shapes"),
}
FID_OF = {"scene-views": "scene-fid", "training": "training-fid"}  # with FID's Inception
NEEDS_MESHES = "shapes", "thresholds", "regularisers"
NEEDS_NEW_CAMERAS = "hidden", "loop", "next-photo"

# Training: ten runs of the shipped size would take days on a laptop.
MINIATURE = ModelConfig(
    posed=False, image_size=32, token_size=64, encoder_widths=(32, 64, 64), widths=(64, 64), transformer_depth=1
)
PRETRAINING_SHARE = 0.5  # of the fine-tuning steps
PRETRAINING_OBJECTS_FROM = 10**6  # as in the paper, the base has not seen the objects that it is fine-tuned on
ALL_OBJECTS, SCRATCH, LONGER_SCRATCH = "all objects", "from scratch", "from scratch, equal total compute"
DATA_SIZES = {"1/1000 of the objects": 1000, "1/100 of the objects": 100, "1/10 of the objects": 10, ALL_OBJECTS: 1}
CONDITIONING: dict[str, dict[str, Any]] = {
    "no embedding": {"embedding_branch": False},
    "no source latent": {"latent_branch": False},
    "raw azimuth": {"raw_azimuth": True},
}

# Sampling: changes to the model's configuration.
GUIDANCES = 1.5, 3  # ours, and the paper's
NO_GUIDANCE = "guidance 1"


def guided(weight: float, zero_token: bool) -> str:
    return f"guidance {weight:g}, {'zero' if zero_token else 'trained'} token"


SAMPLING: dict[str, dict[str, Any]] = {NO_GUIDANCE: {"guidance": 1}} | {
    guided(weight, zero): {"guidance": weight, "zero_token": zero} for zero in (False, True) for weight in GUIDANCES
}

# Regularisers: depth smoothness and near view, as multiples of the weight that the paper's README gives them.
BOTH, TENFOLD, NEITHER = "both", "both, tenfold", "neither"
NO_SMOOTHNESS, NO_NEAR_VIEW = "no depth smoothness", "no near view"
REGULARISERS = {BOTH: (1, 1), NO_SMOOTHNESS: (0, 1), NO_NEAR_VIEW: (1, 0), NEITHER: (0, 0), TENFOLD: (10, 10)}

ONE_PHOTO, RANDOM_PHOTO, CHOSEN_PHOTO = PHOTOS = "one photo", "a second at random", "a second where seeds disagree"

# Export rules. Thresholds are densities, and widths are in object lengths.
THRESHOLDS = 0.5, 1.0, 2.0, 4.0, 8.0, 12.0, 16.0, 24.0, 32.0
SMOOTHINGS, EROSIONS = (0.0, 0.07, 0.14), (0.0, 0.05, 0.1)
SWEPT, PAPER_EXPORT, NOT_ERODED = "swept", "the paper's rule", "the paper's rule, not eroded"
DEFAULT_EXPORT, OTHERS_EXPORT, ORACLE = "our default", "best on the other objects", "best for each object (an oracle)"
