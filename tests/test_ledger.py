import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

from viewaudit.audit import arithmetic, cross_checks, spotless_claims, spotless_study, zero123_claims
from viewaudit.audit.arithmetic_tables import arithmetic_tables
from viewaudit.audit.claims import verdict_rows
from viewaudit.audit.ledger import claim_verdict, ledger_rows, ledger_table
from viewaudit.audit.ledger_entries import ENTRIES
from viewaudit.audit.manifest import Manifest
from viewaudit.audit.protocol_tables import frechet_table
from viewaudit.audit.published import all_cells, published_table
from viewaudit.audit.publishing import committed_laptop
from viewaudit.audit.spotless_plan import FULL, MAIN
from viewaudit.audit.spotless_tables import spotless_tables
from viewaudit.audit.workbook import open_workbook
from viewaudit.audit.zero123_tables import published_beside
from viewaudit.data.images import write_image
from viewaudit.errors import UserError

COMPARISONS = *zero123_claims.COMPARISONS, *spotless_claims.COMPARISONS


def verdicts(manifest):
    return ledger_table(manifest).rows.set_index("claim")


def test_every_claim_has_a_verdict_and_its_runs_are_in_the_manifest():
    rows, names = verdicts(committed_laptop()), set(committed_laptop().runs)
    assert list(rows.index) == [f"{paper}{number}" for paper in "ZS" for number in range(1, 14)]
    assert (rows.verdict["Z9"], rows.verdict["S13"]) == ("not checkable", "not run")
    assert all(own and set(own) <= names for own in rows.runs.drop("S13").str.split())
    splats = committed_laptop().splats
    behind = {run.name for (_, method), runs in splats.items() if method in ("SLS-mlp", "SLS-agg") for run in runs}
    assert len(rows.runs["S4"].split()) == 18
    assert set(rows.runs["S4"].split()) < behind


def test_with_no_runs_nothing_is_decided():
    rows = verdicts(Manifest("empty", {}, [], {})).drop("Z9")
    assert set(rows.verdict) == {"not run"}
    assert rows.why.str.contains("needs").all()


def fabricated(comparisons, goals):
    """Items in which each comparison comes to its goal: a range. All are linear in the methods' values."""

    def terms(own, sign):
        pairs = [(own.method, sign)] + [(own.less, -sign)] * bool(own.less)
        return [
            ((scene, method, own.metric), weight / len(own.scenes)) for method, weight in pairs for scene in own.scenes
        ]

    keys = sorted({key for own in comparisons for side in own.quantities for key, _ in terms(side, 1)})
    matrix, limits = [], []
    for own, goal in zip(comparisons, goals, strict=False):
        for sign, bound in zip((-1, 1), goal, strict=True):
            row = np.zeros(len(keys))
            for key, weight in terms(own.first, 1) + (
                terms(own.second, -bound if own.ratio else -1) if own.second else []
            ):
                row[keys.index(key)] += sign * weight
            matrix.append(row)
            limits.append(0 if own.ratio else sign * bound)
    # Levels of one scene move together, or their spread would widen the interval.
    ties = [
        np.eye(len(keys))[keys.index((scene, method, side.metric))]
        - np.eye(len(keys))[keys.index((side.scenes[0], method, side.metric))]
        for own in comparisons
        for side in own.quantities
        for scene in side.scenes[1:]
        for method in [side.method]
    ]
    solved = linprog(np.zeros(len(keys)), matrix, limits, ties or None, [0] * len(ties) or None, bounds=(1, 1000))
    assert solved.success
    rng = np.random.default_rng(0)
    rows = [
        (scene, method, position, f"{scene} {position}", metric, value + rng.normal(0, 1e-6))
        for (scene, method, metric), value in zip(keys, solved.x, strict=True)
        for position in range(4)
    ]
    index = ["scene", "method", "position", "unit"]
    return (
        pd.DataFrame(rows, columns=[*index, "metric", "value"])
        .pivot(index=index, columns="metric", values="value")
        .reset_index()
    )


@pytest.mark.parametrize("entry", [own for own in ENTRIES if not own.unpublished], ids=lambda own: own.claim)
def test_fabricated_evidence_flips_each_claims_verdict(entry):
    own = [comparison for comparison in COMPARISONS if comparison.claim == entry.claim]
    spans = [(low, min(high, low + 8)) for low, high in (comparison.bounds for comparison in own)]
    inside = [(0.75 * low + 0.25 * high, 0.25 * low + 0.75 * high) for low, high in spans]
    against = [(spans[0][0] - 0.6, spans[0][0] - 0.3)]
    for expected, goals in {"direction holds": inside, "contradicted": against}.items():
        rows = ledger_rows(verdict_rows(own, fabricated(own, goals)), {})
        assert rows.set_index("claim").verdict[entry.claim] == expected


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        (["direction holds", "not run"], "inconclusive"),
        (["direction holds", "inconclusive"], "inconclusive"),
        (["direction holds", "contradicted", "not run"], "contradicted"),
        (["direction holds", "reproduced"], "direction holds"),
    ],
)
def test_a_claim_is_no_stronger_than_its_weakest_part(parts, expected):
    assert claim_verdict(parts) == expected


def doctored(run, psnr, capture=None, steps=None):
    record = copy.deepcopy(run.record)
    record["values"]["items"]["psnr"] = [psnr] * len(run.values["items"]["psnr"])
    if capture:
        record["config"]["source"]["files"] |= {"name": capture, "factor": 8}
        record["config"]["recipe"]["splat"]["steps"] = steps
    return replace(run, record=record)


