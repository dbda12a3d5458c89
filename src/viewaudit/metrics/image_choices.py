"""Every choice behind an image metric's name, as one frozen record. The defaults are our own protocol."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from viewaudit.errors import choose
from viewaudit.metrics.feature_kinds import DISTANCES, FEATURES, FeatureInput, FeatureResize
from viewaudit.metrics.pixels import Border, Span, Window
from viewaudit.metrics.preparation import Alpha, Bits, Fit, Preparation, Region, background_colour
from viewaudit.metrics.records import Protocol
from viewaudit.metrics.resizing import Filter

PAIR_METRICS = "psnr", "ssim", "lpips"
FAMILIES = {metric: metric for metric in PAIR_METRICS} | {name: own.family for name, own in DISTANCES.items()}

_OF_FEATURES = "features", "feature_resize", "feature_input", "unit_features"
_OWN_CHOICES = {
    "psnr": ("values", "psnr_wraps", "psnr_range", "psnr_of", "average"),
    "ssim": ("values", "ssim_window", "ssim_border", "ssim_sample_covariance", "ssim_range", "average"),
    "lpips": ("lpips", "lpips_input", "lpips_heads", "average"),
    "fid": _OF_FEATURES,
    "kid": (*_OF_FEATURES, "kid_subsets", "kid_size", "kid_factor"),
}


def family(metric: str) -> str:
    """What a protocol's `metrics` calls it: any Fréchet distance is under fid, and any kernel distance under kid."""
    return choose("metric", metric, FAMILIES)


@dataclass(frozen=True)
class ImageProtocol(Protocol):
    metrics: tuple[str, ...] = tuple(_OWN_CHOICES)

    skip: int = 0  # how many images at the start of each folder are left out
    clamp: bool = True  # of the prediction
    background: str | None = None  # None: a setting of the run, so the colour that the predictions were drawn on
    alpha: Alpha = "blend"
    size: Literal["same", "prediction"] | int = "same"  # a number is the longer side that both are shrunk to
    resize: Filter = "bicubic"
    prediction_bits: Bits = "none"
    reference_bits: Bits = "none"
    reference_jpeg: int | None = None  # the quality at which the reference is stored
    colour_fit: Fit = "none"
    crop: int = 0  # pixels off each edge
    region: Region = "whole"
    colour: Literal["rgb", "luma", "bgr"] = "rgb"
    average: Literal["images", "folders"] = "images"  # folders: within each first

    values: Span = (0, 1)  # as PSNR and SSIM see them
    psnr_wraps: bool = False  # the error is computed in uint8
    psnr_range: float | None = 1.0  # None: the reference's max - min, or if pooled the references' max
    psnr_of: Literal["images", "channels", "pooled error"] = "images"
    ssim_window: Window = "gaussian"
    ssim_border: Border = "valid"
    ssim_sample_covariance: bool = False
    ssim_range: float | None = 1.0  # None: the larger of the two images' max - min

    lpips: Literal["vgg", "alex", None] = "vgg"
    lpips_input: Span = (-1, 1)  # what the network is fed. It expects [-1, 1]
    lpips_heads: Literal["v0.1", "v0.0", "none"] = "v0.1"

    features: str = "inception-2048"
    feature_resize: FeatureResize = "bicubic"
    feature_input: FeatureInput = "tensorflow"
    unit_features: bool = False
    kid_subsets: int = 100
    kid_size: int = 1000  # or all images, if there are fewer
    kid_factor: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        for metric in self.metrics:
            choose("metric", metric, _OWN_CHOICES)
        choose("kind of features", self.features, FEATURES)
        background_colour(self.background or "white")
        sized = self.size in ("same", "prediction") or (isinstance(self.size, int) and 0 < self.size <= 8192)
        self.require("same, prediction, or a number of pixels up to 8192", sized, "size")
        self.require("0 or more", min(self.skip, self.crop) >= 0, "skip", "crop")
        self.require("from 1 to 100", self.reference_jpeg in (None, *range(1, 101)), "reference_jpeg")
        self.require("at least 1 and 2", self.kid_subsets > 0 and self.kid_size > 1, "kid_subsets", "kid_size")
        for key in ("psnr_range", "ssim_range", "kid_factor"):
            self.require("positive", getattr(self, key) is None or 0 < getattr(self, key) < math.inf, key)
        for key in ("values", "lpips_input"):
            self.require("[black, white]", -math.inf < getattr(self, key)[0] < getattr(self, key)[1] < math.inf, key)

    @property
    def preparation(self) -> Preparation:
        return Preparation(*(getattr(self, key) for key in Preparation._fields))

    def choices(self, metric: str) -> dict[str, Any]:
        chosen = {key: getattr(self, key) for key in ("skip", *Preparation._fields, *_OWN_CHOICES[family(metric)])}
        named = DISTANCES[metric].features if metric in DISTANCES else None
        return chosen | ({"features": named} if named else {})
