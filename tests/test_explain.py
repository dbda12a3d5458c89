import json
from dataclasses import replace

import numpy as np
import pytest
from huggingface_hub import constants
from PIL import Image
from skimage import data, metrics

from viewaudit import auditor
from viewaudit.data.images import write_image
from viewaudit.errors import UserError
from viewaudit.geometry.shapes import box, ellipsoid
from viewaudit.metrics.perceptual import trunk_file
from viewaudit.metrics.protocols import PROTOCOLS
from viewaudit.metrics.ranking import rank_scores
from viewaudit.metrics.shape_pairs import ShapePair
from viewaudit.metrics.shape_protocols import SHAPE_PROTOCOLS
from viewaudit.metrics.variations import variations


def cut_outs(rng, side=32):
    """Float predictions on white, and references with soft edges and black under zero alpha."""
    photos = np.stack([data.astronaut()[::8, ::8][row:, row:][:side, :side] for row in rng.integers(30, size=3)])
    alpha = np.clip(side / 8 - np.hypot(*(np.indices((side, side)) - side / 2)) / 3, 0, 1)[..., None]
    references = [np.dstack([own * (alpha > 0), 255 * alpha]).astype(np.uint8) for own in photos]
    return photos / 255 * alpha + 1 - alpha + rng.normal(
        0, [[[[0.02]]], [[[0.04]]], [[[0.06]]]], photos.shape
    ), references


@pytest.fixture
def offline(monkeypatch):
    trunk_file("vgg")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)  # leaves AlexNet alone


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize(("metric", "seed"), [*((m, s) for m in ("psnr", "ssim") for s in range(20)), ("lpips", 0)])
def test_blind_a_protocol_drawn_at_random_is_among_the_matches(metric, seed):
    rng = np.random.default_rng(seed)
    images = cut_outs(rng)
    usable = [own for own in PROTOCOLS.values() if metric in own.metrics and (metric != "lpips" or own.lpips == "vgg")]
    true = usable[rng.integers(len(usable))]
    changes = [(change.label, own) for change, own in variations(true, metric) if change.kind == "mistake"]
    for change, secret in [("", true), changes[rng.integers(len(changes))]]:
        printed = f"{auditor.score(*images, replace(secret, name='secret'), metric)[0].value:.{rng.integers(2, 5)}f}"
        found = auditor.explain(*images, metric, printed)
        assert (true.name, change) in [(own.protocol, own.change) for own in found.matches]
        assert len(found.matches) < len(found.tried)


@pytest.mark.parametrize("name", ["viewaudit", "pytorch3d", "meshrcnn"])
def test_blind_a_chamfer_distance_is_explained_whatever_points_it_drew(name):
    shapes = box((1, 0.6, 0.4)), ellipsoid((0.6, 0.3, 0.3))
    printed = f"{ShapePair(*shapes, seed=7).value(SHAPE_PROTOCOLS[name], 'chamfer'):.4g}"
    found = auditor.explain(*shapes, "chamfer", printed, name)
    assert name in [own.label for own in found.matches]
    assert len(found.matches) < len(found.tried) / 2
    assert "drawn at random" in found.summary()


@pytest.fixture
def folders(tmp_path):
    photo = data.astronaut()[::8, ::8]
    write_image(tmp_path / "gt" / "a.png", photo)
    write_image(tmp_path / "pred" / "a.png", np.roll(photo, 1, axis=0))
    return tmp_path / "pred", tmp_path / "gt"


def test_a_real_mistake_with_scikit_image_is_found_and_is_not_called_proof(folders, viewaudit):
    images = (np.asarray(Image.open(folder / "a.png")) / 127.5 - 1 for folder in folders)
    value = f"{metrics.structural_similarity(*images, channel_axis=2, data_range=1):.5f}"
    status, output, errors = viewaudit("explain", *folders, "--metric", "ssim", "--value", value, "--json")
    assert status == 0
    assert "scikit-image with data in [-1, 1] with a range of 1" in [row["protocol"] for row in json.loads(output)]
    assert "not proof" in errors


def test_it_says_when_nothing_explains_a_value(folders, viewaudit):
    arguments = "explain", *folders, "--metric", "ssim", "--value", "0.111"
    assert "Nothing explains ssim = 0.111 ± 0.0005" in viewaudit(*arguments)[1]
    assert json.loads(viewaudit(*arguments, "--json")[1]) == []


