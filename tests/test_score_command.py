import json

import numpy as np
import pytest
from PIL import Image

from viewaudit.data.images import write_image
from viewaudit.data.mesh_files import write_mesh
from viewaudit.geometry.shapes import box

GREY = np.random.default_rng(0).integers(20, 200, (2, 24, 32), dtype=np.uint8)


@pytest.fixture
def folders(tmp_path):
    """Two pairs, 5 and 10 levels apart."""
    predictions, references = tmp_path / "我的 {pred}", tmp_path / "gt"
    for name, image, shift in zip(("mug/a", "mug/b"), GREY, (5, 10), strict=True):
        write_image(predictions / f"{name}.png", np.dstack([image + shift] * 3))
        write_image(references / f"{name}.png", np.dstack([image] * 3))
    return predictions, references


@pytest.fixture
def scores(viewaudit):
    def run(*arguments):
        status, output, errors = viewaudit(*arguments, "--json")
        assert status == 0, errors
        return {(row["protocol"], row["metric"]): row for row in json.loads(output, parse_constant=pytest.fail)}

    return run


def test_files_are_paired_by_name_however_they_were_saved(folders, scores):
    predictions, references = folders
    (references / "mug" / "a.png").unlink()
    Image.fromarray(GREY[0].astype(np.uint16) * 257).save(references / "mug" / "A.PNG")
    Image.fromarray(GREY[1]).convert("P").save(references / "mug" / "b.png")
    write_image(references / "mug" / "a-depth.png", GREY[0])
    write_image(predictions / "mug" / "a-depth.png", GREY[1])
    write_image(references / "mug" / "b_mask.png", GREY[1])
    (predictions / "mug" / "._a.png").write_bytes(b"junk")
    row = scores("score", *folders, "--metrics", "psnr")["viewaudit", "psnr"]
    assert row["items"] == pytest.approx({"mug/a": 20 * np.log10(51), "mug/b": 20 * np.log10(25.5)}, abs=1e-4)
    assert row["n"] == 2


@pytest.mark.parametrize(("level", "name"), [(0, "black"), (255, "white")])
def test_transparent_references_go_over_the_predictions_background(level, name, tmp_path, scores):
    reference = np.dstack([GREY[0]] * 3 + [255 * (GREY[1] > 100).astype(np.uint8)])
    write_image(tmp_path / "gt" / "a.png", reference)
    write_image(tmp_path / "pred" / "a.png", np.where(reference[..., 3:] > 0, reference[..., :3], np.uint8(level)))
    rows = scores("score", tmp_path / "pred", tmp_path / "gt", "--metrics", "psnr", "--protocol", "all")
    assert rows["3dgs", "psnr"]["value"] == "Infinity"
    assert f"over {name}" in rows["3dgs", "psnr"]["note"]
    assert (rows["syncdreamer", "psnr"]["value"] == "Infinity") == (name == "white")  # it fixes the colour
    swapped = scores("score", tmp_path / "gt", tmp_path / "pred", "--metrics", "psnr")
    assert swapped["viewaudit", "psnr"]["value"] == "Infinity"


def test_an_upside_down_tag_on_one_side_is_ambiguous(folders, viewaudit):
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.fromarray(GREY[0]).save(folders[1] / "mug" / "a.png", exif=exif)
    status, _, errors = viewaudit("score", *folders, "--metrics", "psnr")
    assert status == 2
    assert "EXIF" in errors


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "b.png").unlink(), "b.png has no prediction"),
        (lambda folder: write_image(folder / "mask.png", GREY[0]), "mask.png has no reference"),
        (lambda folder: write_image(folder / "b.png", GREY[0, :20]), "b.png is 32×20"),
        (lambda folder: write_image(folder / "b.jpg", GREY[0]), "have the same name"),
        (lambda folder: (folder / "b.png").write_bytes((folder / "b.png").read_bytes()[:300]), "Cannot read"),
        (lambda folder: [file.unlink() for file in folder.iterdir()], "no images"),
    ],
)
def test_a_bad_folder_is_one_message_and_no_score(damage, message, folders, viewaudit):
    damage(folders[0] / "mug")
    status, output, errors = viewaudit("score", *folders, "--metrics", "psnr")
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors


@pytest.mark.parametrize(
    ("option", "value", "hint"), [("--protocol", "gsplats", "'gsplat'"), ("--metrics", "psrn", "'psnr'")]
)
def test_a_misspelt_name_gets_the_nearest_one(option, value, hint, folders, viewaudit):
    status, _, errors = viewaudit("score", *folders, option, value)
    assert status == 2
    assert f"Did you mean {hint}?" in errors


@pytest.mark.usefixtures("no_networks")
def test_a_missing_network_empties_its_cell_and_is_an_error_alone(folders, scores, viewaudit):
    rows = scores("score", *folders, "--protocol", "all")
    assert rows["gsplat", "psnr"]["value"] > 0
    assert rows["gsplat", "lpips"]["value"] is None
    assert "alexnet" in rows["gsplat", "lpips"]["note"]
    status, _, errors = viewaudit("score", *folders, "--metrics", "lpips")
    assert status == 2
    assert "timm/vgg16.tv_in1k" in errors
    assert "VIEWAUDIT_NETWORKS" in errors


def test_a_network_loads_from_the_chosen_folder(folders, scores, request, tmp_path, monkeypatch):
    from viewaudit.networks import VGG, hub_file

    expected, cached = scores("score", *folders, "--metrics", "lpips"), hub_file(VGG)
    request.getfixturevalue("no_networks")
    (tmp_path / VGG).mkdir(parents=True)
    (tmp_path / VGG / cached.name).symlink_to(cached)
    monkeypatch.setenv("VIEWAUDIT_NETWORKS", str(tmp_path))
    assert scores("score", *folders, "--metrics", "lpips") == expected


def test_score_mesh_turns_a_y_up_file_when_told(tmp_path, scores):
    for name in ("a.glb", "b.ply"):
        write_mesh(tmp_path / name, box((1, 1, 0.5)))
    files = tmp_path / "a.glb", tmp_path / "b.ply"
    assert scores("score-mesh", *files, "--prediction-up", "y")["viewaudit", "iou"]["value"] == 1
    assert scores("score-mesh", *files)["viewaudit", "iou"]["value"] == pytest.approx(1 / 3)


def test_syncdreamers_released_example_has_the_recomputed_values(real_data, scores, monkeypatch):
    from huggingface_hub import constants

    from viewaudit.networks import VGG, hub_file

    hub_file(VGG)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)  # leaves AlexNet alone
    folder = real_data / "published" / "syncdreamer_chicken"
    rows = scores("score", folder / "pred", folder / "gt", "--protocol", "all")
    assert rows["viewaudit", "psnr"]["value"] == pytest.approx(25.413, abs=5e-4)
    assert np.mean(list(rows["viewaudit", "psnr"]["items"].values())[1:]) == pytest.approx(25.091, abs=5e-4)
    assert rows["torchmetrics", "psnr"]["value"] == pytest.approx(25.079, abs=5e-4)
    assert rows["viewaudit", "ssim"]["value"] == pytest.approx(0.88553, abs=5e-6)
    assert rows["viewaudit", "lpips"]["value"] == pytest.approx(0.09541, abs=1e-5)
    assert rows["3dgs", "lpips"]["value"] == pytest.approx(0.07978, abs=1e-5)
