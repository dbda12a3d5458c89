"""What Zero-1-to-3's tables and claims call its methods, baselines and controls."""

OURS, FLIPPED, STILL, VARIATIONS = "Zero-1-to-3", "flipped pose", "no move", "Image Variations"
SJC_I, DIET, INPUT_ONLY = "SJC-I", "DietNeRF-style", "input view only"
COPY, WHITE, SPHERE, TRUTH = "copy the input", "all white", "a sphere", "the true mesh"
POINT_E, MCC = "Point-E", "MCC"
FIELD_METHODS = OURS, SJC_I, DIET, INPUT_ONLY
SHAPE_METHODS = OURS, SJC_I, INPUT_ONLY  # as in the paper, DietNeRF is a baseline for views alone
REAL, STANDARD = "real against real", "the standard layer"  # of Fréchet distances

SEEN, UNSEEN, SURFACE = "seen surface", "unseen surface", "all surface"
DIRECT, CHAINED, RESAMPLED = "from the input", "from the last sample", "from the last sample, never moving"


def folder_name(method: str) -> str:
    return method.replace("/", " in ")
