from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from viewaudit.audit.claims import verdict
from viewaudit.audit.manifest import MANIFEST, read_manifest
from viewaudit.audit.published import figure_8_means, published_table
from viewaudit.audit.published_tables import beside
from viewaudit.audit.publishing import LAPTOP_RECORDS, write_tables
from viewaudit.audit.statistics import paired_difference, summarise
from viewaudit.audit.table_files import Table
from viewaudit.audit.tables import build_tables
from viewaudit.runs.store import RunStore

ROOT = Path(__file__).parents[1]


def items(**methods):
    rows = [(method, unit, value) for method, values in methods.items() for unit, value in enumerate(values)]
    return pd.DataFrame(rows, columns=["method", "unit", "psnr"])


@pytest.mark.parametrize(("profile", "records"), [("quick", ROOT / "results"), ("laptop", LAPTOP_RECORDS)])
def test_the_committed_tables_are_what_the_committed_records_give(profile, records, tmp_path):
    committed = ROOT / "tables" / profile
    write_tables(tmp_path, read_manifest(committed / MANIFEST, RunStore(records)))
    expected = {file.name: file.read_bytes() for file in committed.iterdir()}
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == expected


def test_records_of_the_first_release_still_give_their_tables():
    folder = ROOT / "tests" / "fixtures" / "runs_0.1.0"
    table = build_tables(read_manifest(folder / MANIFEST, RunStore(folder)))["spotless_masks"]
    measured = table.rows.query("metric == 'psnr'").set_index("method").measured
    assert measured[["3DGS", "SLS-mlp"]].tolist() == pytest.approx([18.0, 22.9], abs=0.05)
    assert "DINOv2-small" in table.labels["measured"]


def test_the_second_releases_view_records_still_give_their_tables():
    folder = ROOT / "tests" / "fixtures" / "runs_0.2.0"
    tables = build_tables(read_manifest(folder / MANIFEST, RunStore(folder)))
    ours = {"method": "Zero-1-to-3", "metric": "psnr|iou"}
    measured = [tables[name].where(**ours).rows.measured.item() for name in ("zero123_views", "zero123_shapes")]
    assert measured == pytest.approx([22.56, 0.83], abs=0.01)
    assert tables["verdicts"].where(claim="Z1:.*").rows.verdict.tolist() == [*["direction holds"] * 2, "not run"]


def test_intervals_are_paired_and_match_scipy():
    first, second = np.random.default_rng(0).normal(size=(2, 9))
    found = paired_difference(items(a=first, b=second).sample(frac=1, random_state=0), "a", "b", "psnr")
    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_rel(first, second).confidence_interval()))


def test_views_of_one_object_count_as_one_unit():
    once = items(a=[1, 2, 4])
    pd.testing.assert_frame_equal(summarise(pd.concat([once] * 5), "psnr"), summarise(once, "psnr"))


@pytest.mark.parametrize(
    ("gains", "expected"),
    [
        ([2, 2.1, 1.9], "direction holds"),
        ([-2, -2.1, -1.9], "contradicted"),
        ([2, -1, 1], "inconclusive"),
        ([9, 9.1], "inconclusive"),
        ([], "not run"),
    ],
)
def test_evidence_decides_the_verdict(gains, expected):
    assert verdict(paired_difference(items(a=gains, b=[0] * len(gains)), "a", "b", "psnr")) == expected


def test_published_cells_keep_their_version_and_the_means_recompute():
    assert set(published_table("Zero-1-to-3", "Table 3").metric) == {"chamfer", "iou"}
    assert set(published_table("Zero-1-to-3", "Table 3", "ICCV").metric) == {"psnr", "fid"}
    assert figure_8_means().recomputed[["3DGS", "RobustFilter"]].tolist() == pytest.approx([22.593, 24.856])


def test_a_method_that_was_not_run_says_so_and_a_control_has_no_published_value():
    cells = published_table("Zero-1-to-3", "Table 1").query("metric == 'psnr'")
    table = beside("T", cells, items(**{"Zero-1-to-3": [20.0], "all white": [12.0]}), ["psnr"], "toys")
    found = {row[1]: row[2:4] for row in table.cells()}
    assert found["DietNeRF"] == ["8.933", "not run"]
    assert found["Zero-1-to-3"] == ["18.378", "20.000"]
    assert found["all white"] == ["none", "12.000"]


def test_a_users_names_stay_text():
    table = Table("T", pd.DataFrame({"method": ["<b>&_%|"], "measured": [1.0]}), {"measured": "on <b>&_%"})
    assert r"\<b\>\&\_%\|" in table.markdown()
    assert "<b>" not in table.markdown()
    assert table.latex().count(r"\&\_\%") == 2
