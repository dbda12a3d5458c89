"""Scoring pairs of images under protocols. Pairs are read a batch at a time, and what protocols share is done once."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from viewaudit.errors import UserError, unknown_name
from viewaudit.metrics.pixels import mean_squared_error, psnr_from_error, ssim
from viewaudit.metrics.protocols import DEFAULT_PROTOCOL, ImageProtocol, drawn_background, prepare
from viewaudit.networks import MissingNetworkError

METRICS = ("psnr", "ssim", "lpips")
BATCH_PIXELS = 16 * 64 * 64  # small images are batched up to this, for LPIPS's sake

Pair = tuple[np.ndarray, np.ndarray]  # prediction and reference: [H, W, 3 or 4], as uint8 or in [0, 1]


@dataclass(frozen=True)
class Score:
    protocol: str
    metric: str
    value: float | None  # None where it could not be computed; the note says why
    n: int
    items: list[float] = field(default_factory=list)
    note: str = ""


def score_images(
    pairs: Iterable[Pair],
    protocols: Sequence[ImageProtocol] = (DEFAULT_PROTOCOL,),
    metrics: Sequence[str] = METRICS,
    background: str | None = None,
) -> list[Score]:
    """One score for each protocol and metric. `background` is for the protocols that leave it to the run."""
    if unknown := [metric for metric in metrics if metric not in METRICS]:
        raise unknown_name("metric", unknown[0], METRICS)
    metrics = list(dict.fromkeys(metrics))
    networks, reasons = _lpips_networks(protocols) if "lpips" in metrics else ({}, {})
    if metrics == ["lpips"] and not networks:
        raise UserError(reasons[protocols[0].lpips])

    columns: dict[tuple[ImageProtocol, str], list[float]] = defaultdict(list)
    transparent = False
    for batch in _batches(pairs):
        for pair in batch:
            background = background or drawn_background(*pair)
            transparent |= any(image.shape[-1] == 4 and np.ptp(image[..., 3]) > 0 for image in pair)
        known: dict[Any, list[float]] = {}
        for protocol in protocols:
            sides = _prepared(batch, protocol, protocol.background or background or "white")
            content = hashlib.sha256(sides.data).digest()
            choices = {"psnr": None, "ssim": protocol.ssim, "lpips": (protocol.lpips, protocol.lpips_scaled)}
            for metric in metrics:
                if metric != "lpips" or protocol.lpips in networks:
                    if (key := (content, choices[metric])) not in known:
                        known[key] = _measure(metric, sides, protocol, networks)
                    columns[protocol, metric] += known[key]
    if not columns:
        raise UserError("There are no images to score.")

    def score(protocol: ImageProtocol, metric: str) -> Score:
        if (protocol, metric) not in columns:
            return Score(protocol.name, metric, None, 0, note=reasons[protocol.lpips])
        notes = [f"over {protocol.background or background or 'white'}"] if transparent else []
        return _summary(protocol, metric, columns[protocol, metric], notes)

    return [score(protocol, metric) for protocol in protocols for metric in metrics]


def item_scores(pairs: Iterable[Pair]) -> dict[str, list[float]]:
    """Each pair's PSNR, SSIM and LPIPS under the default protocol. A missing network is an error."""
    scores = score_images(pairs)
    if missing := [score.note for score in scores if score.value is None]:
        raise UserError(missing[0])
    return {score.metric: score.items for score in scores}


def _lpips_networks(protocols: Sequence[ImageProtocol]) -> tuple[dict[str | None, Any], dict[str | None, str]]:
    """By backbone: the network, or the reason why there is none."""
    from viewaudit.metrics.perceptual import load_lpips

    networks: dict[str | None, Any] = {}
    reasons: dict[str | None, str] = {None: "This protocol has no LPIPS."}
    for backbone in {protocol.lpips for protocol in protocols if protocol.lpips}:
        try:
            networks[backbone] = load_lpips(backbone)
        except MissingNetworkError as error:
            reasons[backbone] = str(error)
    return networks, reasons


def _batches(pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
    """Runs of checked pairs of one size."""
    batch: list[Pair] = []
    for prediction, reference in pairs:
        size = reference.shape[:2]
        for image in (prediction, reference):
            if image.shape not in ((*size, 3), (*size, 4)):
                raise UserError(
                    f"A pair must be [H, W, 3 or 4] of one size, not {prediction.shape} and {reference.shape}."
                )
            if image.dtype != np.uint8 and not (image.dtype.kind == "f" and np.isfinite(image).all()):
                raise UserError("Images must be uint8, or finite floats in [0, 1].")
        if batch and (batch[0][1].shape[:2] != size or len(batch) * size[0] * size[1] >= BATCH_PIXELS):
            yield batch
            batch = []
        batch.append((prediction, reference))
    if batch:
        yield batch


def _prepared(batch: list[Pair], protocol: ImageProtocol, background: str) -> np.ndarray:
    """[2, B, H, W, 3]: the predictions, then the references."""
    sides = zip(zip(*batch, strict=True), (protocol.prediction_bits, protocol.reference_bits), strict=True)
    return np.array([[prepare(image, bits, background, protocol.alpha) for image in side] for side, bits in sides])


def _measure(metric: str, sides: np.ndarray, protocol: ImageProtocol, networks: dict[str | None, Any]) -> list[float]:
    """One value for each pair. PSNR's is still the squared error, since a protocol may pool it."""
    if metric == "lpips":
        return networks[protocol.lpips](*(2 * sides - 1 if protocol.lpips_scaled else sides))
    pairs = zip(*sides, strict=True)
    return [mean_squared_error(a, b) if metric == "psnr" else ssim(a, b, protocol.ssim) for a, b in pairs]


def _summary(protocol: ImageProtocol, metric: str, measured: list[float], notes: list[str]) -> Score:
    items = [psnr_from_error(error) for error in measured] if metric == "psnr" else measured
    pooled = metric == "psnr" and protocol.pooled_psnr
    value = psnr_from_error(float(np.mean(measured))) if pooled else float(np.mean(items))
    if metric == "psnr" and 0 in measured:
        notes = [f"{measured.count(0)} of {len(measured)} pairs are identical", *notes]
    if metric == "lpips":
        notes = [f"{protocol.lpips} on {'[-1, 1]' if protocol.lpips_scaled else '[0, 1]'}", *notes]
    return Score(protocol.name, metric, value, len(items), items, "; ".join(notes))
