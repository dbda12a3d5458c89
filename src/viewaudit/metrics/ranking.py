"""Whether the order of several methods survives a change of protocol."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from typing import Any, NamedTuple

from viewaudit.errors import UserError
from viewaudit.metrics.bootstrap import bounds
from viewaudit.metrics.scores import Score, higher_is_better


class Swap(NamedTuple):
    metric: str
    first: str
    second: str
    first_leads: list[str]  # under these protocols
    second_leads: list[str]
    clear: bool  # each leads somewhere by a paired difference whose 95 % interval leaves out zero

    def __str__(self) -> str:
        sides = sorted([(self.first, self.first_leads), (self.second, self.second_leads)], key=lambda own: -len(own[1]))
        (usual, most), (other, few) = sides
        strength = "Both leads are clear" if self.clear else "At least one of these leads is not clear of chance"
        return f"{usual} leads {other} under {len(most)} protocols, but trails it under {', '.join(few)}. {strength}."


@dataclass(frozen=True)
class Ranking:
    scores: dict[tuple[str, str], dict[str, Score]]  # by metric and protocol, and then by method, the best first
    swaps: list[Swap]
    missing: list[Score]  # cells that some method has no finite value for, which are not ranked

    def rows(self) -> list[dict[str, Any]]:
        """Methods that tie share a rank. The cells that could not be ranked come last."""
        return [
            {"method": method, "rank": 1 + sum(_lead(other, score) > 0 for other in cell.values())} | score.row()
            for cell in self.scores.values()
            for method, score in cell.items()
        ] + [{"method": "", "rank": None} | score.row() | {"inputs": {}} for score in self.missing]

    def summary(self) -> str:
        lines = []
        for metric in dict.fromkeys(metric for metric, _ in self.scores):
            cells = [cell for (own, _), cell in self.scores.items() if own == metric]
            if swaps := [swap for swap in self.swaps if swap.metric == metric]:
                lines += [f"{metric}: the ranking changes with the protocol.", *(f"  {swap}" for swap in swaps)]
            elif len(cells) == 1:
                lines.append(f"{metric}: only one protocol gives it, so the ranking was not put to the test.")
            else:
                distinct = len({tuple(score.value for score in cell.values()) for cell in cells})
                scope = f"all {len(cells)} protocols ({distinct} distinct result{'s' * (distinct > 1)})"
                lines.append(f"{metric}: the ranking survives {scope}: {', '.join(cells[0])}.")
                lines += _weak_leads(cells)
        unranked = Counter((score.metric, score.note) for score in self.missing)
        lines += [f"{metric}: not ranked under {count} protocols. {why}" for (metric, why), count in unranked.items()]
        return "\n".join(lines)


def _lead(first: Score, second: Score) -> int:
    """1 if the first is better, -1 if it is worse, and 0 for a tie."""
    a, b = first.value or 0, second.value or 0
    return ((a > b) - (a < b)) * (1 if higher_is_better(first.metric) else -1)


def _is_clear(first: Score, second: Score) -> bool:
    if first.draws is None or second.draws is None or first.value is None or second.value is None:
        return False
    low, high = bounds(first.value - second.value, first.draws - second.draws, first.units)
    return low > 0 or high < 0


def _weak_leads(cells: Sequence[Mapping[str, Score]]) -> Iterator[str]:
    for first, second in pairwise(cells[0]):
        pairs = [(cell[first], cell[second]) for cell in cells]
        if not any(_lead(*pair) for pair in pairs):
            yield f"  {first} and {second} tie."
        elif not all(_is_clear(*pair) for pair in pairs):
            yield f"  The lead of {first} over {second} is not always clear of chance."


def _require_comparable(cell: Mapping[str, Score]) -> None:
    (name, first), *others = cell.items()
    for other, score in others:
        if score.inputs["references"] != first.inputs["references"]:
            raise UserError(f"{name} and {other} were scored on different references, so they cannot be ranked.")
        if differing := [key for key, value in first.choices.items() if score.choices[key] != value]:
            raise UserError(
                f"{name} and {other} were scored with a different {differing[0]}, so they cannot be ranked."
            )


def rank_scores(methods: Mapping[str, Sequence[Score]]) -> Ranking:
    """Each method's scores, on the same references and under the same protocols."""
    cells: dict[tuple[str, str], dict[str, Score]] = defaultdict(dict)
    for method, scores in methods.items():
        for score in scores:
            cells[score.metric, score.protocol][method] = score
    ranked, missing = {}, []
    for (metric, protocol), cell in cells.items():
        if lacking := [method for method in methods if method not in cell]:
            raise UserError(
                f"{lacking[0]} has no {metric} under {protocol}. Rows under different protocols are never ranked."
            )
        _require_comparable(cell)
        if empty := [score for score in cell.values() if score.value is None]:
            missing.append(empty[0])
        elif infinite := [method for method, score in cell.items() if score.value == math.inf]:
            why = f"An infinite mean would win whatever the rest: for {infinite[0]}, {cell[infinite[0]].note}."
            missing.append(replace(cell[infinite[0]], value=None, note=why, items={}))
        else:
            order = sorted(cell, key=lambda method, own=cell: -sum(_lead(own[method], other) for other in own.values()))  # type: ignore[misc]
            ranked[metric, protocol] = {method: cell[method] for method in order}
    swaps = []
    for metric in dict.fromkeys(metric for metric, _ in ranked):
        for first, second in combinations(methods, 2):
            pairs = {protocol: (cell[first], cell[second]) for (own, protocol), cell in ranked.items() if own == metric}
            ahead, behind = ([name for name, pair in pairs.items() if _lead(*pair) == side] for side in (1, -1))
            if ahead and behind:
                clear = all(any(_is_clear(*pairs[name]) for name in side) for side in (ahead, behind))
                swaps.append(Swap(metric, first, second, ahead, behind, clear))
    return Ranking(ranked, swaps, missing)
