"""From a folder of phone photos to a capture."""

import shutil

import numpy as np
import pycolmap
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base
from scipy.spatial import procrustes

from viewaudit.data.capture_files import find_capture
from viewaudit.data.colmap import read_capture
from viewaudit.data.colmap_models import read_poses
from viewaudit.data.images import to_uint8
from viewaudit.data.matching import FOLLOWING, RETRIEVED, choose_pairs, unit
from viewaudit.data.phone_photos import capture_names, copy_photos
from viewaudit.data.raytracing import TracedScene
from viewaudit.data.room import laid_table, room
from viewaudit.geometry.cameras import orbit_from_degrees, orbit_viewmats, pinhole, viewmat_centres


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


def test_pairs_grow_with_the_photos_and_find_a_return_to_the_same_place():
    places = unit(np.random.default_rng(0).random((100, 60, 128)) ** 4)
    pairs = choose_pairs(lambda index: places[index % 100], 200, seed=0)
    assert {(index, index + 100) for index in range(100)} <= set(pairs)
    assert len(pairs) <= 200 * (FOLLOWING + RETRIEVED)


def test_generated_photos_get_their_true_cameras_and_the_rest_are_named(tmp_path, viewaudit):
    rng, steps, K = np.random.default_rng(0), np.arange(10), pinhole(320, 240, 1.0)
    scene = TracedScene(room(rng), laid_table(rng))
    viewmats = orbit_viewmats(orbit_from_degrees(30 + 3 * (steps % 2), 7 * steps, np.full(10, 1.7)))
    (walk := tmp_path / "photos" / "第一 圈").mkdir(parents=True)
    focal = round(K[0, 0] / 400 * np.hypot(36, 24))
    for index, viewmat in enumerate(viewmats):
        exif = phone_exif(focal, 6 if index % 3 == 1 else 1)
        Image.fromarray(to_uint8(scene.trace(viewmat, K, 320, 240)[0])).save(
            walk / f"IMG {index}.JPG", exif=exif, quality=95
        )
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
