import subprocess
import sys

import imagecodecs
import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

from viewaudit.data.images import write_image
from viewaudit.data.mesh_files import write_mesh
from viewaudit.geometry.shapes import box
from viewaudit.metrics.protocol_files import select_protocols
from viewaudit.metrics.protocols import PROTOCOLS
from viewaudit.metrics.shape_protocols import SHAPE_PROTOCOLS

GREY = np.random.default_rng(0).integers(20, 200, (2, 24, 32), dtype=np.uint8)


@pytest.fixture
def folders(tmp_path):
    """Two pairs, 5 and 10 levels apart."""
    predictions, references = tmp_path / "我的 {pred}", tmp_path / "gt"
    for name, image, shift in zip(("mug/a", "mug/b"), GREY, (5, 10), strict=True):
        write_image(predictions / f"{name}.png", np.dstack([image + shift] * 3))
        write_image(references / f"{name}.png", np.dstack([image] * 3))
    return predictions, references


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


COLOUR = np.random.default_rng(1).integers(0, 256, (2, 24, 32, 3), dtype=np.uint8)
SAVERS = {
    "16-bit.png": lambda path, image: path.write_bytes(imagecodecs.png_encode(image.astype(np.uint16) * 257)),
    "opaque.png": lambda path, image: Image.fromarray(image).convert("RGBA").save(path),
    "float.tif": lambda path, image: tifffile.imwrite(path, image / np.float32(255), photometric="rgb"),
    "float.npy": lambda path, image: np.save(path, image / 255),
    "lossless.webp": lambda path, image: Image.fromarray(image).save(path, lossless=True),
}


@pytest.mark.parametrize("name", SAVERS)
def test_any_lossless_format_scores_as_the_plain_file(name, tmp_path, scores):
    found = []
    for save, suffix in (write_image, "png"), (SAVERS[name], name.split(".")[1]):
        folders = [tmp_path / f"{side}{len(found)}" for side in ("pred", "gt")]
        for folder, image in zip(folders, COLOUR, strict=True):
            folder.mkdir()
            save(folder / f"a.{suffix}", image)
        rows = scores("score", *folders, "--protocol", "all", "--metrics", "psnr,ssim")
        found.append({key: row["value"] for key, row in rows.items()})
    assert found[1] == found[0]


def test_sixteen_bits_are_kept(tmp_path, scores):
    for side, level in {"pred": 30000, "gt": 30010}.items():
        (tmp_path / side).mkdir()
        (tmp_path / side / "a.png").write_bytes(imagecodecs.png_encode(np.full((4, 4, 3), level, np.uint16)))
    row = scores("score", tmp_path / "pred", tmp_path / "gt", "--metrics", "psnr")["viewaudit", "psnr"]
    assert row["value"] == pytest.approx(20 * np.log10(6553.5), abs=0.01)


def test_soft_edges_are_composited_as_each_protocol_says(tmp_path, scores):
    write_image(tmp_path / "pred" / "a.png", np.full((1, 2, 3), 255, np.uint8))
    write_image(tmp_path / "gt" / "a.png", np.array([[[0, 0, 0, 0], [0, 0, 0, 51]]], np.uint8))
    rows = scores(
        "score", tmp_path / "pred", tmp_path / "gt", "--metrics", "psnr", "--protocol", "syncdreamer,eschernet"
    )
    assert [row["value"] for row in rows.values()] == pytest.approx(-10 * np.log10([0.2**2 / 2, 1 / 2]), abs=1e-4)


def test_extras_are_listed_and_nothing_is_written_among_the_data(folders, viewaudit):
    write_image(folders[1] / "mug" / "a-depth.png", GREY[0])
    command = [sys.executable, "-m", "viewaudit", "score", *folders, "--metrics", "psnr"]
    assert "a-depth.png" in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    status, _, errors = viewaudit("score", *folders, "--tables", folders[1] / "tables")
    assert (status, "data folder" in errors) == (2, True)


def test_other_sizes_are_scored_only_when_asked_and_then_named(folders, scores):
    for name, image in zip("ab", GREY, strict=True):
        write_image(folders[1] / "mug" / f"{name}.png", image.repeat(2, 0).repeat(2, 1))
    assert list(scores("score", *folders, "--metrics", "psnr", "--size", "prediction")) == [
        ("viewaudit+size=prediction", "psnr")
    ]


def test_views_of_one_object_are_resampled_together_and_can_be_averaged_first(tmp_path, scores):
    for name, level in {"a/0": 5, "a/1": 5, "a/2": 5, "b/0": 10, "c/0": 20}.items():
        write_image(tmp_path / "pred" / f"{name}.png", np.full((4, 4), level, np.uint8))
        write_image(tmp_path / "gt" / f"{name}.png", np.zeros((4, 4), np.uint8))
    rows = scores("score", tmp_path / "pred", tmp_path / "gt", "--metrics", "psnr", "--protocol", "all")
    assert rows["eschernet", "psnr"]["value"] == pytest.approx(20 * np.log10(25.5))
    assert (rows["viewaudit", "psnr"]["resampled"], rows["viewaudit", "psnr"]["n"]) == ("3 folders", 5)


def test_tables_hold_the_scores_and_each_item(folders, scores, tmp_path):
    row = scores("score", *folders, "--metrics", "psnr,ssim", "--tables", tmp_path / "out")["viewaudit", "psnr"]
    table, items = (pd.read_csv(tmp_path / "out" / f"{name}.csv") for name in ("scores", "scores_items"))
    assert table.measured[0] == pytest.approx(row["value"], rel=1e-5)
    assert row["inputs"]["references"] in table.measured_label[0]
    assert items.query("metric == 'psnr'").set_index("item").measured.to_dict() == pytest.approx(row["items"], rel=1e-5)


@pytest.mark.parametrize("shapes", [False, True])
def test_every_named_protocol_comes_back_from_its_yaml(shapes, viewaudit, tmp_path):
    named = SHAPE_PROTOCOLS if shapes else PROTOCOLS
    (tmp_path / "all.yaml").write_text(viewaudit("protocols", "all", *["--shapes"] * shapes)[1])
    assert select_protocols(tmp_path / "all.yaml", named) == list(named.values())


def test_a_users_protocol_changes_its_base(folders, scores, tmp_path):
    (tmp_path / "mine.yaml").write_text("\ufeffbase: 3dgs\r\nssim_border: reflect\r\n", encoding="utf-8")
    rows = scores("score", *folders, "--metrics", "ssim", "--protocol", f"{tmp_path / 'mine.yaml'},gsplat,3dgs")
    assert rows["mine", "ssim"]["value"] == rows["gsplat", "ssim"]["value"] != rows["3dgs", "ssim"]["value"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ssim_boder: zero", "Did you mean 'ssim_border'?"),
        ("ssim_border: mirror", "ssim_border cannot be 'mirror'"),
        ("ssim_range: -1", "must be positive"),
        ("name: 3dgs", "Two different protocols are called 3dgs"),
        ("", "must hold keys and values"),
        ("a: [", "mine.yaml"),
    ],
)
def test_a_bad_protocol_file_is_named(text, message, folders, viewaudit, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    status, output, errors = viewaudit("score", *folders, "--protocol", tmp_path / "mine.yaml")
    assert (status, output) == (2, "")
    assert message in errors
