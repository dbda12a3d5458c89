"""From a folder of phone photos to a capture."""

import shutil
import subprocess
import sys

import numpy as np
import pycolmap
import pytest
from PIL import Image, ImageOps
from PIL.ExifTags import IFD, Base
from scipy.spatial import procrustes

from viewaudit.data.capture_files import find_capture
from viewaudit.data.colmap import read_capture
from viewaudit.data.colmap_models import read_poses
from viewaudit.data.images import to_uint8
from viewaudit.data.matching import FOLLOWING, RETRIEVED, choose_pairs, learn_words, match, unit
from viewaudit.data.phone_photos import capture_names, copy_photos
from viewaudit.data.raytracing import TracedScene
from viewaudit.data.room import laid_table, room
from viewaudit.geometry.cameras import orbit_from_degrees, orbit_viewmats, pinhole, viewmat_centres

K = pinhole(320, 240, 1.0)


def noise(seed, size=(64, 48)):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 255, (6, 8, 3), np.uint8)).resize(size)


def phone_exif(film_focal, orientation=1):
    exif = Image.Exif()
    exif[Base.Orientation] = orientation
    exif.get_ifd(IFD.Exif)[Base.FocalLengthIn35mmFilm] = film_focal
    exif.get_ifd(IFD.GPSInfo)[18] = "SECRET PLACE"
    return exif


