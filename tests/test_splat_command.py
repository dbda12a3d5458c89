import json

import pytest

from viewaudit.data.colmap import write_capture
from viewaudit.data.tabletop import Tabletop, tabletop_capture


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    table, folder = (
        tabletop_capture(Tabletop(views=9, test_views=2, width=48, points=300)),
        tmp_path_factory.mktemp("scene"),
    )
    write_capture(folder, table.train + table.test, table.points, table.point_colours)
    return folder


def snapshot(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*") if file.is_file()}


def test_it_trains_once_and_its_renders_rescore_to_the_same_values(capture, tmp_path, viewaudit):
    before, command = snapshot(capture), ["splat", capture, "--steps", 40, "--out", tmp_path, "--json"]
    status, output, errors = viewaudit(*command)
    assert status == 0
    assert "tested on names with 'extra'" in errors
    assert (tmp_path / "splats.ply").read_bytes().startswith(b"ply")

    (run,), stored = tmp_path.glob("results/splat-*"), snapshot(tmp_path / "results")
    rescored = json.loads(viewaudit("score", run / "renders", run / "references", "--json")[1])
    assert [row["value"] for row in rescored] == pytest.approx([row["value"] for row in json.loads(output)[:3]])
    assert viewaudit(*command)[1] == output
    assert (snapshot(capture), snapshot(tmp_path / "results")) == (before, stored)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "sls"], "Did you mean"),
        (["--recipe", "release"], "Did you mean 'released'"),
        (["--paste-clutter", "absent"], "No cut-out folder"),
        (["--factor", "8"], "Use a smaller one"),
    ],
)
def test_a_mistake_is_one_message(arguments, message, capture, tmp_path, viewaudit):
    status, output, errors = viewaudit("splat", capture, "--out", tmp_path, *arguments)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors


def test_it_never_writes_into_the_capture(capture, viewaudit):
    status, _, errors = viewaudit("splat", capture, "--out", capture / "out")
    assert (status, (capture / "out").exists()) == (2, False)
    assert "data folder" in errors


def test_a_missing_network_is_reported_before_training_and_spares_finished_runs(capture, tmp_path, viewaudit, request):
    assert viewaudit("splat", capture, "--method", "3dgs", "--steps", 5, "--out", tmp_path / "out")[0] == 0
    before = snapshot(tmp_path / "out")
    request.getfixturevalue("no_networks")
    status, _, errors = viewaudit("splat", capture, "--out", tmp_path / "out")
    assert (status, errors.count("\n"), snapshot(tmp_path / "out")) == (2, 1, before)
    assert "VIEWAUDIT_NETWORKS" in errors
