"""The rule that decides a claim, and Zero-1-to-3's claims, each of which says that one method beats another."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from viewaudit.audit.statistics import Interval, paired_difference


class Claim(NamedTuple):
    key: str
    statement: str
    evidence: str  # "views" or "shapes"
    better: str
    worse: str
    metric: str  # one for which more is better


CLAIMS = (
    Claim("Z1", "The model follows the relative camera", "views", "Zero-1-to-3", "flipped pose", "psnr"),
    Claim("Z1", "The model follows the relative camera", "views", "Zero-1-to-3", "no move", "psnr"),
    Claim("Z2", "Its views beat the baselines'", "views", "Zero-1-to-3", "Image Variations", "psnr"),
    Claim("Z2", "Its views beat the baselines'", "views", "Zero-1-to-3", "copy the input", "psnr"),
    Claim("Z6", "Its shapes beat the baselines'", "shapes", "Zero-1-to-3", "SJC-I", "iou"),
    Claim("Z6", "Its shapes beat the baselines'", "shapes", "Zero-1-to-3", "input view only", "iou"),
)


def verdict(difference: Interval, bounds: tuple[float, float] = (0, math.inf)) -> str:
    """A small setting can support a claim's direction, never its value. With no interval, neither side is true."""
    if difference.n == 0:
        return "not run"
    lowest, highest = bounds
    if lowest < difference.low and difference.high < highest:
        return "direction holds"
    return "contradicted" if difference.high < lowest or difference.low > highest else "inconclusive"


def verdicts(evidence: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    rows = []
    for claim in CLAIMS:
        difference = paired_difference(evidence[claim.evidence], claim.better, claim.worse, claim.metric)
        row = {"claim": f"{claim.key}: {claim.statement}", "comparison": f"{claim.better} minus {claim.worse}"}
        rows.append(row | {"metric": claim.metric, **difference._asdict(), "verdict": verdict(difference)})
    return pd.DataFrame(rows).rename(columns={"mean": "measured"})
