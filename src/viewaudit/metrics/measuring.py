"""One pass over the samples that takes every measurement asked for. What protocols share is done once."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np

from viewaudit.data.images import to_uint8
from viewaudit.errors import UnavailableError, UserError
from viewaudit.metrics.pixels import Span, SsimRule, channel_errors, ssims
from viewaudit.metrics.preparation import Kind, Preparation, Prepared, drawn_background, prepare
from viewaudit.metrics.samples import Sample
from viewaudit.threads import ordered_map

BATCH_PIXELS = 16 * 64 * 64  # small images are batched up to this, for the networks' sake
ERROR_WIDTH = 5


class ErrorRule(NamedTuple):
    """Gives each channel's mean squared error, and the reference's lowest and highest value."""

    wraps: bool


class LpipsRule(NamedTuple):
    backbone: str
    fed: Span
    heads: str


class FeatureRule(NamedTuple):
    network: str
    resize: str
    scaling: str
    layer: str


Rule = ErrorRule | SsimRule | LpipsRule | FeatureRule


class Measure(NamedTuple):
    preparation: Preparation
    rule: Rule


@dataclass
class Measurements:
    names: list[str] = field(default_factory=list)
    digests: list[tuple[str, ...]] = field(default_factory=list)
    # [N, methods, K]. After the methods comes the blank image if it was asked for, or for features the reference.
    values: dict[Measure, np.ndarray] = field(default_factory=dict)
    reasons: dict[Measure, str] = field(default_factory=dict)  # why the others have no values
    transparent: bool = False
    drawn_on: str | None = None  # the background of the protocols that leave it to the run


def _errors(prepared: Prepared, rule: ErrorRule) -> list[list[float]]:
    reference = prepared.reference
    white = 255 if reference.dtype == np.uint8 else 1
    extremes = [reference.min() / white, reference.max() / white]
    if rule.wraps:
        errors = [
            ((to_uint8(own) - to_uint8(reference)) ** 2).mean(axis=(0, 1)) / 255**2 for own in prepared.predictions
        ]
    else:
        errors = [channel_errors(own, reference) for own in prepared.predictions]
    return [[*(own / prepared.counted).tolist(), *extremes] for own in errors]


def _shared_work(rule: Any) -> tuple[Any, ...]:
    """Rules with the same key are computed by one call."""
    if isinstance(rule, SsimRule):
        return SsimRule, rule.window
    return (FeatureRule, *rule[:3]) if isinstance(rule, FeatureRule) else (type(rule), *rule)


def _pixel_values(prepared: Prepared, rules: list[Any]) -> Any:
    """[rules, methods, K]."""
    if isinstance(rules[0], ErrorRule):
        return [_errors(prepared, rules[0])]
    return np.array([ssims(own, prepared.reference, rules) for own in prepared.predictions]).T[..., None]


def _network_values(batch: list[Prepared], rules: list[Any], methods: int) -> list[np.ndarray]:
    """For each rule: [B, methods and one more, K]. Only networks need torch, which is slow to import."""
    if isinstance(rules[0], LpipsRule):
        from viewaudit.metrics.perceptual import load_lpips

        backbone, fed, heads = rules[0]
        *predictions, references = map(
            np.stack, zip(*((*own.predictions, own.reference) for own in batch), strict=True)
        )
        return [load_lpips(backbone)(predictions, references, fed, heads)[..., None]]
    from viewaudit.metrics.features import image_features

    network, resize, scaling, _ = rules[0]
    images = [image for own in batch for image in (*own.predictions[:methods], own.reference)]
    found = image_features(images, network, [rule.layer for rule in rules], resize, scaling)
    return [found[rule.layer].reshape(len(batch), methods + 1, -1) for rule in rules]


class _Call(NamedTuple):
    rules: list[Any]
    measures: list[int]  # the indices of those that it serves
    sources: list[int]  # for each of them, the index of its rule


class _Planner:
    """Groups measures by what is really done to each kind of sample."""

    def __init__(self, measures: Sequence[Measure]) -> None:
        self.measures = measures
        self._plans: dict[tuple[Kind, str | None], dict[Preparation, list[_Call]]] = {}

    def plan(self, sample: Sample, drawn_on: str | None) -> dict[Preparation, list[_Call]]:
        if (key := (Kind.of(sample), drawn_on)) not in self._plans:
            grouped: dict[Preparation, dict[Any, _Call]] = defaultdict(dict)
            for index, (preparation, rule) in enumerate(self.measures):
                call = grouped[preparation.simplified(*key)].setdefault(_shared_work(rule), _Call([], [], []))
                call.rules.extend([rule] * (rule not in call.rules))
                call.measures.append(index)
                call.sources.append(call.rules.index(rule))
            self._plans[key] = {preparation: list(calls.values()) for preparation, calls in grouped.items()}
        return self._plans[key]


class _Pass:
    def __init__(self, measures: Iterable[Measure], drawn_on: str | None, with_blank: bool) -> None:
        self.found, self.with_blank, distinct = (
            Measurements(drawn_on=drawn_on),
            with_blank,
            list(dict.fromkeys(measures)),
        )
        self.guesses = drawn_on is None and any(own.preparation.background is None for own in distinct)
        self.on_pixels = _Planner([own for own in distinct if isinstance(own.rule, ErrorRule | SsimRule)])
        self.on_networks = _Planner([own for own in distinct if isinstance(own.rule, LpipsRule | FeatureRule)])
        self.network_rows: dict[Measure, list[np.ndarray]] = defaultdict(list)

    def noted(self, sample: Sample) -> Sample:
        """Samples pass here in order, so the first transparent one settles the background before any needs it."""
        found = self.found
        found.names.append(sample.name)
        found.digests.append(sample.digests)
        if not found.transparent and Kind.of(sample).transparent:
            found.transparent = True
            if self.guesses:
                pairs = ((own, sample.reference) for own in sample.predictions)
                colours = {drawn_background(*pair) for pair in pairs if pair[0].shape[2] != pair[1].shape[2]}
                if len(colours) > 1:
                    raise UserError(
                        f"The methods drew {sample.name} on different backgrounds ({', '.join(sorted(colours))}). "
                        "Rows under different protocols are never compared: choose one with --background."
                    )
                (found.drawn_on,) = colours or {"white"}
        return sample

    def _attempt(self, planner: _Planner, calls: list[_Call], work: Callable[..., Any], *arguments: Any) -> Any:
        """None if it cannot be done, and then the calls' measures keep the reason."""
        try:
            return work(*arguments)
        except UnavailableError as error:
            for index in (index for call in calls for index in call.measures):
                self.found.reasons.setdefault(planner.measures[index], str(error))
            return None

    def pixel_row(self, sample: Sample) -> tuple[Sample, np.ndarray]:
        """[measures, methods, ERROR_WIDTH]."""
        planner, flat = self.on_pixels, dict[Any, np.ndarray]()
        row = np.zeros((len(planner.measures), len(sample.predictions) + self.with_blank, ERROR_WIDTH))
        for preparation, calls in planner.plan(sample, self.found.drawn_on).items():
            prepared = self._attempt(planner, calls, prepare, sample, preparation, self.with_blank, flat)
            for call in calls if prepared else ():
                if (values := self._attempt(planner, [call], _pixel_values, prepared, call.rules)) is not None:
                    row[call.measures] = np.asarray(values)[call.sources]
        return sample, row

    def run_networks(self, batch: list[Sample]) -> None:
        planner, methods, known = self.on_networks, len(batch[0].predictions), {}
        for preparation, planned in planner.plan(batch[0], self.found.drawn_on).items():
            calls = [own for own in planned if any(planner.measures[i] not in self.found.reasons for i in own.measures)]
            if not calls:
                continue
            prepared = [self._attempt(planner, calls, prepare, own, preparation, self.with_blank, {}) for own in batch]
            if not all(prepared):
                continue
            # A crop to the object gives each image its own size.
            for _, group in groupby(prepared, _layout):
                run = list(group)
                # Different choices often give the same pixels, and a network costs far more than a hash.
                content = _content(run)
                for call in calls:
                    if (key := (content, *call.rules)) not in known:
                        values = self._attempt(planner, [call], _network_values, run, call.rules, methods)
                        if values is None:
                            continue
                        known[key] = values
                    for index, source in zip(call.measures, call.sources, strict=True):
                        self.network_rows[planner.measures[index]].append(known[key][source])


