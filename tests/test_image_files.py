import hashlib
import io
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from viewaudit import auditor
from viewaudit.data.exact_images import read_exactly
from viewaudit.data.images import find_images, open_image, read_header, read_rgba, to_float
from viewaudit.errors import UserError

HEIC = Path(__file__).parent / "fixtures" / "turned.heic"  # BLOCKS, to be shown a quarter turn clockwise
BLOCKS = np.array([[(200, 40, 40), (40, 200, 40)], [(40, 40, 200)] * 2], np.uint8).repeat(32, 0).repeat(48, 1)
CLEAR_RED = np.dstack([BLOCKS, 255 * (BLOCKS[..., 0] < 200).astype(np.uint8)])
PICTURE = Image.fromarray(BLOCKS)
DEEP = BLOCKS.astype(np.uint16) * 257


def tagged(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def assert_both_readers_give(path, expected, levels=0):
    """On average, since lossy formats blur the edges."""
    exact = read_exactly(path)
    assert exact.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    for pixels in exact.pixels, read_rgba(path)[..., : expected.shape[2]]:
        assert pixels.shape == expected.shape
        assert np.abs(255 * to_float(pixels) - expected).mean() <= levels + 1e-4


def paletted():
    return PICTURE.quantize(3)


def other_profile():
    """sRGB's, with its red and blue exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")


SAVED = {
    "cmyk.jpg": (lambda path: PICTURE.convert("CMYK").save(path, quality=95), BLOCKS, 1),
    "cmyk.tif": (lambda path: PICTURE.convert("CMYK").save(path), BLOCKS, 0),
    "cmyk-16.tif": (
        lambda path: tifffile.imwrite(path, np.dstack([~DEEP, 0 * DEEP[..., 0]]), photometric="separated"),
        BLOCKS,
        0,
    ),
    "two-pictures.jpg": (
        lambda path: PICTURE.save(path, "MPO", save_all=True, append_images=[PICTURE.reduce(4)], quality=95),
        BLOCKS,
        3,
    ),
    "photo.avif": (lambda path: PICTURE.save(path, quality=95), BLOCKS, 3),
    "turned.HEIC": (lambda path: path.write_bytes(HEIC.read_bytes()), np.rot90(BLOCKS, -1), 3),
    "heic.jpg": (lambda path: path.write_bytes(HEIC.read_bytes()), np.rot90(BLOCKS, -1), 3),
    "png.tif": (lambda path: PICTURE.save(path, "PNG"), BLOCKS, 0),
    "tiff.png": (lambda path: tifffile.imwrite(path, DEEP), BLOCKS, 0),
    "palette.png": (lambda path: (own := paletted()).save(path, transparency=own.getpixel((0, 0))), CLEAR_RED, 0),
    "colour-key.png": (lambda path: PICTURE.save(path, transparency=(200, 40, 40)), CLEAR_RED, 0),
    "rgba-16.png": (lambda path: path.write_bytes(imagecodecs.png_encode(CLEAR_RED * np.uint16(257))), CLEAR_RED, 0),
    "grey-alpha.png": (lambda path: Image.fromarray(CLEAR_RED[..., 2:]).save(path), CLEAR_RED[..., [2, 2, 2, 3]], 0),
    "one-bit.png": (lambda path: Image.fromarray(CLEAR_RED[..., 3] > 0).save(path), CLEAR_RED[..., [3, 3, 3]], 0),
    "profile.png": (lambda path: PICTURE.save(path, icc_profile=other_profile()), BLOCKS, 0),
    "bad-exif.png": (lambda path: PICTURE.save(path, exif=b"Exif\0\0damaged!"), BLOCKS, 0),
    "no-such-turn.png": (lambda path: PICTURE.save(path, exif=tagged(0)), BLOCKS, 0),
}


@pytest.mark.parametrize("name", SAVED)
def test_photos_and_scores_see_the_same_picture(name, tmp_path):
    save, expected, levels = SAVED[name]
    save(tmp_path / name)
    assert list(find_images(tmp_path).values()) == [tmp_path / name]
    assert_both_readers_give(tmp_path / name, expected, levels)
    assert read_header(tmp_path / name) == (expected.shape[1::-1], 1)


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "avif", "tif", "16.tif"])
def test_every_orientation_is_applied_once(suffix, tmp_path):
    mirrored = BLOCKS[:, ::-1]
    turns = [(BLOCKS, 0), (mirrored, 0), (BLOCKS, 2), (mirrored, 2), (mirrored, 1), (BLOCKS, 3), (mirrored, 3)]
    for orientation, turn in enumerate([*turns, (BLOCKS, 1)], start=1):
        path = tmp_path / f"{orientation}.{suffix}"
        if suffix == "16.tif":
            tifffile.imwrite(path, DEEP, extratags=[(0x0112, "H", 1, orientation)])
        else:
            PICTURE.save(path, exif=tagged(orientation), **{"quality": 95} if suffix != "tif" else {})
        assert_both_readers_give(path, np.rot90(*turn), 3)
        assert read_header(path) == ((96, 64), orientation)
        assert read_exactly(path).orientation == orientation
        assert open_image(path).getexif().get(0x0112, 1) == 1
        assert np.abs(np.asarray(open_image(path, upright=False), int) - BLOCKS).mean() < 3


def test_a_tiffs_colour_that_is_stored_times_alpha_is_not_darkened_twice(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.full((2, 2, 4), 0.2, np.float32), photometric="rgb", extrasamples=[1])
    assert read_exactly(tmp_path / "a.tif").pixels[0, 0].tolist() == [255, 255, 255, 51]


def test_pillow_images_are_scored_by_their_colours():
    images = [paletted(), PICTURE.convert("CMYK")]
    assert list(auditor.score(images, [BLOCKS] * 2, metrics="psnr")[0].items.values()) == [np.inf] * 2


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "AVIF", "TIFF", "BMP", "HEIC", "EPS"])
@pytest.mark.parametrize("kept", [0, 0.9])
def test_a_damaged_file_gives_one_message(kind, kept, tmp_path):
    if kind != "HEIC":
        PICTURE.save(file := io.BytesIO(), kind)
    content = HEIC.read_bytes() if kind == "HEIC" else file.getvalue()
    (tmp_path / "a.png").write_bytes(content[: int(kept * len(content))])
    for read in open_image, read_exactly:
        with pytest.raises(UserError, match=r"a\.png: it is cut short, damaged"):
            read(tmp_path / "a.png")


@pytest.mark.parametrize("suffix", ["png", "webp", "gif", "tif"])
def test_an_animation_is_a_photo_of_its_first_frame_and_is_not_scored(suffix, tmp_path):
    PICTURE.save(path := tmp_path / f"a.{suffix}", save_all=True, append_images=[PICTURE.rotate(180)], lossless=True)
    assert np.array_equal(open_image(path).convert("RGB"), BLOCKS)
    with pytest.raises(UserError, match="several frames"):
        read_exactly(path)


def png_that_claims(width, height):
    PICTURE.save(file := io.BytesIO(), "PNG")
    content = file.getvalue()
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


@pytest.mark.filterwarnings("error")
def test_the_largest_phone_photos_size_is_read_without_pixels_or_a_warning(tmp_path):
    (tmp_path / "a.png").write_bytes(png_that_claims(16320, 12240))
    assert read_header(tmp_path / "a.png").size == (16320, 12240)


CAPPED = """
import pathlib, resource, sys
import imagecodecs, psutil, tifffile
from viewaudit.data.exact_images import read_exactly
from viewaudit.data.images import find_images, open_image
resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 2**27, resource.RLIM_INFINITY))
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    for read in [read_exactly, open_image][: 1 if path.suffix == ".npy" else 2]:
        try:
            read(path)
        except ValueError as error:
            print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory cap")
