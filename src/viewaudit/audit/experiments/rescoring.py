"""Saved views under every protocol: one method's scores, and the ranking of all methods."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from viewaudit.audit.method_names import folder_name
from viewaudit.metrics.folders import FolderPairs, pair_folders
from viewaudit.metrics.image_choices import PAIR_METRICS, family
from viewaudit.metrics.protocols import PROTOCOLS
from viewaudit.metrics.ranking import rank_scores
from viewaudit.metrics.scores import Score, wanted_cells
from viewaudit.metrics.scoring import score_cells

_COLUMNS = ["protocol", "metric", "value", "low", "high", "n"]


@dataclass(frozen=True)
class Rescoring:
    views: Path  # one folder of images for each method, and one called "truth"
    methods: tuple[str, ...]
    lpips_trunk: Path
    setting: str


def view_pairs(views: Path, methods: tuple[str, ...]) -> FolderPairs:
    """With each object as a folder, so that intervals resample objects and not their views."""
    pairs = pair_folders(*(views / folder_name(name) for name in (*methods, "truth")))
    return replace(pairs, files={name.replace("-", "/"): files for name, files in pairs.files.items()})


def _scores(config: Rescoring) -> list[list[Score]]:
    """LPIPS is scored only where a protocol uses VGG, so that the result does not hang on whether AlexNet is there."""
    cells = wanted_cells(list(PROTOCOLS.values()), PAIR_METRICS, family)
    cells = [(protocol, metric) for protocol, metric in cells if metric != "lpips" or protocol.lpips == "vgg"]
    return score_cells(view_pairs(config.views, config.methods), cells)


def rescore(config: Rescoring, _folder: Path) -> dict[str, Any]:
    (scores,) = _scores(config)
    rows = pd.DataFrame(score.row() for score in scores)
    return {"setting": config.setting, "items": rows[[*_COLUMNS, "floor"]].to_dict("list")}


def rankings(config: Rescoring, _folder: Path) -> dict[str, Any]:
    ranking = rank_scores(dict(zip(config.methods, _scores(config), strict=True)))
    rows = pd.DataFrame(ranking.rows())[["method", "rank", *_COLUMNS]]
    return {"setting": config.setting, "summary": ranking.summary(), "items": rows.to_dict("list")}
