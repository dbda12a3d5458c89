"""A table's row of FIDs, under the library that Zero-1-to-3's code pins."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from viewaudit.audit.experiments.frechet_hypotheses import by_layer, set_features
from viewaudit.audit.experiments.rescoring import view_pairs
from viewaudit.audit.method_names import STANDARD
from viewaudit.metrics.set_scores import set_distance


@dataclass(frozen=True)
class FidRow:
    views: Path  # one folder of images for each method, and one called "truth"
    methods: tuple[str, ...]
    inception: Path


def fid_row(config: FidRow, _folder: Path) -> dict[str, Any]:
    standard = by_layer("inception")[STANDARD]
    features, _ = set_features(view_pairs(config.views, config.methods), {STANDARD: standard})
    *drawn, true = features[STANDARD].swapaxes(0, 1)
    distances = [set_distance(standard.protocol, "fid", own, true) for own in drawn]
    return {"items": {"method": config.methods, "n": [len(true)] * len(drawn), "distance": distances}}