def _layout(prepared: Prepared) -> list[Any]:
    return [(image.shape, image.dtype) for image in (*prepared.predictions, prepared.reference)]


def _content(batch: list[Prepared]) -> bytes:
    digest = hashlib.sha256(repr(_layout(batch[0])).encode())
    for image in (image for own in batch for image in (*own.predictions, own.reference)):
        digest.update(image.data)
    return digest.digest()


def _batches(samples: Iterable[Sample]) -> Iterator[list[Sample]]:
    for (shape, _), run in groupby(samples, lambda own: (own.predictions[0].shape, Kind.of(own))):
        while batch := list(islice(run, max(1, BATCH_PIXELS // (shape[0] * shape[1])))):
            yield batch


def measure(
    samples: Iterable[Sample], measures: Iterable[Measure], background: str | None = None, with_blank: bool = False
) -> Measurements:
    """Pixels are measured on all cores, and networks run in this thread. Only a few samples are in memory at a time."""
    state, pixel_rows = _Pass(measures, background, with_blank), []

    def measured() -> Iterator[Sample]:
        for sample, row in ordered_map(state.pixel_row, map(state.noted, samples)):
            pixel_rows.append(row)
            yield sample

    for batch in _batches(measured()):
        state.run_networks(batch)
        if len(state.found.reasons) == len(state.on_pixels.measures) + len(state.on_networks.measures):
            break  # nothing is left to measure
    if not pixel_rows:
        raise UserError("There are no images to score.")
    values = dict(zip(state.on_pixels.measures, np.stack(pixel_rows, axis=1), strict=True))
    values |= {own: np.concatenate(rows) for own, rows in state.network_rows.items()}
    state.found.values = {own: rows for own, rows in values.items() if own not in state.found.reasons}
    return state.found
