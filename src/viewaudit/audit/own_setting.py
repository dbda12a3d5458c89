"""Whether runs are in SpotLessSplats' own setting, the only one in which a claim can be called reproduced.

Zero-1-to-3 never published its test objects, so no run can be in its setting.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

from viewaudit.audit.claims import Comparison
from viewaudit.audit.paper_scenes import plain_name
from viewaudit.audit.published import published_table
from viewaudit.audit.splat_items import capture_name
from viewaudit.audit.spotless_plan import MAIN
from viewaudit.runs.store import Run

STEPS, FACTOR = 30_000, 8
_AUTHORS_FEATURES = "Stable Diffusion|SD/"


def follows_the_paper(run: Run, name: str = "paper") -> bool:
    config, source = run.config, run.config["source"]
    recipe = config["recipe"]["name"], config["recipe"]["splat"]["steps"], source["files"]["factor"], source["clutter"]
    features = config["features"] is None or re.search(_AUTHORS_FEATURES, config["features"].get("label", ""))
    return recipe == (name, STEPS, FACTOR, None) and bool(features)


def in_own_setting(runs: Sequence[Run], scenes: Iterable[str]) -> bool:
    captures = {plain_name(capture_name(run)) for run in runs}
    return captures == set(map(plain_name, scenes)) and all(map(follows_the_paper, runs))


def published_gap(runs: Mapping[tuple[str, str], Sequence[Run]], comparison: Comparison) -> float | None:
    """Fig. 8's value of this comparison, if it has one and the runs are the paper's recipe on its ten scenes."""
    cells = published_table("SpotLessSplats", "Fig. 8")
    means = cells[cells.scene == "mean"].set_index(["metric", "method"]).value
    sides = [(own.metric, own.method) for own in comparison.quantities if MAIN in own.scenes and not own.less]
    if len(sides) < 2 or comparison.ratio or not all(side in means for side in sides):
        return None
    if not all(in_own_setting(runs.get((MAIN, method), []), set(cells.scene) - {"mean"}) for _, method in sides):
        return None
    return means[sides[0]] - means[sides[1]]