def test_a_waterfall_adds_up_and_is_drawn(folders, viewaudit, tmp_path):
    gap = auditor.waterfall(*folders, "ssim", "3dgs", "scikit-image")
    ends = [auditor.score(*folders, name, "ssim")[0].value for name in ("3dgs", "scikit-image")]
    assert sum(step.change for step in gap.steps) == pytest.approx(ends[1] - ends[0])
    moved = [step.choice.split(":")[0] for step in gap.steps if step.change]
    assert moved == ["ssim_window", "ssim_border", "ssim_sample_covariance"]
    plot = tmp_path / "gap.png"
    status, output, _ = viewaudit(
        "explain", *folders, "--metric", "ssim", "--between", "3dgs", "gsplat", "--plot", plot
    )
    assert (status, "ssim_border: zero → reflect" in output, Image.open(plot).format) == (0, True, "PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "either --value"),
        (("--value", "25,413"), "25413 or 25.413"),
        (("--value", "0,877", "--tolerance", "1 %"), "tolerance cannot be"),
        (("--value", "1", "--plot", "a.png"), "--between"),
        (("--between", "3dgs", "gsplats"), "Did you mean 'gsplat'?"),
        (("--value", "1", "--align", "icp"), "choice for images"),
    ],
)
def test_a_bad_request_is_one_message(arguments, message, folders, viewaudit):
    status, output, errors = viewaudit("explain", *folders, "--metric", "ssim", *arguments)
    assert (status, output, message in errors) == (2, "", True)


def flat(*errors):
    return [np.full((4, 4, 3), error, float) for error in errors]


def test_a_ranking_that_hangs_on_averaging_is_found_and_a_sound_one_survives():
    methods = {"uneven": flat(0.001, 0.2, 0.001, 0.2), "steady": flat(0.05, 0.05, 0.05, 0.05), "poor": flat(*[0.5] * 4)}
    ranking = auditor.rank(methods, flat(0, 0, 0, 0), "viewaudit,gsplat,torchmetrics", "psnr")
    (swap,) = ranking.swaps
    assert (swap.first_leads, swap.second_leads) == (["viewaudit", "gsplat"], ["torchmetrics"])
    assert list(ranking.scores["psnr", "torchmetrics"]) == ["steady", "uneven", "poor"]
    del methods["uneven"]
    assert "survives all" in auditor.rank(methods, flat(0, 0, 0, 0), "all", "psnr").summary()


def test_one_copied_view_does_not_win_a_ranking_and_a_chance_lead_is_named():
    methods, truths = {"bad": flat(0, 0.5, 0.5), "good": flat(0.1, 0.1, 0.1)}, flat(0, 0, 0)
    ranking = auditor.rank(methods, truths, "viewaudit,torchmetrics", "psnr")
    assert {key: list(cell) for key, cell in ranking.scores.items()} == {("psnr", "torchmetrics"): ["good", "bad"]}
    assert "for bad, 1 of 3 pairs are identical" in ranking.summary()
    for other, clear in {(0.09, 0.12, 0.1): False, (0.2, 0.21, 0.2): True}.items():
        summary = auditor.rank(methods | {"bad": flat(*other)}, truths, "viewaudit,3dgs", "psnr").summary()
        assert ("clear of chance" not in summary) == clear


@pytest.mark.usefixtures("no_networks")
def test_a_protocol_that_could_not_run_is_an_error_and_not_a_miss(folders):
    with pytest.raises(UserError, match="alexnet"):
        auditor.explain(*folders, "lpips", "0.123", "gsplat")


def test_rows_from_other_scenes_or_protocols_are_never_ranked_together():
    ours = auditor.score(flat(0.1), flat(0), metrics="psnr")
    with pytest.raises(UserError, match="different references"):
        rank_scores({"a": ours, "b": auditor.score(flat(0.1), flat(1), metrics="psnr")})
    with pytest.raises(UserError, match="different protocols"):
        rank_scores({"a": ours, "b": auditor.score(flat(0.1), flat(0), "3dgs", "psnr")})


def test_rank_takes_folders_and_refuses_a_method_with_a_missing_view(folders, viewaudit, tmp_path):
    write_image(tmp_path / "blank" / "a.png", np.zeros((64, 64), np.uint8))
    status, output, errors = viewaudit("rank", tmp_path / "blank", *folders, "--json", "--tables", tmp_path / "out")
    assert (status, "survives" in errors) == (0, True)
    assert {(row["method"], row["rank"]) for row in json.loads(output)} == {("pred", 1), ("blank", 2)}
    for folder in folders:
        write_image(folder / "b.png", np.zeros((64, 64), np.uint8))
    assert "b.png has no prediction" in viewaudit("rank", tmp_path / "blank", *folders)[2]
