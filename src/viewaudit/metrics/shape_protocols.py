"""Every choice behind a shape metric's name, and the named protocols that fix them."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from viewaudit.errors import unknown_name
from viewaudit.metrics.records import Protocol

FRAME = "turn", "normalise", "unit", "align"
POINTS = *FRAME, "points", "count"
_DISTANCES = *POINTS, "scale", "norm"
_CHOICES = {
    "chamfer": (*_DISTANCES, "squared", "halved", "chamfer_factor"),
    "fscore": (*_DISTANCES, "threshold", "threshold_of", "threshold_strict", "recall", "fscore_factor"),
    "iou": (*FRAME, "iou_half_side", "iou_resolution", "iou_of"),
}
SHAPE_METRICS = tuple(_CHOICES)


def shape_family(metric: str) -> str:
    """`fscore-0.02` is the F-score at that threshold in place of the protocol's."""
    if metric not in _CHOICES and not re.fullmatch(r"fscore-\d*\.?\d+", metric):
        raise unknown_name("shape metric", metric, _CHOICES)
    return metric.split("-")[0]


@dataclass(frozen=True)
class ShapeProtocol(Protocol):
    metrics: tuple[str, ...] = SHAPE_METRICS

    turn: float = 0.0  # of the reference about z, in degrees
    # What is brought to unit size: each mesh alone, both by the reference's measure, only the reference, or nothing.
    normalise: Literal["each", "together", "reference", "none"] = "each"
    unit: Literal["box", "sphere"] = "box"  # a longest side of 1, or a radius of 1 about the box's centre
    # axes: the best of 24 quarter turns. search: of those at every 10° of azimuth. icp: rigid, from the given pose.
    # similarity: the search, and then ICP with scale. All but none look at the reference, and favour the prediction.
    align: Literal["none", "axes", "search", "icp", "similarity"] = "none"
    points: Literal["surface", "vertices", "depth maps"] = "surface"
    count: int = 2000  # of surface points
    scale: float = 1.0  # applied after normalising
    norm: Literal["euclidean", "manhattan"] = "euclidean"

    squared: bool = False
    halved: bool = True  # the mean of the two directions, not their sum
    chamfer_factor: float = 1.0

    threshold: float = 0.05
    threshold_of: Literal["distances", "squares"] = "distances"
    threshold_strict: bool = True
    recall: Literal["usual", "kaolin"] = "usual"
    fscore_factor: float = 1.0

    iou_half_side: float | None = None  # the grid's extent about the origin. None: it just holds both meshes
    iou_resolution: int = 64
    iou_of: Literal["solid", "shell"] = "solid"

    def __post_init__(self) -> None:
        super().__post_init__()
        for metric in self.metrics:
            shape_family(metric)
        self.require("finite", math.isfinite(self.turn), "turn")
        self.require("from 100 to 2,000,000", 100 <= self.count <= 2_000_000, "count")
        self.require("from 2 to 256", 2 <= self.iou_resolution <= 256, "iou_resolution")
        for key in ("scale", "chamfer_factor", "threshold", "fscore_factor", "iou_half_side"):
            self.require("positive", getattr(self, key) is None or 0 < getattr(self, key) < math.inf, key)

    def reports(self, metric: str) -> bool:
        return shape_family(metric) in map(shape_family, self.metrics)

    def choices(self, metric: str) -> dict[str, Any]:
        chosen = {key: getattr(self, key) for key in _CHOICES[shape_family(metric)]}
        return chosen | ({"threshold": float(metric.split("-")[1])} if "-" in metric else {})


DEFAULT_SHAPE_PROTOCOL = ShapeProtocol("viewaudit")
_NO_FSCORE = replace(DEFAULT_SHAPE_PROTOCOL, metrics=("chamfer", "iou"))
_SQUARED = replace(DEFAULT_SHAPE_PROTOCOL, normalise="none", count=10_000, squared=True, halved=False)

SHAPE_PROTOCOLS = {
    protocol.name: protocol
    for protocol in [
        DEFAULT_SHAPE_PROTOCOL,
        replace(_NO_FSCORE, name="zero123", library="no script was released, so this follows the paper's text"),
        replace(_NO_FSCORE, name="syncdreamer", normalise="reference", points="depth maps", iou_half_side=1),
        replace(_NO_FSCORE, name="eschernet", points="vertices", iou_half_side=1),
        replace(_SQUARED, name="pytorch3d", metrics=("chamfer",)),
        replace(
            _SQUARED,
            name="kaolin",
            metrics=("chamfer", "fscore"),
            threshold=0.01,
            threshold_strict=False,
            recall="kaolin",
        ),
        replace(
            _SQUARED,
            name="meshrcnn",
            metrics=("chamfer", "fscore", *(f"fscore-0.{tenths}" for tenths in range(2, 6))),
            normalise="together",
            scale=10,
            threshold=0.1,
            fscore_factor=100,
        ),
        ShapeProtocol(
            "one-2-3-45",
            ("fscore",),
            "no script was released, so the search and the number of points are our guess",
            align="similarity",
            count=10_000,
            fscore_factor=100,
        ),
    ]
}
