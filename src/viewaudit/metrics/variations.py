"""The single changes to a protocol that `explain` tries: known mistakes, and choices that papers leave unstated."""

from dataclasses import replace
from typing import Any, NamedTuple

from viewaudit.metrics.feature_kinds import FEATURES, LAYERS
from viewaudit.metrics.image_choices import ImageProtocol
from viewaudit.metrics.records import Protocol

MISTAKE, CHOICE = "mistake", "choice"


class Change(NamedTuple):
    kind: str
    label: str
    fields: dict[str, Any]


def _mistake(label: str, **fields: Any) -> Change:
    return Change(MISTAKE, label, fields)


def _choice(label: str, **fields: Any) -> Change:
    return Change(CHOICE, label, fields)


def _range(values: tuple[float, float], data_range: float) -> dict[str, Any]:
    return {"values": values, "psnr_range": data_range, "ssim_range": data_range}


IMAGE_CHANGES = (
    _mistake("data in [0, 1] with a range of 2", **_range((0, 1), 2)),
    _mistake("data in [0, 1] with a range of 255", **_range((0, 1), 255)),
    _mistake("data in [-1, 1] with a range of 1", **_range((-1, 1), 1)),
    _mistake("data in [-1, 1] with a range of 2", **_range((-1, 1), 2)),
    _mistake("data in [0, 255] with a range of 1", **_range((0, 255), 1)),
    _mistake("the error computed in uint8, which wraps", psnr_wraps=True),
    _mistake("alpha dropped", alpha="drop"),
    _mistake("blue and red swapped in both images", colour="bgr"),
    _mistake("masked pixels zeroed, but still counted", region="zeroed"),
    _mistake("LPIPS fed [0, 1]", lpips_input=(0, 1)),
    _mistake("LPIPS's input scaled twice", lpips_input=(-3, 1)),
    _mistake("LPIPS fed [0, 255]", lpips_input=(0, 255)),
    _mistake("LPIPS without its heads, as 1 - cosine", lpips_heads="none"),
    _mistake("floats in [0, 1] cast to uint8", feature_input="cast to uint8"),
    _mistake("floats divided by 255 twice", feature_input="divided twice"),
    _mistake("uint8 multiplied by 255, which wraps", feature_input="wrapped"),
    _mistake("features scaled to unit length", unit_features=True),
    _choice("the first image of each folder left out", skip=1),
    _choice("the first ten images of each folder left out", skip=10),
    _choice("the prediction clamped", clamp=True),
    _choice("the prediction not clamped", clamp=False),
    _choice("both images shrunk to 256 pixels", size=256),
    *(_choice(f"a {colour} background", background=colour) for colour in ("white", "black", "nerfstudio")),
    _choice("alpha blended", alpha="blend"),
    _choice("only pixels with no alpha replaced", alpha="replace"),
    *(_choice(f"{kind} resizing", resize=kind) for kind in ("bicubic", "lanczos", "area", "bilinear", "aliased")),
    _choice("no 8-bit step", prediction_bits="none", reference_bits="none"),
    _choice("both images rounded to 8 bits", prediction_bits="round", reference_bits="round"),
    _choice("both images truncated to 8 bits", prediction_bits="truncate", reference_bits="truncate"),
    _choice("colours fitted to the reference", colour_fit="quadratic"),
    _choice("the right half only", region="right half"),
    _choice("cropped to the object", region="object box"),
    _choice("luma only", colour="luma"),
    _choice("averaged over all images", average="images"),
    _choice("averaged within each folder first", average="folders"),
    *(_choice(f"PSNR of {own}", psnr_of=own) for own in ("images", "channels", "pooled error")),
    _choice("a range of 1", **_range((0, 1), 1)),
    _choice("the range taken from the data", psnr_range=None, ssim_range=None),
    *(_choice(f"a {window} window", ssim_window=window) for window in ("gaussian", "uniform")),
    *(_choice(f"a {border} border", ssim_border=border) for border in ("valid", "zero", "reflect")),
    _choice("sample covariance", ssim_sample_covariance=True),
    _choice("population covariance", ssim_sample_covariance=False),
    *(_choice(f"LPIPS with {backbone}", lpips=backbone) for backbone in ("vgg", "alex")),
    _choice("LPIPS fed [-1, 1]", lpips_input=(-1, 1)),
    _choice("LPIPS version 0.0", lpips_heads="v0.0"),
    *(_choice(f"KID times {factor}", kid_factor=factor) for factor in (100, 1000)),
)

SHAPE_CHANGES = (
    _mistake("the Manhattan norm for L1", norm="manhattan"),
    _mistake("the threshold applied to squared distances", threshold_of="squares"),
    _mistake("kaolin's recall", recall="kaolin"),
    _mistake("shells in place of solids", iou_of="shell"),
    *(_choice(f"normalise {own}", normalise=own) for own in ("each", "together", "reference", "none")),
    _choice("the unit sphere", unit="sphere"),
    *(_choice(f"a longest side of {side}", scale=side) for side in (1, 2, 10)),
    *(_choice(f"align {own}", align=own) for own in ("none", "axes", "icp")),
    *(_choice(f"points from the {own}", points=own) for own in ("surface", "vertices")),
    *(_choice(f"{count:,} points", count=count) for count in (2000, 10_000, 100_000)),
    _choice("squared distances", squared=True),
    _choice("plain distances", squared=False),
    _choice("the mean of the two directions", halved=True),
    _choice("the sum of the two directions", halved=False),
    *(_choice(f"printed times {factor}", chamfer_factor=factor, fscore_factor=factor) for factor in (1, 100, 1000)),
    *(_choice(f"a threshold of {threshold}", threshold=threshold) for threshold in (0.01, 0.02, 0.05, 0.1)),
    *(_choice(f"a grid of {side}³", iou_resolution=side) for side in (32, 128)),
)


def _all_changes(protocol: Protocol, metric: str) -> list[Change]:
    if not isinstance(protocol, ImageProtocol):
        return list(SHAPE_CHANGES)
    network, _ = FEATURES[protocol.features]
    layers = [_mistake(f"the network's {own} layer", features=f"{network}-{own}") for own in LAYERS[network]]
    return [*IMAGE_CHANGES, *layers, *[_choice("the object's pixels only", region="mask")] * (metric == "psnr")]


def variations(protocol: Protocol, metric: str) -> list[tuple[Change, Protocol]]:
    """Each change that can move this metric, with the protocol that it gives."""
    changed = ((own, replace(protocol, **own.fields)) for own in _all_changes(protocol, metric))
    return [(change, own) for change, own in changed if own.choices(metric) != protocol.choices(metric)]
