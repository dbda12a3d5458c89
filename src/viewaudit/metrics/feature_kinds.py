"""The features that distances between sets are taken on, and those distances' names. Only one network's is FID."""

from typing import Literal, NamedTuple

FeatureResize = Literal["bicubic", "bilinear", "aliased", "tensorflow", "none"]
# The first two differ by half a level. The rest are faults: [0, 1] fed where ImageNet's normalisation is expected,
# floats in [0, 1] cast to uint8 or divided by 255 again, and uint8 multiplied by 255.
FeatureInput = Literal["signed", "tensorflow", "not normalised", "cast to uint8", "divided twice", "wrapped"]

INCEPTION_LAYERS = "64", "192", "768", "2048", "softmax"
# Each network's layers, from the shallowest.
LAYERS = {
    "inception": INCEPTION_LAYERS,
    "inception-tv": INCEPTION_LAYERS,
    "vgg": ("64", "128", "256", "512", "softmax"),
    "dinov2": ("384",),
}
NETWORK_LABELS = {
    "inception": "the FID Inception of 2015",
    "inception-tv": "torchvision's Inception, which is not FID's",
    "vgg": "VGG16",
    "dinov2": "DINOv2-small",
}
FEATURES = {f"{network}-{layer}": (network, layer) for network, layers in LAYERS.items() for layer in layers}


def distance_name(family: str, features: str) -> str:
    network, layer = FEATURES[features]
    if network == "inception" and layer != "softmax":
        return family if layer == "2048" else f"{family}-{layer}"
    return f"{'frechet' if family == 'fid' else 'kernel'}-{features}"


class Distance(NamedTuple):
    family: str
    features: str | None  # None: the protocol's


DISTANCES = {distance_name(family, own): Distance(family, own) for family in ("fid", "kid") for own in FEATURES}
DISTANCES |= {family: Distance(family, None) for family in ("fid", "kid")}
