"""Scoring pairs of images under protocols. Pairs are read one at a time, and what protocols share is computed once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from viewaudit.errors import UserError, unknown_name
from viewaudit.metrics.pixels import mean_squared_error, psnr_from_error, ssim
from viewaudit.metrics.protocols import DEFAULT_PROTOCOL, ImageProtocol, drawn_background, prepare
from viewaudit.networks import MissingNetworkError

METRICS = ("psnr", "ssim", "lpips")
LPIPS_BATCH_PIXELS = 64 * 64 * 16  # small images are batched up to this

Pair = tuple[np.ndarray, np.ndarray]  # prediction and reference: [H, W, 3 or 4], as uint8 or in [0, 1]


@dataclass(frozen=True)
class Score:
    protocol: str
    metric: str
    value: float | None  # None where it could not be computed; the note says why
    n: int
    items: list[float] = field(default_factory=list)
    note: str = ""


class _LpipsQueue:
    """Distances in the order added. Pairs of one size wait until they fill a batch."""

    def __init__(self, network: Any, scaled: bool) -> None:
        self.network, self.scaled = network, scaled
        self.waiting: list[Pair] = []
        self.distances: list[float] = []

    def add(self, pair: Pair) -> int:
        if self.waiting:
            shape = self.waiting[0][0].shape
            if shape != pair[0].shape or len(self.waiting) * shape[0] * shape[1] >= LPIPS_BATCH_PIXELS:
                self.flush()
        self.waiting.append(pair)
        return len(self.distances) + len(self.waiting) - 1

    def flush(self) -> list[float]:
        if self.waiting:
            sides = np.stack(self.waiting, axis=1)
            self.distances += self.network(*(2 * sides - 1 if self.scaled else sides))
            self.waiting = []
        return self.distances


def _lpips_queues(protocols: Sequence[ImageProtocol]) -> tuple[dict[str, _LpipsQueue], dict[str, str]]:
    """By protocol name: a queue, or the reason why there is none."""
    from viewaudit.metrics.perceptual import load_lpips

    networks, missing = {}, {None: "This protocol has no LPIPS."}
    for backbone in {protocol.lpips for protocol in protocols if protocol.lpips}:
        try:
            networks[backbone] = load_lpips(backbone)
        except MissingNetworkError as error:
            missing[backbone] = str(error)  # type: ignore[index]
    shared = {
        (p.lpips, p.lpips_scaled): _LpipsQueue(networks[p.lpips], p.lpips_scaled)
        for p in protocols
        if p.lpips in networks
    }
    queues = {p.name: shared[p.lpips, p.lpips_scaled] for p in protocols if p.lpips in networks}
    return queues, {p.name: missing[p.lpips] for p in protocols if p.name not in queues}  # type: ignore[index]


def score_images(
    pairs: Iterable[Pair],
    protocols: Sequence[ImageProtocol] = (DEFAULT_PROTOCOL,),
    metrics: Sequence[str] = METRICS,
    background: str | None = None,
) -> list[Score]:
    """One score for each protocol and metric. `background` is for the protocols that leave it to the run."""
    if unknown := [metric for metric in metrics if metric not in METRICS]:
        raise unknown_name("metric", unknown[0], METRICS)
    queues, reasons = _lpips_queues(protocols) if "lpips" in metrics else ({}, {})
    if set(metrics) == {"lpips"} and not queues:
        raise UserError(next(iter(reasons.values())))

    columns: dict[tuple[str, str], list[Any]] = defaultdict(list)
    count, transparent = 0, False
    for prediction, reference in pairs:
        _check_pair(prediction, reference)
        count, background = count + 1, background or drawn_background(prediction, reference)
        transparent |= any(
            image.shape[-1] == 4 and image[..., 3].min() < image[..., 3].max() for image in (prediction, reference)
        )
        for protocol, metric, value in _score_pair(prediction, reference, protocols, metrics, queues, background):
            columns[protocol, metric].append(value)
    if not count:
        raise UserError("There are no images to score.")

    def summary(protocol: ImageProtocol, metric: str) -> Score:
        items, notes = columns[protocol.name, metric], []
        if metric == "lpips":
            if protocol.name in reasons:
                return Score(protocol.name, metric, None, 0, note=reasons[protocol.name])
            distances = queues[protocol.name].flush()
            items, notes = (
                [distances[place] for place in items],
                [f"{protocol.lpips} on {'[-1, 1]' if protocol.lpips_scaled else '[0, 1]'}"],
            )
        value = float(np.mean(items))
        if metric == "psnr":
            notes = [f"{items.count(0)} of {count} pairs are identical"] * (0 in items)
            items = [psnr_from_error(error) for error in items]
            value = psnr_from_error(value) if protocol.pooled_psnr else float(np.mean(items))
        notes += [f"over {protocol.background or background or 'white'}"] * transparent
        return Score(protocol.name, metric, value, count, items, "; ".join(notes))

    return [summary(protocol, metric) for protocol in protocols for metric in metrics]


def _check_pair(prediction: np.ndarray, reference: np.ndarray) -> None:
    for image in (prediction, reference):
        if image.ndim != 3 or image.shape[2] not in (3, 4) or image.shape[:2] != reference.shape[:2]:
            raise UserError(
                f"Images must be [H, W, 3 or 4] and of one size, not {prediction.shape} and {reference.shape}."
            )
        if image.dtype != np.uint8 and not (image.dtype.kind == "f" and np.isfinite(image).all()):
            raise UserError("Images must be uint8, or finite floats in [0, 1].")


def _score_pair(
    prediction: np.ndarray,
    reference: np.ndarray,
    protocols: Sequence[ImageProtocol],
    metrics: Sequence[str],
    queues: dict[str, _LpipsQueue],
    background: str | None,
) -> Iterable[tuple[str, str, float]]:
    """(protocol, metric, value). PSNR's value is still the error, and LPIPS's is a place in its queue."""
    versions: list[tuple[Pair, dict[Any, float]]] = []  # each distinct prepared pair, with what is known of it
    for protocol in protocols:
        compositing = protocol.background or background or "white", protocol.alpha
        pair = (
            prepare(prediction, protocol.prediction_bits, *compositing),
            prepare(reference, protocol.reference_bits, *compositing),
        )
        known = next((known for other, known in versions if all(map(np.array_equal, pair, other))), None)
        if known is None:
            versions.append((pair, known := {}))
        for metric in dict.fromkeys(metrics):
            if metric == "lpips" and protocol.name not in queues:
                continue
            rule: Any = {"psnr": None, "ssim": protocol.ssim, "lpips": queues.get(protocol.name)}[metric]
            if rule not in known:
                known[rule] = (
                    mean_squared_error(*pair)
                    if metric == "psnr"
                    else ssim(*pair, rule)
                    if metric == "ssim"
                    else rule.add(pair)
                )
            yield protocol.name, metric, known[rule]


def item_scores(pairs: Iterable[Pair]) -> dict[str, list[float]]:
    """Each pair's PSNR, SSIM and LPIPS under the default protocol. A missing network is an error."""
    scores = score_images(pairs)
    if missing := [score.note for score in scores if score.value is None]:
        raise UserError(missing[0])
    return {score.metric: score.items for score in scores}
