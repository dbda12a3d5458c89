"""The ledger: one computed verdict for each claim, from its comparisons, with the runs behind it."""

from collections import Counter
from collections.abc import Iterable, Mapping

import pandas as pd

from viewaudit.audit import spotless_tables, zero123_tables
from viewaudit.audit.claims import (
    CONTRADICTED,
    HOLDS,
    INCONCLUSIVE,
    NOT_CHECKABLE,
    NOT_RUN,
    REPRODUCED,
    claim_keys,
)
from viewaudit.audit.ledger_entries import ENTRIES, Entry
from viewaudit.audit.manifest import Manifest
from viewaudit.audit.splat_items import splat_setting
from viewaudit.audit.spotless_plan import FIGURE_8, MAIN
from viewaudit.audit.table_files import RUNS, Table

RULE = (
    "A claim is contradicted if any of its comparisons is, and holds only if all ran and all hold. It is reproduced "
    "if, in the paper's own setting, each published gap also lies within our interval. Anything else is "
    "inconclusive, or not run"
)


def claim_verdict(verdicts: Iterable[str]) -> str:
    found = set(verdicts)
    if CONTRADICTED in found:
        return CONTRADICTED
    if found <= {NOT_RUN}:
        return NOT_RUN
    if found <= {HOLDS, REPRODUCED}:
        return HOLDS if HOLDS in found else REPRODUCED
    return INCONCLUSIVE


def _reasons(entry: Entry, own: pd.DataFrame) -> str:
    counts = Counter(own.verdict)
    words = [f"Comparisons: {', '.join(f'{count} {name}' for name, count in counts.most_common())}."]
    failed = [
        f"{str(part).partition(': ')[2]} ({(rows.verdict == CONTRADICTED).sum()} of {len(rows)})"
        for part, rows in own.groupby("claim", sort=False)
        if CONTRADICTED in set(rows.verdict)
    ]
    words += [f"Contradicted in this setting: {'; '.join(failed)}."] * bool(failed)
    words += ["An interval needs three objects, scenes or seeds."] * any(own[own.verdict != NOT_RUN].low.isna())
    return " ".join(words + [f"To run them all needs {entry.needs}."] * bool(counts[NOT_RUN])).replace(HOLDS, "held")


def ledger_rows(comparisons: pd.DataFrame, illustrations: Mapping[str, str]) -> pd.DataFrame:
    """`comparisons` are the rows of the verdict tables. `illustrations` are the runs of claims that have none."""
    rows = []
    for entry in ENTRIES:
        own = comparisons[claim_keys(comparisons) == entry.claim]
        found = {"verdict": claim_verdict(own.verdict), "why": _reasons(entry, own)}
        if entry.unpublished:
            found = {"verdict": NOT_CHECKABLE, "why": f"We found no public account of {entry.unpublished}."}
        runs = dict.fromkeys(" ".join([*own[RUNS], illustrations.get(entry.claim, "")]).split())
        rows.append(
            {"claim": entry.claim, "statement": entry.statement, **found, "where": entry.where}
            | {"published": entry.published(), "experiment": entry.experiment, RUNS: " ".join(runs)}
        )
    return pd.DataFrame(rows)


def brief_settings(manifest: Manifest) -> dict[str, str]:
    """By paper, the setting of its main runs."""
    main = {pair: runs for pair, runs in manifest.splats.items() if pair[0] == MAIN and pair[1] in FIGURE_8}
    settings = {"Zero-1-to-3": manifest.others["views"].values["setting"]} if "views" in manifest.others else {}
    return settings | ({"SpotLessSplats": splat_setting(main)} if main else {})


def ledger_table(manifest: Manifest) -> Table:
    views = zero123_tables.verdict_table(manifest.others)
    splats = spotless_tables.verdict_table(manifest.splats, manifest.others)
    frechet = {"Z9": manifest.others["frechet"].name} if "frechet" in manifest.others else {}
    settings = "".join(f" {paper}'s main runs use {own}." for paper, own in brief_settings(manifest).items())
    labels = {
        "published": "by the two papers. Second-hand figures were copied by someone else, and not checked by us",
        "measured": f"here, by the profile {manifest.profile}, so each verdict is about its setting and no other."
        f"{settings} {RULE}. The tables verdicts and spotless_verdicts give each comparison with its rule and setting. "
        "The CSV files name the runs",
    }
    return Table("The ledger of claims", ledger_rows(pd.concat([views.rows, splats.rows]), frechet), labels)
