"""The `paper` profile: its plan, its dry run, and the whole of it on miniature data."""

import copy
import json
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import miniature
import pandas as pd
import pytest
from clusters import dask_cluster
from released_layouts import save_folder, tiny_networks
from rendered import write_objaverse

from viewaudit.audit import spotless_study
from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.audit.manifest import MANIFEST, read_manifest
from viewaudit.audit.paper_scenes import SCENES
from viewaudit.audit.preflight import check_workbook
from viewaudit.audit.publishing import committed_laptop, whole_manifest
from viewaudit.audit.spotless_plan import FIGURE_8, FULL, MAIN
from viewaudit.audit.spotless_tables import spotless_tables
from viewaudit.audit.workbook import open_workbook
from viewaudit.audit.workload import workload
from viewaudit.audit.zero123_trainings import finetuned
from viewaudit.errors import UserError
from viewaudit.geometry.cameras import CameraBand
from viewaudit.metrics.perceptual import trunk_file
from viewaudit.runs.executors import Executor
from viewaudit.runs.profiles import load_profile

ROOT = Path(__file__).parents[1]
# Only counts shrink. The recipes, scenes, factors, splits, networks and studies are the profile's own.
SHRUNK = {
    "objects.targets": 2,
    "scenes.targets": 2,
    "scenes.count": 1,
    "finetuning.views": 3,
    "finetuning.steps": 2,
    "finetuning.batch_size": 3,
    "reconstruction.steps": 2,
    "reconstruction.resolution": 8,
    "splatting.steps": 12,
    "splatting.seeds": 1,
}


def options(settings):
    return [word for name, value in settings.items() for word in ("-p", name, value)]


def test_figure_8_is_250_runs_with_each_scenes_own_settings(tmp_path):
    book = open_workbook("paper", tmp_path, {"splatting.studies": ["masks", "recipes"]})
    planned = spotless_study.trainings(book, spotless_study.planned_extents(book))
    assert len({own for name in FIGURE_8 for own in planned[MAIN, name]}) == 250

    def scenes(variant, holds):
        return {SCENES[MAIN][own.capture].name for own in planned[MAIN, variant] if holds(own.recipe.mask)}

    assert scenes(FULL, lambda mask: mask.warm_up_rate == 3e-3) == {"patio", "spot", "patio_high"}
    assert len(scenes(FULL, lambda mask: mask.label_shares == (0.5, 0.9))) == 10
    assert scenes("released SLS-mlp", lambda mask: mask.label_shares == (0.3, 0.8)) == {"spot", "patio_high"}


@pytest.mark.usefixtures("no_networks")
def test_a_dry_run_says_what_is_missing_and_writes_nothing(tmp_path, viewaudit):
    arguments = "run", "--profile", "paper", "-p", "data", tmp_path / "data", "--out", tmp_path / "out"
    status, output, _ = viewaudit(*arguments, "--dry-run")
    wanted = "data fetch robustnerf", "Google Scanned Objects", "cvlab/zero123-weights", "105,000 steps at batch 1,536"
    assert (status, [words for words in wanted if words not in output]) == (0, [])
    assert re.search(r"\d,\d{3} +in all +about \d+ GB", output)
    status, output, _ = viewaudit(*arguments, "--dry-run", "08")
    assert (status, "RobustNeRF" in output, "zero123-weights" in output, "Objaverse" in output) == (
        0,
        True,
        False,
        False,
    )
    status, _, errors = viewaudit(*arguments)
    assert (status, "MipNeRF360 (bicycle" in errors, "--dry-run" in errors) == (2, True, True)
    assert not any(tmp_path.iterdir())


def test_the_dry_run_counts_the_runs_that_the_small_profiles_made(tmp_path):
    assert sum(own.runs for own in workload(open_workbook("quick", tmp_path))) == len(
        list(ROOT.glob("results/*/run.json"))
    )
    made = Counter(run.record["experiment"] for run in committed_laptop().runs.values())
    counted = {own.what.split()[0]: own.runs for own in workload(open_workbook("laptop", tmp_path))}
    expected = made["splat"], made["sjc_field"] + made["plain_field"], made["finetune"]
    assert (counted["splatting"], counted["fields"], counted["trainings"]) == expected


def test_where_the_data_lies_does_not_rename_the_tables(tmp_path):
    assert load_profile("paper", {"data": tmp_path}).name == "paper"
    own = load_profile("paper", {"data": tmp_path, "objects.folder": tmp_path})
    assert (own.name[:6], own.objects.folder, own.scenes.folder) == ("paper-", tmp_path, tmp_path / "rtmv")


def test_a_table_of_some_scenes_leaves_out_the_runs_on_the_others():
    run = committed_laptop().splats[MAIN, "3DGS"][0]
    copies = [replace(run, record=copy.deepcopy(run.record)) for _ in SCENES[MAIN]]
    for own, scene in zip(copies, SCENES[MAIN], strict=True):
        own.config["source"]["files"]["name"] = scene.name
    tables = spotless_tables({(MAIN, "3DGS"): copies, (MAIN, "SLS-mlp"): copies}, [], {})
    assert [tables[f"spotless_{name}"].rows.n.max() for name in ("masks", "ablations", "clean")] == [10, 4, 1]


