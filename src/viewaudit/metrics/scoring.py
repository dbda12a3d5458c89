"""Scoring images under protocols: from measurements of each sample to values, intervals and floors."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from viewaudit.errors import UserError
from viewaudit.metrics import bootstrap
from viewaudit.metrics.feature_kinds import DISTANCES, FEATURES, distance_name
from viewaudit.metrics.image_choices import PAIR_METRICS, ImageProtocol, family
from viewaudit.metrics.measuring import ErrorRule, FeatureRule, LpipsRule, Measure, Measurements, Rule, measure
from viewaudit.metrics.pixels import SsimRule, psnr_from_error
from viewaudit.metrics.preparation import background_colour
from viewaudit.metrics.protocols import DEFAULT_PROTOCOL
from viewaudit.metrics.records import spoken
from viewaudit.metrics.samples import Sample, array_samples
from viewaudit.metrics.scores import Score, input_hashes, require_values, wanted_cells
from viewaudit.metrics.set_scores import distance_fields

Cell = tuple[ImageProtocol, str]


def _features(protocol: ImageProtocol, metric: str) -> str:
    return DISTANCES[metric].features or protocol.features


def measure_for(protocol: ImageProtocol, metric: str) -> Measure | str:
    """What must be measured, or why nothing can be."""
    rule: Rule
    if family(metric) not in protocol.metrics or (metric == "lpips" and protocol.lpips is None):
        return f"This protocol has no {family(metric).upper()}."
    if protocol.region == "mask" and metric != "psnr":
        return (
            "Only PSNR can be taken over a mask. The others need a rectangle: set the region to zeroed or object box."
        )
    if metric == "psnr":
        rule = ErrorRule(protocol.psnr_wraps)
    elif metric == "ssim":
        window, border, sample = protocol.ssim_window, protocol.ssim_border, protocol.ssim_sample_covariance
        rule = SsimRule(window, border, sample, protocol.ssim_range, protocol.values)
    elif metric == "lpips":
        rule = LpipsRule(str(protocol.lpips), protocol.lpips_input, protocol.lpips_heads)
    else:
        network, layer = FEATURES[_features(protocol, metric)]
        rule = FeatureRule(network, protocol.feature_resize, protocol.feature_input, layer)
    return Measure(protocol.preparation, rule)


class _Mean(NamedTuple):
    """A score that is `finish` of a weighted mean of `terms`."""

    items: np.ndarray
    terms: np.ndarray
    weights: np.ndarray
    finish: Callable[[Any], Any] = np.asarray

    @property
    def value(self) -> float:
        return float(self.finish(np.average(self.terms, weights=self.weights)))


def _psnr(protocol: ImageProtocol, measured: np.ndarray, weights: np.ndarray) -> _Mean:
    errors, lowest, highest = measured[:, :3], measured[:, 3:4], measured[:, 4:]
    pooled = protocol.psnr_of == "pooled error"
    if protocol.psnr_range:
        errors = errors * ((protocol.values[1] - protocol.values[0]) / protocol.psnr_range) ** 2
    else:
        spread = highest.max() if pooled else highest - lowest  # torchmetrics' running minimum started at 0
        errors = errors / np.where(spread > 0, spread, 1) ** 2
    items = (
        psnr_from_error(errors).mean(axis=1) if protocol.psnr_of == "channels" else psnr_from_error(errors.mean(axis=1))
    )
    return _Mean(items, errors.mean(axis=1), weights, psnr_from_error) if pooled else _Mean(items, items, weights)


def _identical_note(items: np.ndarray, measured: np.ndarray) -> str:
    """One infinity swallows a mean, so the others' mean is given too."""
    infinite, identical = np.isinf(items), int((measured[:, :3] == 0).all(axis=1).sum())
    notes = [f"{identical} of {len(items)} pairs are identical"] * bool(identical)
    notes += [f"{infinite.sum() - identical} pairs have an identical channel"] * bool(infinite.sum() > identical)
    others = f", and the others average {items[~infinite].mean():.4f}" if 0 < infinite.sum() < len(items) else ""
    return ", ".join(notes) + others


