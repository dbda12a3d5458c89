"""Two shapes under protocols: placed, sampled and compared. What protocols share is done once."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from viewaudit.geometry.meshes import Mesh
from viewaudit.metrics import alignment
from viewaudit.metrics.shape_protocols import DEFAULT_SHAPE_PROTOCOL, FRAME, POINTS, ShapeProtocol, shape_family
from viewaudit.metrics.shapes import Distances, chamfer_of, fscore_of, nearest_distances, visible_points, volume_iou

T = TypeVar("T")
ICP_STARTS = REFITS = 3
BATCHES = 20


def _normalised(shape: Mesh, by: Mesh, unit: str) -> Mesh:
    if unit == "box":
        return shape.in_unit_cube_of(by)
    centre = by.bounds.mean(axis=0)
    return shape.moved(-centre).scaled(1 / np.linalg.norm(by.vertices - centre, axis=1).max())


def placed(prediction: Mesh, reference: Mesh, protocol: ShapeProtocol) -> tuple[Mesh, Mesh]:
    given = reference.turned("z", np.radians(protocol.turn)) if protocol.turn else reference
    reference = given if protocol.normalise == "none" else _normalised(given, given, protocol.unit)

    def posed(rotation: np.ndarray | None = None) -> Mesh:
        centre = prediction.bounds.mean(axis=0)
        own = prediction if rotation is None else prediction.moved(-centre).rotated(rotation).moved(centre)
        if protocol.align == "similarity":  # ICP cannot find a size or a place that is far off
            size = np.ptp(reference.bounds, axis=0).max()
            return own.in_unit_cube().scaled(size).moved(reference.bounds.mean(axis=0))
        by = {"each": own, "together": given}.get(protocol.normalise)
        return _normalised(own, by, protocol.unit) if by else own

    if protocol.align == "none":
        return posed(), reference
    if protocol.align == "icp":
        fitted = alignment.icp(posed(), reference, scaled=False)[1]
        for _ in range(REFITS * (protocol.normalise == "each")):  # a turned shape has another box
            fitted = alignment.icp(_normalised(fitted, fitted, protocol.unit), reference, scaled=False)[1]
        return fitted, reference
    frames = np.eye(3)[None] if protocol.align == "axes" else alignment.spins()
    rotations = alignment.ranked_rotations(prediction, reference, frames)
    if protocol.align != "similarity":
        return posed(rotations[0]), reference
    fits = [alignment.icp(posed(rotation), reference, scaled=True) for rotation in rotations[:ICP_STARTS]]
    return min(fits, key=lambda fit: fit[0])[1], reference


def _points(shape: Mesh, protocol: ShapeProtocol, rng: np.random.Generator) -> np.ndarray:
    if protocol.points == "surface":
        return shape.surface_points(protocol.count, rng)
    return shape.vertices if protocol.points == "vertices" or shape.is_cloud else visible_points(shape)


def _from_distances(distances: Distances, protocol: ShapeProtocol, metric: str) -> float:
    if not all(map(len, distances)):
        return float("nan")
    scaled = protocol.scale * distances[0], protocol.scale * distances[1]
    if metric == "chamfer":
        return protocol.chamfer_factor * chamfer_of(scaled, protocol.squared, protocol.halved)
    threshold = protocol.choices(metric)["threshold"] ** (0.5 if protocol.threshold_of == "squares" else 1)
    return protocol.fscore_factor * fscore_of(scaled, threshold, protocol.threshold_strict, protocol.recall == "kaolin")


class ShapePair:
    """Values are NaN if no camera sees a shape, or if neither encloses a cell."""

    def __init__(self, prediction: Mesh, reference: Mesh, seed: int = 0) -> None:
        self.prediction, self.reference, self.seed = prediction, reference, seed
        self._known: dict[Any, Any] = {}

    def _once(self, what: str, protocol: ShapeProtocol, keys: Sequence[str], compute: Callable[[], T]) -> T:
        if (key := (what, *(getattr(protocol, own) for own in keys))) not in self._known:
            self._known[key] = compute()
        return self._known[key]

    def _placed(self, protocol: ShapeProtocol) -> tuple[Mesh, Mesh]:
        return self._once("placed", protocol, FRAME, lambda: placed(self.prediction, self.reference, protocol))

    def _sampled(self, protocol: ShapeProtocol) -> list[np.ndarray]:
        rng = np.random.default_rng(self.seed)
        return self._once(
            "points", protocol, POINTS, lambda: [_points(s, protocol, rng) for s in self._placed(protocol)]
        )

    def _resampled(self, protocol: ShapeProtocol) -> np.ndarray:
        """Other points of the reference: what a perfect prediction would give."""
        reference, (predicted, _) = self._placed(protocol)[1], self._sampled(protocol)
        if protocol.points == "depth maps" and not reference.is_cloud:
            return visible_points(reference, first_azimuth=11.25)
        return reference.surface_points(max(len(predicted), 1), np.random.default_rng([self.seed, 1]))

    def _distances(self, protocol: ShapeProtocol, floor: bool = False) -> Distances:
        def compute() -> Distances:
            predicted, true = self._sampled(protocol)
            return nearest_distances(
                self._resampled(protocol) if floor else predicted, true, protocol.norm != "euclidean"
            )

        return self._once("floor" if floor else "distances", protocol, (*POINTS, "norm"), compute)

    def value(self, protocol: ShapeProtocol, metric: str) -> float:
        if shape_family(metric) != "iou":
            return _from_distances(self._distances(protocol), protocol, metric)
        (first, second), shell = self._placed(protocol), protocol.iou_of == "shell"
        iou = partial(volume_iou, first, second, protocol.iou_resolution, protocol.iou_half_side, shell)
        return self._once("iou", protocol, [*protocol.choices(metric)], iou)

    def floor(self, protocol: ShapeProtocol, metric: str) -> float | None:
        """IoU samples nothing, and so has none."""
        return None if metric == "iou" else _from_distances(self._distances(protocol, floor=True), protocol, metric)

    def batch_values(self, protocol: ShapeProtocol, metric: str) -> np.ndarray | None:
        """[BATCHES]: the value from each share of the points, if those were drawn at random."""
        if metric == "iou" or protocol.points != "surface" or min(map(len, self._sampled(protocol))) < BATCHES:
            return None
        batches = zip(*(np.array_split(own, BATCHES) for own in self._distances(protocol)), strict=True)
        return np.array([_from_distances((there, back), protocol, metric) for there, back in batches])


def score_meshes(
    prediction: Mesh, reference: Mesh, protocol: ShapeProtocol = DEFAULT_SHAPE_PROTOCOL
) -> dict[str, float]:
    """`chamfer` and `iou`, where the protocol has them."""
    pair = ShapePair(prediction, reference)
    return {metric: pair.value(protocol, metric) for metric in ("chamfer", "iou") if metric in protocol.metrics}
