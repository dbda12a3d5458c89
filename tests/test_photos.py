"""Framing photos as people have them."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from capped_python import printed_under_cap
from PIL import Image, ImageDraw

from viewaudit.data.photos import BRIGHTEST, OBJECT_SHARE, frame_photo
from viewaudit.errors import UserError
from viewaudit.networks import BIREFNET

RED = (200, 0, 0)


def disc_on(background, size=(300, 200)):
    image = Image.new("RGBA", size, background) if isinstance(background, tuple) else background.convert("RGBA")
    ImageDraw.Draw(image).ellipse((100, 60, 220, 140), RED)
    return image


def lawn():
    return Image.fromarray(np.random.default_rng(0).integers((0, 120, 0), (60, 200, 90), (200, 300, 3), np.uint8))


def with_border(image):
    screenshot = Image.new("RGBA", (image.width + 40, image.height + 40), (0, 0, 0, 30))
    screenshot.paste(image, (20, 20))
    return screenshot


@pytest.fixture
def framed(tmp_path):
    def frame(image, size=64, **options):
        image.save(tmp_path / "photo.png", compress_level=1)
        return frame_photo(tmp_path / "photo.png", size, **options).picture.astype(int)

    return frame


@pytest.fixture
def network_file(no_networks, tmp_path, monkeypatch):
    """In the real network's place: one 1×1 Conv, made with onnx.helper, whose logit is 10 (red - green - 1)."""
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    pytest.importorskip("onnxruntime")
    (file := tmp_path / "networks" / BIREFNET / "onnx" / "model.onnx").parent.mkdir(parents=True)
    monkeypatch.setenv("VIEWAUDIT_NETWORKS", str(tmp_path / "networks"))
    return shutil.copy(Path(__file__).parent / "fixtures" / "redness.onnx", file)


@pytest.mark.parametrize(("shape", "size"), [((301, 170), 64), ((20, 33), 256), ((900, 7), 64)])
def test_framing_equals_resizing_the_whole_padded_square(shape, size, framed):
    pixels = np.random.default_rng(0).integers((0, 0, 0, 128), 256, (*shape, 4), np.uint8)
    side = round(max(shape) / OBJECT_SHARE)
    cutout, square = Image.new("RGBA", (2 * side, 2 * side)), Image.new("RGBA", (side, side), "white")
    cutout.paste(Image.fromarray(pixels), (5, 9))
    square.alpha_composite(Image.fromarray(pixels), ((side - shape[1]) // 2, (side - shape[0]) // 2))
    expected = square.convert("RGB").resize((size, size), Image.BOX if side >= size else Image.BICUBIC)
    assert np.abs(framed(cutout, size) - expected).max() <= 1


def test_paper_specks_and_borders_change_nothing(framed):
    clean, white = framed(disc_on((0, 0, 0, 0))), (255, 255, 255)
    specked, dusty = disc_on((0, 0, 0, 0)), disc_on(white)
    for image in (specked, dusty):
        image.paste((0, 0, 0, 255), (5, 5, 8, 8))
        image.putpixel((290, 190), (0, 0, 0, 255))
    papers = [disc_on(paper) for paper in (white, (243, 243, 243), (245, 238, 220), (215, 215, 218))]
    for image in (specked, dusty, *papers, with_border(disc_on(white))):
        assert np.array_equal(framed(image), clean)


def test_a_separate_part_and_a_thin_one_are_kept(framed):
    image = disc_on((0, 0, 0, 0))
    image.paste((0, 0, 255, 255), (20, 90, 32, 102))
    image.paste((0, 0, 255, 255), (220, 100, 290, 101))
    picture = framed(image, 256)
    blue = np.flatnonzero((picture[..., 2] > picture[..., 0] + 50).any(axis=0))
    np.testing.assert_allclose(blue[[0, -1]], 128 + np.array([-128, 128]) * OBJECT_SHARE, atol=1.5)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a memory cap")
def test_a_long_object_is_framed_without_holding_its_square(tmp_path):
    pencil = Image.new("RGBA", (12_000, 240))
    pencil.paste((*RED, 255), (0, 20, 12_000, 220))
    pencil.save(tmp_path / "pencil.png", compress_level=1)
    work = "print((frame_photo(Path(sys.argv[1]), 64).picture.min(axis=-1) < 250).any(axis=0).sum())"
    assert printed_under_cap("from viewaudit.data.photos import frame_photo", work, tmp_path / "pencil.png") == ["40"]


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (Image.new("RGBA", (50, 50)), "shows no object"),
        (Image.new("RGB", (50, 50), "white"), "shows no object"),
        (Image.new("RGBA", (900, 1), RED).crop((0, -5, 900, 5)), "too thin"),
    ],
)
def test_photos_that_show_nothing_are_refused(image, message, framed):
    with pytest.raises(UserError, match=message):
        framed(image)


def test_without_the_extra_a_background_gives_a_message_that_names_it(framed, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    white_on_grey = disc_on((215, 215, 215))
    white_on_grey.paste("white", (60, 40, 110, 160))
    for image in (disc_on(lawn()), with_border(disc_on(lawn())), white_on_grey):
        with pytest.raises(UserError, match=r"photo\.png has a background.*background extra"):
            framed(image)


def test_rembg_gives_what_the_cut_out_gives(network_file, framed):
    clean = framed(disc_on((0, 0, 0, 0)), brightest=BRIGHTEST)
    for image in (disc_on(lawn()), with_border(disc_on(lawn()))):
        assert np.abs(framed(image, brightest=BRIGHTEST) - clean).mean() < 1


def test_a_photo_with_a_background_becomes_a_mesh_in_one_command(network_file, tmp_path, viewaudit):
    disc_on(lawn()).convert("RGB").save(tmp_path / "photo.jpg")
    arguments = "reconstruct", tmp_path / "photo.jpg", "--steps", 30, "--out", tmp_path / "out"
    status, output, errors = viewaudit(*arguments)
    assert (status, str(tmp_path / "out" / "mesh.glb") in output) == (0, True), errors
    seen = tmp_path / "out" / "photo-framed.png"
    assert str(seen) in errors
    red, green, _ = np.array(Image.open(seen), int).transpose(2, 0, 1)
    assert (green - red).max() < 10

    network_file.write_bytes(b"junk")
    assert "Cannot load the network" in viewaudit(*arguments)[2]
    network_file.unlink()
    assert f"The network {BIREFNET} is not on this machine" in viewaudit(*arguments)[2]
