"""Which protocols would give a published value, and which single choices make the gap between two protocols."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from viewaudit.errors import UserError, require_positive
from viewaudit.metrics.records import Protocol, spoken
from viewaudit.metrics.scores import Score, require_values
from viewaudit.metrics.variations import variations
from viewaudit.typed_values import number_of

Scorer = Callable[[list[Any]], list[Score]]  # one metric of one set of predictions, under each of these protocols

LIBRARY_ERROR = 1e-5  # relative: libraries compute in float32
NOISE_MARGIN = 6  # standard errors: the published value drew other random points than we do
NOT_PROOF = "A match is not proof: other data, or choices that were not tried, can give the same number."


class Candidate(NamedTuple):
    protocol: str
    kind: str  # protocol, mistake or choice
    change: str  # empty for the protocol as it is
    score: Score
    matches: bool
    needless: bool  # the protocol matches without this change

    @property
    def label(self) -> str:
        return f"{self.protocol} with {self.change}" if self.change else self.protocol


@dataclass(frozen=True)
class Explanation:
    metric: str
    value: float
    tolerance: float
    tried: list[Candidate]
    untried: dict[str, list[str]]  # the protocols and changes that could not be computed, by reason

    @property
    def matches(self) -> list[Candidate]:
        return [own for own in self.tried if own.matches]

    def nearest(self, count: int = 3) -> list[Candidate]:
        """With distinct values, and the simplest candidate for each."""
        distinct = {own.score.value: own for own in sorted(self.tried, key=lambda own: bool(own.change))[::-1]}
        return sorted(distinct.values(), key=lambda own: abs(own.score.value - self.value))[:count]  # type: ignore[operator]

    def summary(self) -> str:
        target = f"{self.metric} = {self.value:g} ± {self.tolerance:g}"
        plain = sum(not own.change for own in self.matches)
        changed = sum(bool(own.change) and not own.needless for own in self.matches)
        protocols = sum(not own.change for own in self.tried)
        changes = len(self.tried) - protocols
        if self.matches:
            lines = [f"Protocols that give {target}: {plain} of {protocols}."]
            lines.append(f"Single changes that make another protocol give it: {changed} of {changes}.")
            if noise := max(own.score.noise for own in self.matches):
                lines.append(
                    f"Points are drawn at random, so a match may be up to {NOISE_MARGIN * noise:.2g} further off."
                )
            lines.append(NOT_PROOF)
        else:
            lines = [f"Nothing explains {target}: no protocol of {protocols}, and no single change of {changes}."]
            lines.append(
                "The images, the split or the model may differ, or the protocol may be one that was not tried."
            )
        return "\n".join(
            lines + [f"Not tried: {', '.join(dict.fromkeys(own))}. {why}" for why, own in self.untried.items()]
        )


def printed_value(printed: str | float) -> tuple[float, float]:
    """The value, and half a unit of its last digit. Only text keeps a trailing zero."""
    number = number_of("The value", str(printed))
    return float(number), 0.5 * 10.0 ** int(number.as_tuple().exponent)


def explain(
    scorer: Scorer, protocols: Sequence[Protocol], metric: str, printed: str | float, tolerance: float | None = None
) -> Explanation:
    value, rounding = printed_value(printed)
    require_positive(tolerance=(tolerance := rounding if tolerance is None else tolerance))
    variants = [(own.name, "protocol", "", own) for own in protocols]
    for protocol in protocols:
        variants += [(protocol.name, change.kind, change.label, own) for change, own in variations(protocol, metric)]
    scores = scorer([own for *_, own in variants])
    require_values(scores[: len(protocols)], alone=True)
    tried, matching, untried = [], set(), dict[str, list[str]]()
    for (name, kind, change, _), score in zip(variants, scores, strict=True):
        if score.value is None:
            untried.setdefault(score.note, []).append(change or name)
            continue
        matches = abs(score.value - value) <= tolerance + LIBRARY_ERROR * abs(value) + NOISE_MARGIN * score.noise
        tried.append(Candidate(name, kind, change, score, matches, needless=name in matching))
        if matches and not change:
            matching.add(name)
    return Explanation(metric, value, tolerance, tried, untried)


class Step(NamedTuple):
    choice: str  # in words
    score: Score  # with this and all earlier choices changed
    change: float
    alone: float  # the change if it came first. Where the two differ, choices interact and the order matters


@dataclass(frozen=True)
class Waterfall:
    """From one protocol to another, a choice at a time, in the order in which the choices act."""

    start: Score
    end: Score
    steps: list[Step]


def waterfall(scorer: Scorer, first: Protocol, second: Protocol, metric: str) -> Waterfall:
    before, after = first.choices(metric), second.choices(metric)
    differing = [(key, value) for key, value in after.items() if value != before[key]]
    path = [replace(first, **dict(differing[:count])) for count in range(1, len(differing) + 1)]
    start, end, *scores = scorer([first, second, *path, *(replace(first, **dict([own])) for own in differing)])
    for score in (start, end, *scores):
        if score.value is None or math.isinf(score.value):
            raise UserError(f"The gap cannot be split, since a {metric} on the way has no finite value. {score.note}")
    values = [float(score.value or 0) for score in (start, *scores)]
    steps = [
        Step(
            f"{key}: {spoken(before[key])} → {spoken(value)}",
            scores[index],
            values[index + 1] - values[index],
            values[index + 1 + len(path)] - values[0],
        )
        for index, (key, value) in enumerate(differing)
    ]
    return Waterfall(start, end, steps)
