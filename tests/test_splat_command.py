import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image, ImageSequence


def snapshot(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*") if file.is_file()}


def test_it_trains_once_and_its_renders_rescore_to_the_same_values(tiny_scene, tmp_path, viewaudit):
    before, command = snapshot(tiny_scene), ["splat", tiny_scene, "--steps", 40, "--out", tmp_path, "--json"]
    status, output, errors = viewaudit(*command)
    assert status == 0
    assert "tested on names with 'extra'" in errors
    assert (tmp_path / "splats.ply").read_bytes().startswith(b"ply")

    (run,), stored = tmp_path.glob("results/splat-*"), snapshot(tmp_path / "results")
    rescored = json.loads(viewaudit("score", run / "renders", run / "references", "--json")[1])
    assert [row["value"] for row in rescored] == pytest.approx([row["value"] for row in json.loads(output)[:3]])
    assert viewaudit(*command)[1] == output
    assert (snapshot(tiny_scene), snapshot(tmp_path / "results")) == (before, stored)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "sls"], "Did you mean"),
        (["--recipe", "release"], "Did you mean 'released'"),
        (["--paste-clutter", "absent"], "No cut-out folder"),
        (["--features", "dino"], "Did you mean 'dinov2'"),
        (["--features", "files"], "No feature folder"),
        (["--factor", "8"], "Use a smaller one"),
    ],
)
def test_a_mistake_is_one_message(arguments, message, tiny_scene, tmp_path, viewaudit):
    status, output, errors = viewaudit("splat", tiny_scene, "--out", tmp_path, *arguments)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors


def test_it_never_writes_into_the_capture(tiny_scene, viewaudit):
    status, _, errors = viewaudit("splat", tiny_scene, "--out", tiny_scene / "out")
    assert (status, (tiny_scene / "out").exists()) == (2, False)
    assert "data folder" in errors


def test_a_missing_network_is_reported_before_training_and_spares_finished_runs(
    tiny_scene, tmp_path, viewaudit, request
):
    assert viewaudit("splat", tiny_scene, "--method", "3dgs", "--steps", 5, "--out", tmp_path / "out")[0] == 0
    before = snapshot(tmp_path / "out")
    request.getfixturevalue("no_networks")
    status, _, errors = viewaudit("splat", tiny_scene, "--out", tmp_path / "out")
    assert (status, errors.count("\n"), snapshot(tmp_path / "out")) == (2, 1, before)
    assert "VIEWAUDIT_NETWORKS" in errors


def test_previews_show_this_run_and_the_scores_include_masks_and_leakage(tiny_scene, tmp_path, viewaudit):
    command = "splat", tiny_scene, "--steps", 40, "--out", tmp_path, "--json", "--method"
    metrics = [row["metric"] for row in json.loads(viewaudit(*command, "robust-filter")[1])]
    assert metrics == ["psnr", "ssim", "lpips", "mask_iou", "mask_precision", "mask_recall", "leakage"]
    (run,) = tmp_path.glob("results/splat-*")
    photo, overlay, mask = (
        np.array(Image.open(folder / "2clutter000.png"))
        for folder in (tiny_scene / "images", run / "overlays", run / "masks")
    )
    assert np.array_equal((photo != overlay).any(axis=-1), mask == 0)
    frames = [
        np.array(frame, float) for frame in ImageSequence.Iterator(Image.open(tmp_path / "splats-fly-through.webp"))
    ]
    assert len(frames) > 48
    assert np.abs(frames[0] - frames[-1]).mean() > 2 * np.abs(np.diff(frames, axis=0)).mean() > 0

    previews = {"splats-curves.png", "splats-fly-through.webp", "splats-test-views.png"}
    assert {path.name for path in tmp_path.glob("splats-*")} == {*previews, "splats-mask-overlays.png"}
    assert viewaudit(*command, "3dgs")[0] == 0
    assert {path.name for path in tmp_path.glob("splats-*")} == previews


def test_the_authors_features_are_used_unless_clutter_is_pasted(tiny_scene, tmp_path, viewaudit):
    scene, cutouts = shutil.copytree(tiny_scene, tmp_path / "scene"), tmp_path / "cutouts"
    (scene / "SD").mkdir()
    cutouts.mkdir()
    for photo in scene.glob("images/2clutter*"):
        np.save(scene / "SD" / f"{photo.stem}.npy", np.ones((1280, 50, 50), np.float32))
    command = "splat", scene, "--steps", 3, "--out", tmp_path / "out"
    assert "features from the capture's SD/ files" in viewaudit(*command)[2]
    assert not list(tmp_path.glob("out/results/features-*"))
    status, _, errors = viewaudit(*command, "--features", "files", "--paste-clutter", cutouts)
    assert (status, "never saw the pasted clutter" in errors) == (2, True)


def test_a_killed_command_resumes_to_the_same_file(tiny_scene, tmp_path, viewaudit):
    command = ["splat", str(tiny_scene), "--method", "robust-filter", "--ubp", "--steps", "400", "--out"]
    eager = "from viewaudit import cli, resume; resume.ResumeFile.__init__.__defaults__ = (0.1,); cli.main()"
    with subprocess.Popen([sys.executable, "-c", eager, *command, tmp_path / "killed"]) as process:
        while not list(tmp_path.glob("killed/results/.splat-*/.resume")):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    for out in ("killed", "whole"):
        assert viewaudit(*command, tmp_path / out)[0] == 0
    assert json.loads(next(tmp_path.glob("killed/results/splat-*/run.json")).read_bytes())["resumed"]
    assert (tmp_path / "killed" / "splats.ply").read_bytes() == (tmp_path / "whole" / "splats.ply").read_bytes()
