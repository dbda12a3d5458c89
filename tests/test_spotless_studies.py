"""The plan of experiments, its tables and its verdicts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from synthetic import blob_capture, revealing_features

from viewaudit.audit import spotless_study
from viewaudit.audit.claims import verdict_rows
from viewaudit.audit.publishing import committed_laptop, splat_manifest, study
from viewaudit.audit.splat_items import splat_items
from viewaudit.audit.spotless_claims import COMPARISONS
from viewaudit.audit.spotless_plan import CRAB_1, FULL, MAIN, RIVAL_NAMES, RIVALS, STUDIES, UNCLUTTERED, variants
from viewaudit.audit.spotless_tables import LAYOUTS, study_table
from viewaudit.audit.tables import build_tables
from viewaudit.audit.workbook import open_workbook
from viewaudit.data.capture_files import find_capture
from viewaudit.data.colmap import read_capture, write_capture
from viewaudit.runs.file_hashes import hash_json
from viewaudit.runs.fingerprints import describe
from viewaudit.runs.profiles import PROFILES
from viewaudit.splatting.training import train
from viewaudit.spotless.recipes import build_plugins

PAIRS = {pair for pairs in STUDIES.values() for pair in pairs}


def test_every_ablation_really_changes_the_training(tmp_path):
    capture, recipes = blob_capture(8), variants("paper", 24)
    features, outcomes = revealing_features(capture, tmp_path), {}
    for name in {name for own in ("ablations", "design", "unablated") for _, name in STUDIES[own]}:
        plugins = build_plugins(recipes[name], 8, features, 0)
        errors = train(capture, recipes[name].splat, plugins, device=torch.device("cpu")).errors
        assert errors.isfinite().all(), name
        outcomes.setdefault(tuple(errors.tolist()), []).append(name)
    assert [names for names in outcomes.values() if len(names) > 1] == []


def test_the_committed_runs_are_the_whole_plan_under_todays_recipes():
    runs, sizes = committed_laptop().splats, PROFILES["laptop"].splatting
    recipes = variants(sizes.recipe, sizes.steps)
    assert (set(runs), set(LAYOUTS)) == ({pair for pair in PAIRS if pair[0] not in (CRAB_1, UNCLUTTERED)}, set(STUDIES))
    for (scene, name), own in runs.items():
        assert [run.config["seed"] for run in own] == list(range(sizes.seeds))
        for run in own:
            assert run.config["recipe"] == describe(recipes[name])
            assert f" {scene} " in run.config["source"]["files"]["name"]
            assert run.record["values_sha256"] == hash_json(run.values)
    assert set(verdict_rows([own for own in COMPARISONS if own.claim != "S13"], splat_items(runs)).n) <= {3, 9}


@pytest.mark.parametrize("own", COMPARISONS, ids=lambda own: own.claim)
def test_made_up_evidence_decides_each_comparison_either_way(own):
    pairs = [*PAIRS, *((RIVALS, method) for method in (FULL, *RIVAL_NAMES.values()))]
    rows = [(scene, method, seed, f"{scene} {seed}") for scene, method in pairs for seed in range(3)]
    items = pd.DataFrame(rows, columns=["scene", "method", "position", "unit"])
    raised = (items.method == own.first.method) & items.scene.isin(own.first.scenes)
    lowest, highest = own.bounds
    neutral = float(own.ratio)  # what the comparison gives when both sides are equal
    shifts = {
        "direction holds": (lowest + min(highest, lowest + 4)) / 2 - neutral,
        "contradicted": lowest - 1 - neutral,
    }
    for expected, shift in shifts.items():
        for metric in (own.first.metric, own.second.metric):
            items[metric] = np.random.default_rng(len(metric)).normal(1, 0.001, len(items))
        items.loc[raised, own.first.metric] += shift
        assert verdict_rows([own], items).verdict.item() == expected


def test_a_study_gives_the_mean_and_deviation_over_seeds():
    runs = committed_laptop().splats
    psnrs = [np.mean(run.values["items"]["psnr"]) for run in runs[MAIN, "SLS-agg"]]
    (row,) = study_table("masks", runs).where(method="SLS-agg").cells()
    assert row[1] == f"{np.mean(psnrs):.2f} ± {np.std(psnrs, ddof=1):.2f}"


def test_a_users_capture_replaces_the_main_scene_and_the_rest_is_marked_as_committed(tiny_scene, tmp_path):
    overrides = {"splatting": {"captures": tiny_scene, "steps": 3, "seeds": 1, "studies": ["compression", "thin"]}}
    book = open_workbook("laptop", tmp_path, overrides)
    assert spotless_study.planned_studies(book) == ["compression"]
    own, borrowed = study(book, "compression"), study(book, "thin")
    assert ("committed" in own.markdown(), tiny_scene.name in own.labels["measured"]) == (False, True)
    assert "committed laptop" in borrowed.title
    assert "not by this notebook" in borrowed.labels["measured"]


def test_the_control_for_our_rule_has_the_papers_thresholds():
    residuals, found = torch.linspace(0, 1, 400).view(20, 20), []
    for name in ("default SLS-mlp with quantiles", "paper SLS-mlp"):
        mask = build_plugins(replace(variants("paper", 10)[name], method="robust-filter"), 1, None, 0)[0]
        mask.histogram.update(residuals)
        found.append(mask.thresholds(residuals))
    torch.testing.assert_close(*found)


def test_captures_of_one_name_stay_apart_and_clean_ones_need_no_clean_twins(tiny_scene, tmp_path):
    copies = [tmp_path / parent / "dense" for parent in "ab"]
    for copy in copies:
        capture = read_capture(find_capture(tiny_scene))
        write_capture(copy, capture.train + capture.test, capture.points, capture.point_colours)
    settings = {"captures": copies, "steps": 2, "studies": "compression"}
    unsure = open_workbook("quick", tmp_path / "out", {"splatting": settings})
    assert set(build_tables(splat_manifest(unsure))["spotless_verdicts"].rows.verdict) == {"not run"}
    clean = open_workbook("quick", tmp_path / "out", {"splatting": settings | {"already_clean": True}})
    assert set(study(clean, "compression").rows.capture) == {"dense (1)", "dense (2)"}