@pytest.mark.parametrize(
    ("steps", "scenes", "extra", "expected"),
    [
        (30_000, 10, 0, "reproduced"),
        (30_000, 10, 5, "direction holds"),
        (30_000, 9, 0, "direction holds"),
        (7_000, 10, 0, "direction holds"),
        (30_000, 10, -9, "contradicted"),
    ],
)
def test_only_the_papers_own_setting_and_gap_reproduce_a_claim(steps, scenes, extra, expected):
    cells, splats = published_table("SpotLessSplats", "Fig. 8").query("metric == 'psnr' and scene != 'mean'"), {}
    for method, shift in {"3DGS": 0, "RobustFilter": extra}.items():
        run, own = committed_laptop().splats[MAIN, method][0], cells[cells.method == method][:scenes]
        splats[MAIN, method] = [doctored(run, row.value + shift, row.scene.title(), steps) for row in own.itertuples()]
    assert verdicts(Manifest("made up", splats, [], {})).verdict["S2"] == expected


def test_rivals_renders_are_scored_from_files_and_decide_s13(tiny_scene, tmp_path):
    keys = ("mipnerf360", "robustnerf", "on_the_go", "hugs")
    overrides = {f"rivals.{key}": tmp_path / "renders" for key in keys} | {"splatting.captures": [tiny_scene] * 3}
    (tmp_path / "renders").mkdir()
    book = open_workbook("quick", tmp_path / "out", overrides)
    with pytest.raises(UserError, match="there is no folder"):
        spotless_study.rival_runs(book)
    sources, rng = spotless_study.sources(book), np.random.default_rng(0)
    for source in sources:
        for view in source.read().test:
            write_image(tmp_path / "renders" / source.files.name / f"{view.name}.png", rng.random(view.image.shape))
    rivals, ours = spotless_study.rival_runs(book), committed_laptop().splats[MAIN, FULL]
    for psnr, expected in {30: "direction holds", 1: "contradicted"}.items():
        runs = [doctored(run, psnr, source.files.name, 1) for run, source in zip(ours, sources, strict=True)]
        assert verdicts(Manifest("mine", {(MAIN, FULL): runs}, [], rivals)).verdict["S13"] == expected
    assert len(spotless_tables({(MAIN, FULL): runs}, [], rivals)["spotless_rivals"].rows) == 15
    write_image(tmp_path / "renders" / source.files.name / f"{view.name}.png", np.zeros((9, 9)))
    with pytest.raises(UserError, match="is 9×9"):
        spotless_study.rival_runs(book)


def test_only_the_fid_network_fills_the_published_fid_row():
    runs = committed_laptop().others
    fids = published_beside("zero123_views", runs).where(metric="fid").rows
    assert fids.measured.isna().all()
    record = runs["frechet"].record | {"config": runs["frechet"].config | {"network": "inception"}}
    table = published_beside("zero123_views", runs | {"frechet": replace(runs["frechet"], record=record)})
    standard = frechet_table(runs["frechet"]).rows.iloc[0]
    assert table.where(metric="fid", method="SJC-I").rows.measured.item() == standard["SJC-I"]


def test_the_known_discrepancies_come_out_of_the_arithmetic():
    tables = {name: table.rows for name, table in arithmetic_tables().items()}
    assert tables["spotless_arithmetic"].recomputed[:2].tolist() == pytest.approx([22.593, 24.856])
    means = tables["published_means"].query("paper == 'SpotLessSplats' and not `within rounding`")
    assert means[means["from"].str.endswith("Fig. 8")].recomputed.tolist() == pytest.approx([29.155, 28.7675])
    gains = tables["published_gains"]
    assert gains[~gains["within rounding"]].recomputed.tolist() == pytest.approx([-0.55, -2.15, -0.92])
    remarks = " ".join(gains["by scene"])
    assert "median 0.62. patio and crab2 supply 58%" in remarks
    assert "median 0.09. Scenes within 2σ: 6 in quadrature, and 9 by" in remarks
    flags = tables["published_flags"].groupby("kind").finding.agg(" ".join)
    expected = {"conflict": "29.74 against 26.33", "repeat": "Fig. 8 and Fig. 5", "coincidence": "7.130"}
    expected |= {"LPIPS": "AlexNet", "renumbering": "Table 3", "ranges": "2 to 4.5", "rerun": "31.34 against 34.15"}
    assert all(words in flags[kind] for kind, words in expected.items())
    best = tables["published_baselines"].query("dataset == 'RTMV'").set_index("metric")["best baseline"]
    assert best[["psnr", "lpips", "iou"]].tolist() == ["SJC-I", "DietNeRF", "MCC"]


def test_a_changed_cell_changes_the_findings():
    cells = all_cells()
    cell = (cells.table == "Fig. 8") & (cells.method == "3DGS") & (cells.scene == "crab2") & (cells.metric == "psnr")
    cells.loc[cell, ["value", "printed"]] = 26.33, "26.33"
    assert not arithmetic.printed_means(cells).query("table == 'Fig. 8'")["within rounding"].iloc[0]
    assert "Fig. 8 and Table 1 share 1 cells of 3DGS" in " ".join(cross_checks.flags(cells).finding)


def test_second_hand_figures_are_marked():
    published = {entry.claim: entry.published() for entry in ENTRIES}
    assert published["S2"] == "psnr (Fig. 8): 3DGS 22.60, RobustFilter 24.85."
    assert all("second-hand" in published[claim] for claim in ("Z2", "Z9", "S8", "S13"))