def test_an_image_past_the_limit_is_refused_under_a_memory_cap(tmp_path):
    for side in 16_000, 60_000:
        (tmp_path / f"{side}.png").write_bytes(png_that_claims(side, side))
    PICTURE.save(file := io.BytesIO(), "JPEG")
    (tmp_path / "a.jpg").write_bytes(file.getvalue().replace(struct.pack(">HH", 64, 96), b"\x70\0\x70\0"))
    PICTURE.save(file := io.BytesIO(), "GIF", save_all=True, append_images=[PICTURE.rotate(180)])
    (tmp_path / "a.gif").write_bytes(file.getvalue().replace(struct.pack("<HH", 96, 64), b"\0\x70\0\x70"))
    tifffile.imwrite(tmp_path / "a.tif", shape=(16_000, 16_000), dtype=np.uint16)  # the disk holds only the headers
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.uint8, (16_000, 16_000))
    with (tmp_path / "lying.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (9000, 9000, 3)})
    done = subprocess.run([sys.executable, "-c", CAPPED, tmp_path], capture_output=True, text=True, check=True)
    *large, lying = done.stdout.splitlines()
    assert ["more than 250 megapixels" in line for line in large] == [True] * 11
    assert ("cut short" in lying, done.stderr) == (True, "")


def test_a_converted_copy_is_read_in_place_of_the_phones_own_file(tmp_path):
    for name in ("a.HEIC", "a.jpg", "b.heic"):
        (tmp_path / name).touch()
    assert find_images(tmp_path) == {"a": tmp_path / "a.jpg", "b": tmp_path / "b.heic"}
