"""One score, with all that is needed to check it, and the choice of which to compute."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import numpy as np

from viewaudit.errors import UserError
from viewaudit.metrics.records import Protocol

P = TypeVar("P", bound=Protocol)
HIGHER_IS_BETTER = "psnr", "ssim", "fscore", "iou", "retrieved"


@dataclass(frozen=True)
class Score:
    protocol: str
    metric: str
    value: float | None = None  # None where it could not be computed; the note says why
    n: int = 0
    low: float | None = None  # with `high`, a 95 % bootstrap interval
    high: float | None = None
    resampled: str = ""  # what the interval is over
    floor: float | None = None
    floor_of: str = ""
    note: str = ""
    choices: dict[str, Any] = field(default_factory=dict, repr=False)
    inputs: dict[str, str] = field(default_factory=dict, repr=False)  # SHA-256 of the predictions and the references
    items: dict[str, float] = field(default_factory=dict, repr=False)
    # The bootstrap's values. Methods scored on the same references share the resamples, so differences are paired.
    draws: np.ndarray | None = field(default=None, repr=False, compare=False)
    units: int = field(default=0, repr=False)  # how many things were resampled
    noise: float = field(default=0.0, repr=False)  # the standard error that comes from drawing random points

    def row(self) -> dict[str, Any]:
        return {
            own.name: getattr(self, own.name) for own in fields(self) if own.name not in ("draws", "units", "noise")
        }


def higher_is_better(metric: str) -> bool:
    return metric.split("-")[0] in HIGHER_IS_BETTER


def input_hashes(names: Sequence[str], digests: Sequence[Sequence[str]]) -> list[dict[str, str]]:
    """For each method, from each item's hashes, the reference's last. Each is over the JSON of {name: file's hash}."""
    *methods, true = (
        hashlib.sha256(json.dumps(dict(zip(names, column, strict=True)), sort_keys=True).encode()).hexdigest()
        for column in zip(*digests, strict=True)
    )
    return [{"predictions": own, "references": true} for own in methods]


def named_hashes(rows: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """The inputs' hashes in rows of scores. A ranking's predictions go by their method."""
    return {
        f"{row['method']}'s predictions" if kind == "predictions" and "method" in row else kind: digest
        for row in rows
        for kind, digest in row.get("inputs", {}).items()
    }


def wanted_cells(protocols: Sequence[P], metrics: Iterable[str], family: Callable[[str], str]) -> list[tuple[P, str]]:
    """Of several protocols, each is scored only on what its codebase reports."""
    families = {metric: family(metric) for metric in metrics}
    cells = [
        (protocol, metric)
        for protocol in protocols
        for metric, own in families.items()
        if len(protocols) == 1 or own in map(family, protocol.metrics)
    ]
    if lacking := [metric for metric in families if all(metric != own for _, own in cells)]:
        raise UserError(f"None of these protocols reports {lacking[0]}.")
    if not cells:
        raise UserError("Name at least one metric.")
    return cells


def require_values(scores: Sequence[Score], alone: bool) -> None:
    """Among several metrics, one that cannot be computed leaves its cells empty. Asked for alone, it is an error."""
    computed = {score.metric for score in scores if score.value is not None}
    if not computed or (alone and scores[0].metric not in computed):
        raise UserError(scores[0].note)