def test_a_phones_folder_becomes_upright_photos_without_metadata(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    noise(0, (800, 600)).save(folder / "a.JPG", exif=phone_exif(26, 6), comment="SECRET", quality=95)
    noise(0, (400, 300)).rotate(-90, expand=True).save(folder / "a.png")
    noise(1, (800, 600)).save(folder / "b.jpg", exif=phone_exif(52))
    noise(2).save(folder / "b.png")
    photos = copy_photos(folder, tmp_path, 400, (told := []).append)
    assert told == ["Left out a.png: it is the same picture as a.JPG."]
    assert capture_names(photos) == ["a.jpg", "b.jpg", "b-2.jpg"]
    assert [photo.lens.size for photo in photos] == [(300, 400), (400, 300), (64, 48)]
    assert [photo.lens.focal for photo in photos] == pytest.approx([300.5, 600.9, None], abs=0.1)
    assert not any(b"SECRET" in photo.copy.read_bytes() for photo in photos)


@pytest.mark.parametrize(("unit_code", "density", "orientation"), [(2, 4233.33, 1), (3, 1666.67, 6), (4, 166.667, 1)])
def test_a_cameras_focal_length_comes_from_its_focal_plane(unit_code, density, orientation, tmp_path):
    """A 50 mm lens on a sensor of 36 mm and 6,000 pixels, in a file that an editor has reduced."""
    (folder := tmp_path / "photos").mkdir()
    exif = phone_exif(0, orientation)
    tags = {"FocalLength": 50.0, "ExifImageWidth": 6000, "ExifImageHeight": 4000}
    tags |= {"FocalPlaneXResolution": density, "FocalPlaneResolutionUnit": unit_code}
    exif.get_ifd(IFD.Exif).update({Base[name]: value for name, value in tags.items()})
    noise(0, (900, 600)).save(folder / "a.jpg", exif=exif)
    assert copy_photos(folder, tmp_path, 360, print)[0].lens.focal == pytest.approx(360 * 50 / 36, abs=0.01)


def test_pairs_grow_with_the_photos_and_find_a_return_to_the_same_place():
    places = unit(np.random.default_rng(0).random((100, 60, 128)) ** 4)
    pairs = choose_pairs(lambda index: places[index % 100], 200, learn_words(places.__getitem__, 100, seed=0))
    assert {(index, index + 100) for index in range(100)} <= set(pairs)
    assert len(pairs) <= 200 * (FOLLOWING + RETRIEVED)


def test_matching_finds_planted_twins_and_leaves_strangers_and_repeated_patterns():
    rng = np.random.default_rng(0)
    first, strangers = unit(rng.random((2, 1000, 128)) ** 8)
    order = rng.permutation(1000)[:600]
    twins = unit(first[order] + 0.01 * rng.normal(size=(600, 128)))
    second = np.concatenate([twins, twins[500:], strangers])
    found = match(first, second, learn_words([first, second].__getitem__, 2, seed=0))
    assert set(map(tuple, found)) <= set(zip(order, range(500), strict=False))
    assert len(found) >= 495


@pytest.fixture(scope="module")
def traced():
    """Ten photos from a walk round a table, and their cameras."""
    rng, steps = np.random.default_rng(0), np.arange(10)
    scene = TracedScene(room(rng), laid_table(rng))
    viewmats = orbit_viewmats(orbit_from_degrees(30 + 3 * (steps % 2), 7 * steps, np.full(10, 1.7)))
    return [Image.fromarray(to_uint8(scene.trace(viewmat, K, 320, 240)[0])) for viewmat in viewmats], viewmats


def test_generated_photos_get_their_true_cameras_and_the_rest_are_named(traced, tmp_path, viewaudit):
    photos, viewmats = traced
    (walk := tmp_path / "photos" / "第一 圈").mkdir(parents=True)
    focal = round(K[0, 0] / 400 * np.hypot(36, 24))
    for index, photo in enumerate(photos):
        photo.save(walk / f"IMG {index}.JPG", exif=phone_exif(focal, 6 if index % 3 == 1 else 1), quality=95)
    noise(0).save(walk / "stray.png")
    for name in ("cut.jpg", "clip.MOV"):
        (walk / name).write_bytes(b"\xff\xd8")
    before = sorted(walk.parent.rglob("*"))
    status, output, errors = viewaudit("data", "pose", walk.parent, "--out", tmp_path / "a")
    assert (status, "Posed 10 of 11" in output) == (0, True), errors + output
    assert all(words in errors for words in ("register: 第一 圈/stray.png", "Left out 第一 圈/cut.jpg", "1 .mov"))
    found = np.stack([entry.viewmat for entry in read_poses(tmp_path / "a" / "sparse" / "0")])
    assert procrustes(viewmat_centres(found), viewmat_centres(viewmats))[2] < 2e-3
    shapes = [view.image.shape for view in read_capture(find_capture(tmp_path / "a")).train]
    assert sum(height > width for height, width, _ in shapes) == 3
    assert viewaudit("data", "pose", walk.parent, "--out", tmp_path / "b")[0] == 0
    assert len({(tmp_path / out / "sparse" / "0" / "images.bin").read_bytes() for out in "ab"}) == 1
    assert sorted(walk.parent.rglob("*")) == before
    options = "--steps", 12, "--factor", 4, "--method", "robust-filter", "--out", tmp_path / "splat"
    assert viewaudit("splat", tmp_path / "a", *options)[0] == 0


def test_photos_of_a_second_scene_are_named_as_a_separate_model(traced, tmp_path, viewaudit):
    (folder := tmp_path / "photos").mkdir()
    for index, photo in enumerate(traced[0]):
        photo.save(folder / f"a{index}.png")
        if index < 6:  # no keypoint of a negative matches the photo's
            ImageOps.invert(ImageOps.mirror(photo)).save(folder / f"b{index}.png")
    status, output, errors = viewaudit("data", "pose", folder, "--out", tmp_path / "out")
    assert (status, "Posed 10 of 16" in output, "fall into 2 separate models" in errors) == (0, True, True), errors
    assert f"in a separate model: {', '.join(f'b{index}.png' for index in range(6))}." in errors
    assert {path.stem[0] for path in (tmp_path / "out" / "images").iterdir()} == {"a"}


def test_a_running_jobs_folder_is_spared_and_a_killed_ones_reclaimed(tmp_path, viewaudit):
    (folder := tmp_path / "photos").mkdir()
    (folder / "clip.mov").touch()
    code = (
        "import pathlib, sys; from viewaudit.data.posing import pose_photos;"
        "pose_photos(*map(pathlib.Path, sys.argv[1:]), 256, 0, lambda message: input('paused\\n'))"
    )
    command = [sys.executable, "-c", code, folder, tmp_path / "a"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
        assert job.stdout.readline() == "paused\n"
        (work,) = tmp_path.glob(".posing-*")
        assert "Another run is posing" in viewaudit("data", "pose", folder, "--out", tmp_path / "a")[2]
        job.kill()
    viewaudit("data", "pose", folder, "--out", tmp_path / "b")
    assert (work / "copies").is_dir()
    assert "at least 3" in viewaudit("data", "pose", folder, "--out", tmp_path / "a")[2]
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize(
    ("count", "out", "message"),
    [(2, "new", "at least 3"), (4, "new", "None of the 4"), (4, "photos/new", "data folder"), (4, "", "overwritten")],
)
def test_a_refusal_leaves_nothing(count, out, message, tmp_path, viewaudit):
    (tmp_path / "photos").mkdir()
    for index in range(count):
        noise(index).save(tmp_path / "photos" / f"{index}.png")
    before = sorted(tmp_path.rglob("*"))
    status, _, errors = viewaudit("data", "pose", tmp_path / "photos", "--out", tmp_path / out)
    assert (status, message in errors, sorted(tmp_path.rglob("*"))) == (2, True, before)
    assert "viewaudit data pose" in viewaudit("splat", tmp_path / "photos")[2]


def test_real_photos_get_the_authors_cameras(real_data, tmp_path, viewaudit):
    plush = real_data / "captures" / "plush"
    (tmp_path / "photos").mkdir()
    for path in sorted((plush / "images_8").iterdir())[:12]:
        shutil.copy(path, tmp_path / "photos")
    assert "Posed 12 of 12" in viewaudit("data", "pose", tmp_path / "photos", "--out", tmp_path / "out")[1]
    models = (pycolmap.Reconstruction(folder / "sparse" / "0") for folder in (tmp_path / "out", plush))
    centres = ([i.projection_center() for i in sorted(m.images.values(), key=lambda i: i.name)[:12]] for m in models)
    assert procrustes(*centres)[2] < 2e-3