def test_every_bad_training_render_is_named_at_once(tmp_path):
    root = write_objaverse(ObjectSet(tuple(range(5)), 1, CameraBand()), tmp_path / "views")
    (root / "v1.1" / "001.png").write_bytes(b"cut short")
    (root / "v1.3" / "000.npy").unlink()
    settings = {"base_model": str(save_folder(tiny_networks(posed=False), tmp_path / "base"))}
    book = open_workbook("quick", tmp_path / "out", settings | {"finetuning": {"folder": root, "views": 2}})
    with pytest.raises(UserError, match="Repair the 2 objects"):
        finetuned(book)
    assert next(tmp_path.rglob("unreadable.txt")).read_text().split() == ["v1.1", "v1.3"]


def test_one_paper_can_be_run_alone(tiny_scene, tmp_path, viewaudit):
    settings = {"parts": "spotless", "splatting.captures": tiny_scene, "splatting.factor": 1, "splatting.seeds": 1}
    settings |= {"splatting.steps": 2, "splatting.studies": "compression", "splatting.features": "auto"}
    status, _, errors = viewaudit("run", "11", "--profile", "paper", "--out", tmp_path, *options(settings))
    assert status == 0, errors
    (tables,) = tmp_path.glob("tables/*")
    assert pd.read_csv(tables / "zero123_views.csv").measured.isna().all()
    assert len(pd.read_csv(tables / "spotless_study_compression.csv")) == 6
    assert viewaudit("report", "--out", tmp_path)[0] == 0


class Refusing(Executor):
    def compute(self, jobs):
        pytest.fail(f"{next(iter(jobs))} was computed again")


def test_the_whole_profile_runs_on_a_cluster_from_miniatures_in_the_real_layouts(tmp_path, monkeypatch, viewaudit):
    data, out = tmp_path / "my data", tmp_path / "out"
    miniature.write_scenes(data)
    miniature.write_objects(data)
    miniature.write_networks(tmp_path / "networks")
    trunk_file("vgg")
    monkeypatch.setenv("VIEWAUDIT_NETWORKS", str(tmp_path / "networks"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    check_workbook(open_workbook("paper", out, SHRUNK | {"data": data}))
    # A .ckpt cannot say that its latent is smaller than 32², and 49 steps at that size are slow. Its conversion can.
    before, settings = sorted(data.rglob("*")), SHRUNK | {"data": data, "model": "kxic/zero123-105000"}
    arguments = "run", "--profile", "paper", "--out", out, *options(settings)
    plan = viewaudit(*arguments, "--dry-run")[1]
    assert "Nothing is missing" in plan
    with dask_cluster(tmp_path / "dask", 1, 1, OMP_NUM_THREADS="1", NUMBA_NUM_THREADS="1") as (address, _):
        status, _, errors = viewaudit(*arguments, "--scheduler", address)
    assert status == 0, errors
    assert len(list(out.glob("results/notebooks/*/*.ipynb"))) == 12
    assert int(re.search(r"(\d+) +in all", plan)[1]) == len(list(out.glob("results/*/run.json")))
    assert sorted(data.rglob("*")) == before

    (tables,) = out.glob("tables/*")
    book = open_workbook("paper", out, settings)
    book.store.executor = Refusing()
    assert whole_manifest(book).roles == read_manifest(tables / MANIFEST, book.store).roles

    def unmeasured(name):
        rows = pd.read_csv(tables / f"{name}.csv")
        return set(rows[rows.published.notna() & rows.measured.isna()].method)

    by_scene = (f"spotless_{name}_by_scene" for name in ("masks", "main", "released"))
    for name in ("spotless_masks", "spotless_ablations", "spotless_clean", "spotless_compression", *by_scene):
        assert unmeasured(name) == set(), name
    assert unmeasured("zero123_views") == {"DietNeRF"}  # ours is called DietNeRF-style
    assert unmeasured("zero123_shapes") == unmeasured("zero123_scene_shapes") == {"Point-E", "MCC"}
    assert unmeasured("zero123_scene_views") == {"DietNeRF"}
    assert unmeasured("zero123_data_scale") == {"DietNeRF", "SJC-I"}  # the paper repeats these two from Table 1
    assert pd.read_csv(tables / "zero123_scene_views.csv").query("metric == 'fid'").measured.min() > 0
    counts = [pd.read_csv(tables / f"spotless_{name}.csv").n.max() for name in ("masks", "ablations", "clean")]
    assert counts == [10, 4, 1]

    compressions = pd.read_csv(tables / "spotless_verdicts.csv").query("claim.str.contains('2 to 4.5')")
    assert compressions.n.tolist() == [len(miniature.MIPNERF360)]

    evaluated = json.loads((tables / "evaluated.json").read_text())
    assert evaluated["objects"]["views"]["objects"] == [f"Object_{n}/meshes/model.obj" for n in (0, 1)]
    found = {name: (own["factor"], own["test_views"]) for name, own in evaluated["captures"].items()}
    assert len(found) == 18
    assert [found[name] for name in ("android", "spot", "garden", "room")] == [
        (8, ["1extra000"]),
        (8, ["IMG_0000"]),
        (4, ["DSC0000"]),
        (2, ["DSC0000"]),
    ]
    assert viewaudit("report", "--out", out)[0] == 0
