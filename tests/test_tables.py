import html
import io
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from scipy import stats

from viewaudit.audit.claims import verdict
from viewaudit.audit.manifest import MANIFEST, read_manifest
from viewaudit.audit.published import published_table
from viewaudit.audit.published_tables import beside
from viewaudit.audit.publishing import LAPTOP_RECORDS, committed_laptop, write_tables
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


def test_published_cells_keep_their_version():
    assert set(published_table("Zero-1-to-3", "Table 3").metric) == {"chamfer", "iou"}
    assert set(published_table("Zero-1-to-3", "Table 3", "ICCV").metric) == {"psnr", "fid"}


def test_a_method_that_was_not_run_says_so_and_a_control_has_no_published_value():
    cells = published_table("Zero-1-to-3", "Table 1").query("metric == 'psnr'")
    table = beside("T", cells, items(**{"Zero-1-to-3": [20.0], "all white": [12.0]}), ["psnr"], "toys")
    found = {row[1]: row[2:4] for row in table.cells()}
    assert found["DietNeRF"] == ["8.933", "not run"]
    assert found["Zero-1-to-3"] == ["18.378", "20.000"]
    assert found["all white"] == ["none", "12.000"]


NAMES = ["<b>&_%|", "=1+1", "-2+3", "@x", "[a]* $#{}~^\\ --", '"我的" é ą «x» ± λ\x07']


def named_table():
    return Table("T <b>&_%", pd.DataFrame({"method": NAMES, "measured": -1.0}), {"measured": "=on <b>&_%"})


def test_a_users_names_stay_text_in_markdown():
    page = MarkdownIt("commonmark").enable("table").render(named_table().markdown())
    assert [html.unescape(cell) for cell in re.findall("<td>([^<]*)</td>", page)[::2]] == NAMES
    assert "<b>" not in page


def test_a_spreadsheet_finds_no_formula_in_a_csv():
    rows = pd.read_csv(io.StringIO(named_table().csv()))
    assert rows.method.tolist() == [NAMES[0], "'=1+1", "'-2+3", "'@x", *NAMES[4:]]
    assert (rows.measured[0], rows.measured_label[0]) == (-1, "'=on <b>&_%")


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs TeX Live and Poppler")
def test_every_table_compiles_with_booktabs_alone_and_fits_the_page(tmp_path):
    sources = [named_table().latex(), *(table.latex() for table in build_tables(committed_laptop()).values())]
    body = "\\clearpage\n".join(sources)
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "all.tex").write_text(preamble + body + r"\end{document}", encoding="utf-8")
    log = subprocess.run(
        ["pdflatex", "-halt-on-error", "all"], cwd=tmp_path, capture_output=True, timeout=120, input=b""
    )
    assert log.returncode == 0, log.stdout[-2000:]
    assert b"Float too large" not in log.stdout
    assert max(map(float, re.findall(rb"Overfull \\hbox \(([\d.]+)pt", log.stdout)), default=0) < 10
    text = subprocess.check_output(["pdftotext", "-l", "1", "all.pdf", "-"], cwd=tmp_path, text=True)
    assert all(part in text for part in ("<b>&", "%|", "=1+1", "[a]*", "$#{}", "[U+6211]"))