class _Subset:
    """The samples that are left once so many at the start of each folder are skipped."""

    def __init__(self, found: Measurements, skip: int) -> None:
        seen: dict[int, int] = defaultdict(int)
        self.indices = []
        for index, folder in enumerate(bootstrap.folder_codes(found.names).tolist()):
            seen[folder] += 1
            self.indices += [index] * (seen[folder] > skip)
        self.names = [found.names[index] for index in self.indices]
        self.means: list[tuple[int, int, _Mean]] = []  # by method and cell, for one bootstrap of them all

    def weights(self, average: str) -> np.ndarray:
        if average == "images":
            return np.ones(len(self.names))
        folders = bootstrap.folder_codes(self.names)
        return 1 / np.bincount(folders)[folders]

    def add_intervals(self, scores: list[list[Score]]) -> None:
        finite = [entry for entry in self.means if np.isfinite(entry[2].terms).all()]
        if not finite:
            return
        codes, resampled = bootstrap.unit_codes(self.names, "images")
        terms, weights = (np.stack([getattr(mean, key) for *_, mean in finite], axis=1) for key in ("terms", "weights"))
        for (method, cell, mean), draws in zip(finite, bootstrap.resampled_means(terms, weights, codes).T, strict=True):
            interval = bootstrap.interval_fields(mean.value, mean.finish(draws), int(codes.max()) + 1, resampled)
            scores[method][cell] = replace(scores[method][cell], **interval)


def _pair_fields(cell: Cell, measured: np.ndarray, method: int, subset: _Subset, floors: bool) -> tuple[_Mean, Any]:
    (protocol, metric), weights = cell, subset.weights(cell[0].average)

    def mean_of(own: np.ndarray) -> _Mean:
        return _psnr(protocol, own, weights) if metric == "psnr" else _Mean(own[:, 0], own[:, 0], weights)

    mean = mean_of(measured[:, method])
    fields = {"value": mean.value, "items": dict(zip(subset.names, mean.items.tolist(), strict=True))}
    if metric == "psnr":
        fields["note"] = _identical_note(mean.items, measured[:, method])
    elif metric == "lpips":
        fields["note"] = f"{protocol.lpips} on {spoken(protocol.lpips_input)}"
    return mean, fields | ({"floor": mean_of(measured[:, -1]).value, "floor_of": "a blank image"} if floors else {})


def score_cells(
    samples: Iterable[Sample], cells: Sequence[Cell], background: str | None = None, brief: bool = False
) -> list[list[Score]]:
    """For each method, a score for each cell. `background` is for the protocols that leave it to the run.

    `brief` leaves out floors and intervals, which cost as much again.
    """
    background_colour(background or "white")
    wanted = [measure_for(*cell) for cell in cells]
    found = measure(samples, [own for own in wanted if isinstance(own, Measure)], background, not brief)
    hashes = input_hashes(found.names, found.digests)
    subsets = {skip: _Subset(found, skip) for skip in {protocol.skip for protocol, _ in cells}}
    scores: list[list[Score]] = [[] for _ in hashes]
    for index, ((protocol, metric), own) in enumerate(zip(cells, wanted, strict=True)):
        subset, colour = subsets[protocol.skip], protocol.background or found.drawn_on
        name = distance_name(family(metric), _features(protocol, metric)) if metric in DISTANCES else metric
        choices = protocol.choices(metric) | {"background": colour if found.transparent else None}
        reason = own if isinstance(own, str) else found.reasons.get(own)
        reason = reason or ("" if subset.names else f"No folder has more than {protocol.skip} images.")
        for method, inputs in enumerate(hashes):
            fields: dict[str, Any] = {"note": reason}
            if not reason and isinstance(own, Measure):
                measured = found.values[own][subset.indices]
                if metric in DISTANCES:
                    sets = measured[:, method], measured[:, -1]
                    fields = distance_fields(protocol, family(metric), *sets, subset.names, brief)
                else:
                    mean, fields = _pair_fields((protocol, metric), measured, method, subset, not brief)
                    subset.means.append((method, index, mean))
            if "value" in fields:
                notes = fields.get("note"), f"over {colour}" * (found.transparent and protocol.alpha != "drop")
                fields |= {"n": len(subset.names), "note": "; ".join(filter(None, notes))}
            scores[method].append(Score(protocol.name, name, choices=choices, inputs=inputs, **fields))
    for subset in () if brief else subsets.values():
        subset.add_intervals(scores)
    return scores


def score_images(
    pairs: Iterable[Sequence[ArrayLike]],
    protocols: Sequence[ImageProtocol] = (DEFAULT_PROTOCOL,),
    metrics: Sequence[str] = PAIR_METRICS,
    background: str | None = None,
    brief: bool = False,
) -> list[Score]:
    """Pairs of arrays, each a prediction and its reference."""
    (scores,) = score_cells(array_samples(pairs), wanted_cells(protocols, metrics, family), background, brief)
    require_values(scores, alone=len(set(metrics)) == 1)
    return scores


def item_scores(pairs: Iterable[Sequence[ArrayLike]]) -> dict[str, list[float]]:
    """Each pair's PSNR, SSIM and LPIPS under the default protocol. A missing network is an error."""
    scores = score_images(pairs, brief=True)
    if missing := [score.note for score in scores if score.value is None]:
        raise UserError(missing[0])
    return {score.metric: list(score.items.values()) for score in scores}
