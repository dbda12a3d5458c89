"""Other methods' renders beside our runs, paired by capture."""

from collections.abc import Mapping, Sequence

import pandas as pd

from viewaudit.audit.splat_items import capture_name, splat_items
from viewaudit.audit.spotless_plan import FULL, MAIN, RIVALS
from viewaudit.audit.statistics import run_items
from viewaudit.audit.table_files import RUNS
from viewaudit.runs.store import Run


def rival_items(splats: Mapping[tuple[str, str], Sequence[Run]], others: Mapping[str, Run]) -> pd.DataFrame:
    """One row for each capture and method. A rival has one set of renders, so our seeds are averaged first."""
    rows = [
        {"method": role.split("/")[1], "capture": capture_name(run), RUNS: run.name}
        | run_items(run).set_index("view").astype(float).mean().to_dict()
        for role, run in others.items()
        if role.startswith(f"{RIVALS}/")
    ]
    if not rows or (MAIN, FULL) not in splats:
        return pd.DataFrame()
    theirs = pd.DataFrame(rows)
    how = dict.fromkeys(theirs.select_dtypes(float), "mean") | {RUNS: " ".join}
    ours = splat_items({FULL: splats[MAIN, FULL]}).groupby(["method", "capture"], as_index=False, sort=False).agg(how)
    both = pd.concat([ours[ours.capture.isin(theirs.capture)], theirs], ignore_index=True)
    return both.assign(scene=RIVALS, position=both.capture, unit=both.capture)
