"""The plan of Zero-1-to-3's experiments, what they measure, and their tables and verdicts."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from released_layouts import checkpoint_weights, save_checkpoint, save_folder, tiny_networks
from rendered import write_gso, write_objaverse, write_rtmv
from scipy import stats

from viewaudit.audit import zero123_plan as plan
from viewaudit.audit import zero123_study, zero123_trainings
from viewaudit.audit.claims import verdict_rows
from viewaudit.audit.experiments.consistency import surface_regions
from viewaudit.audit.experiments.finetuning import MODEL
from viewaudit.audit.experiments.novel_views import retrieved
from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.audit.method_names import OURS, SEEN, SURFACE, UNSEEN
from viewaudit.audit.preflight import check_workbook
from viewaudit.audit.publishing import committed_laptop, view_study
from viewaudit.audit.statistics import unpaired_difference
from viewaudit.audit.workbook import open_workbook
from viewaudit.audit.zero123_claims import COMPARISONS
from viewaudit.audit.zero123_fields import field_recipe
from viewaudit.audit.zero123_tables import export_choices, verdict_table, zero123_tables
from viewaudit.errors import UserError
from viewaudit.geometry.cameras import CameraBand, orbit_from_degrees
from viewaudit.geometry.shapes import box
from viewaudit.plots.motion import camera_sliders
from viewaudit.runs.fingerprints import describe, hash_json
from viewaudit.zero123 import load_model
from viewaudit.zero123.checkpoints import save_model
from viewaudit.zero123.disagreement import most_uncertain, squared_disagreement
from viewaudit.zero123.model import ViewModel, add_camera_control

TINY = {"reconstruction": {"objects": 3, "steps": 2, "resolution": 8}, "objects": {"builtin": 3, "targets": 2}}


def test_every_study_runs_and_every_comparison_finds_its_evidence(tmp_path):
    base = ViewModel(plan.MINIATURE)
    torch.nn.init.normal_(base.unet.conv_out.weight, std=0.02)
    torch.nn.init.constant_(base.unet.conv_out.bias, -1)
    for name, model in {"base": base, "posed": add_camera_control(base)}.items():
        model.config = replace(model.config, sampling_steps=1)
        save_model(model, tmp_path / f"{name}.safetensors", {})
    models = {"model": str(tmp_path / "posed.safetensors"), "base_model": str(tmp_path / "base.safetensors")}
    sizes = {"scenes": {"builtin": 3, "targets": 1}, "ablations": {"objects": 200, "steps": 2, "batch_size": 8}}
    runs = zero123_study.all_runs(open_workbook("laptop", tmp_path, TINY | models | sizes))
    tables = zero123_tables(runs)
    assert len(tables) == 5 + 8 + 1
    assert all(table.rows.measured.notna().any() for table in tables.values())
    # After two steps a field is fog, in which the paper's rule finds no surface. It must still count against the rule.
    exports = tables["zero123_study_thresholds"].where(metric="chamfer", method=plan.PAPER_EXPORT)
    assert (exports.rows.n.item(), "are empty" in exports.labels["measured"]) == (3, True)
    assert exports.rows.measured.item() > 0.2
    missing = tables["verdicts"].where(verdict="not run").rows.comparison
    assert missing.str.contains("Point-E|MCC|thin on thresholds").all()  # these three objects have none

    trained = {role: run.record["artefacts"][MODEL] for role, run in runs.items() if role.startswith("trainings/")}
    assert len(set(trained.values())) == len(trained) == 10
    variants = [runs[f"fields/objects/{name}/0"] for name in (*plan.REGULARISERS, *plan.PHOTOS[1:])]
    assert len({run.name for run in variants}) == 7
    assert len({run.record["artefacts"]["field.npy"] for run in variants[:6]}) == 6


def test_the_papers_kind_of_models_data_and_rival_outputs_give_its_tables(tmp_path):
    made, data = ObjectSet((0, 1), 2, CameraBand()), tmp_path / "data"
    (data / "mcc").mkdir(parents=True)
    for index in made.indices:
        np.save(data / "mcc" / f"v1.{index}.npy", made.mesh(index).surface_points(9000, np.random.default_rng(0)))
    overrides = {
        "model": str(save_checkpoint(checkpoint_weights(tiny_networks()), data / "105000.ckpt")),
        "base_model": str(save_folder(tiny_networks(posed=False), data / "variations")),
        "objects": {"folder": write_gso(made, data / "gso"), "targets": 2, "mcc": data / "mcc"},
        "scenes": {"folder": write_rtmv(made, data / "rtmv"), "targets": 1, "count": 1},
        "finetuning": {"folder": write_objaverse(made, data / "views"), "views": 3, "steps": 2, "batch_size": 2},
        "reconstruction": {"objects": 1, "steps": 2, "resolution": 8},
        "zero123": {"studies": ["scenes", "loop"]},
    }
    book = open_workbook("quick", tmp_path / "out", overrides)
    check_workbook(book)
    assert zero123_study.planned_roles(book) == [*plan.ALWAYS, "scene-views", "scene-shapes"]
    shapes = view_study(book, "zero123_shapes")
    assert shapes.where(metric="chamfer", method="MCC").rows.measured.item() < 0.03
    assert "105000 and 2 SJC steps on a grid of latents" in shapes.labels["measured"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("viewaudit.zero123.schedule.ddim_timesteps", lambda *_: [1])  # fifty steps would be slow
        views = view_study(book, "zero123_scene_views")
    assert views.rows.query("metric == 'psnr'").measured.count() == 6
    assert "1 sets of RTMV renders from rtmv" in views.labels["measured"]

    tuned = zero123_trainings.finetuned(book)
    assert (tuned.config["training"]["rate"], load_model(tuned.folder / MODEL).config.image_size) == (1e-4, 64)
    assert (tuned.config["objects"], tuned.config["renders"]["name"]) == (1, "views")  # the other is for validation
    unmeshed = open_workbook("quick", tmp_path / "out", {"objects.folder": data / "views"})
    assert zero123_study.planned_roles(unmeshed) == [
        "views",
        "baselines",
        "protocols",
        "rankings",
        "frechet",
        "sampling",
    ]
    recipes = [field_recipe(book, made, name) for name in (OURS, plan.BOTH, plan.TENFOLD)]
    assert (recipes[0], recipes[2].near_view) == (recipes[1], 1e5)
    (data / "mcc" / "v1.0.npy").unlink()
    with pytest.raises(UserError, match=r"no output for the object 'v1\.0'"):
        check_workbook(book)


def test_the_committed_runs_are_the_whole_plan_under_todays_recipes(tmp_path):
    runs, book = committed_laptop().others, open_workbook("laptop", tmp_path)
    assert {role for role in runs if "/" not in role} == set(zero123_study.EVIDENCE) - set(plan.FID_OF.values())
    assert all(run.record["values_sha256"] == hash_json(run.values) for run in runs.values())
    sets = {"objects": zero123_study.reconstructed_objects(book), "scenes": zero123_study.scored_scenes(book)}
    for role, run in runs.items():
        if role.startswith("fields/"):
            _, kind, method, number = role.split("/")
            assert run.config["objects"] == describe(sets[kind].only(int(number)))
            assert run.config.get("sjc", run.config.get("recipe")) == describe(field_recipe(book, sets[kind], method))
    assert runs["trainings/base"].config["base"] == describe(plan.MINIATURE)
    assert runs[f"trainings/{plan.ALL_OBJECTS}"].config["training"]["steps"] == book.profile.ablations.steps
    assert verdict_table(runs).where(verdict="not run").rows.comparison.str.contains("Point-E|MCC").all()


@pytest.mark.parametrize("own", COMPARISONS, ids=lambda own: own.claim)
def test_made_up_evidence_decides_each_comparison_either_way(own):
    sides = [side for side in (own.first, own.second) if side]
    keys = {(side.scene, method) for side in sides for method in (side.method, side.less) if method}
    items = pd.DataFrame([(*key, n) for key in sorted(keys) for n in range(4)], columns=["scene", "method", "position"])
    raised = (items.method == own.first.method) & (items.scene == own.first.scene)
    (lowest, highest), neutral = own.bounds, float(own.ratio or not own.second)
    for expected, goal in {
        "direction holds": (lowest + min(highest, lowest + 4)) / 2,
        "contradicted": lowest - 0.5,
    }.items():
        for side in sides:
            items[side.metric] = np.random.default_rng(len(side.metric)).normal(1, 1e-4, len(items))
        items.loc[raised, own.first.metric] += goal - neutral
        assert verdict_rows([own], items).verdict.item() == expected


def test_a_claim_to_be_better_wants_distances_low_and_scores_high():
    favourites = dict.fromkeys(("Z1", "Z2", "Z3", "Z6"), OURS) | {"Z5": "all objects", "Z7": "both"}
    favourites |= {"Z4": "1/10 of.*|1/100 of.*|all objects", "Z11": "all objects|.*trained token", "Z13": "a second.*"}
    for own in COMPARISONS:
        if own.claim in favourites and own.paired and own.rule == "above 0":
            better, worse = (
                (own.second, own.first) if own.first.metric in ("lpips", "chamfer") else (own.first, own.second)
            )
            assert re.fullmatch(favourites[own.claim], better.method)
            if own.claim in ("Z4", "Z13"):
                order = [*plan.DATA_SIZES, "one photo", "a second at random", "a second where seeds disagree"]
                assert order.index(better.method) == order.index(worse.method) + 1


def test_objects_and_scenes_are_compared_by_welchs_interval():
    first, second = pd.Series([3.0, 4, 6, 9]), pd.Series([1.0, 2, 2])
    errors = [own.var() / len(own) for own in (first, second)]
    freedom = sum(errors) ** 2 / (errors[0] ** 2 / 3 + errors[1] ** 2 / 2)
    expected = stats.t.interval(0.95, freedom, 5.5 - 5 / 3, sum(errors) ** 0.5)
    assert unpaired_difference(first, second)[1:] == pytest.approx((*expected, 3))


def test_a_rule_chosen_on_other_objects_never_sees_the_one_that_it_is_scored_on():
    ious = {"a": (0.9, 0.1), "b": (0.4, 0.5), "c": (0.3, 0.5)}
    rows = [(plan.SWEPT, unit, rule, 0, 0, iou) for unit, own in ious.items() for rule, iou in enumerate(own)]
    chosen = export_choices(pd.DataFrame(rows, columns=["method", "unit", "threshold", "smoothing", "erosion", "iou"]))
    by_method = chosen.groupby("method").iou.agg(list).to_dict()
    assert by_method == {plan.OTHERS_EXPORT: [0.1, 0.4, 0.3], plan.ORACLE: [0.9, 0.5, 0.5]}


def test_retrieval_counts_a_view_only_for_its_own_camera():
    truths = np.random.default_rng(0).integers(0, 256, (4, 8, 8, 3), np.uint8)
    assert retrieved(truths[[0, 2, 1, 3]] // 2, truths).tolist() == [True, False, False, True]
    assert retrieved(truths[[2] * 4], truths).mean() == 1 / 4


def test_a_cubes_front_is_seen_and_its_side_and_back_are_not():
    orbits = orbit_from_degrees(0, [0, 0, 45, 180], 2)
    regions = surface_regions(box((0.8, 0.8, 0.8)), orbits[0], orbits[1:], 32)
    seen, unseen, surface = (regions[name].sum(axis=(1, 2)) for name in (SEEN, UNSEEN, SURFACE))
    assert (seen / surface).tolist() == [1, 0.5, 0]
    assert (seen + unseen).tolist() == surface.tolist()


def test_the_next_photo_is_where_two_samples_differ_most():
    samples = torch.rand(4, 3, 2, 2, generator=torch.Generator().manual_seed(0))
    pairs = [(samples[a] - samples[b]).square().mean(dim=0) for a in range(4) for b in range(a)]
    torch.testing.assert_close(squared_disagreement(samples), torch.stack(pairs).mean(dim=0))
    images, orbits = ObjectSet((0,), 0, CameraBand()).views(0, 64)
    assert most_uncertain(load_model(), images[0], orbits[0], orbits + np.array([(0, 0, 0), (0, 1.5, 0)])) == 1


def test_a_slider_redraws_the_view():
    asked = []
    sliders = camera_sliders(lambda *camera: asked.append(camera) or np.zeros((4, 4, 3), np.uint8), CameraBand())
    sliders[1].value = -45
    assert asked == [(20, 90, 1.8), (20, -45, 1.8)]
