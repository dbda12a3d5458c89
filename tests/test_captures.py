import shutil
from dataclasses import replace

import numpy as np
import pycolmap
import pytest
from PIL import Image

from viewaudit.data.capture_files import find_capture
from viewaudit.data.captures import DISTRACTOR, SHADOW, STATIC, View
from viewaudit.data.clutter import paste_clutter
from viewaudit.data.colmap import read_capture, write_capture
from viewaudit.data.tabletop import Tabletop, tabletop_capture
from viewaudit.errors import UserError
from viewaudit.geometry.cameras import pinhole, project


@pytest.fixture(scope="module")
def table():
    return tabletop_capture(Tabletop(seed=5, occlusion=0.2, views=24, test_views=3, width=64, points=600))


@pytest.fixture
def folder(table, tmp_path):
    write_capture(tmp_path / "scene", table.train + table.test + table.clean, table.points, table.point_colours)
    return tmp_path / "scene"


def test_true_masks_account_for_what_differs_from_the_clean_twin(table):
    truth = np.stack([view.truth for view in table.train])
    change = np.stack([a.image.mean(-1) - b.image.mean(-1) for a, b in zip(table.train, table.clean, strict=True)])
    assert table.occlusion == pytest.approx(0.2, abs=0.04)
    assert np.abs(change[truth == STATIC]).mean() < 1 < 20 < np.abs(change[truth == DISTRACTOR]).mean()
    assert (truth == SHADOW).mean() > 0.01
    assert (change[truth == SHADOW] < 0).all()


def test_no_test_camera_is_a_training_camera(table):
    assert min(np.abs(a.viewmat - b.viewmat).max() for a in table.test for b in table.train) > 0.01


def test_the_points_have_the_colour_of_the_pixels_that_they_project_to(table):
    view, own = table.train[0], slice(0, 25)
    columns, rows = project(table.points[own], view.viewmat, view.K)[0].astype(int).clip(0, (63, 47)).T
    assert np.median(np.abs(view.image[rows, columns] / 255 - table.point_colours[own])) < 0.02


def test_a_written_capture_reads_back_whole(table, folder):
    found = read_capture(find_capture(folder))
    for part in ("train", "test", "clean"):
        for ours, theirs in zip(getattr(table, part), getattr(found, part), strict=True):
            assert ours.name == theirs.name
            assert np.array_equal(ours.image, theirs.image)
            assert np.array_equal(ours.truth, theirs.truth)
            np.testing.assert_allclose(
                [*ours.viewmat.flat, *ours.K.flat], [*theirs.viewmat.flat, *theirs.K.flat], atol=1e-9
            )
    np.testing.assert_allclose(found.points, table.points)


def test_a_text_model_reduced_copies_other_suffixes_and_stray_files(table, folder):
    model = pycolmap.Reconstruction(folder / "sparse" / "0")
    shutil.rmtree(folder / "sparse" / "0")
    model.write_text(folder / "sparse")
    (folder / "images_2").mkdir()
    for file in (folder / "images").iterdir():
        Image.open(file).resize((32, 24)).save(folder / "images_2" / f"{file.stem.upper()}.JPG")
    Image.new("RGB", (32, 24)).save(folder / "images_2" / "0000 stray.png")
    shutil.rmtree(folder / "images")

    view = read_capture(find_capture(folder)).train[1]
    np.testing.assert_allclose(view.K, np.diag([0.5, 0.5, 1]) @ table.train[1].K)
    assert np.abs(view.image - table.train[1].image.reshape(24, 2, 32, 2, 3).mean(axis=(1, 3))).mean() < 12
    with pytest.raises(UserError, match="must be 2 or more"):
        find_capture(folder, 1)


def test_plain_names_hold_out_every_eighth_photo(table, tmp_path):
    views = [replace(view, name=f"IMG_{index:04}") for index, view in enumerate(table.clean)]
    write_capture(tmp_path, views[::-1], table.points, table.point_colours)
    found = read_capture(find_capture(tmp_path))
    assert [view.name for view in found.test] == ["IMG_0000", "IMG_0008", "IMG_0016"]
    assert len(found.train) == 21


@pytest.mark.parametrize("factor", [1, 2])
@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        ("SIMPLE_RADIAL", [150, 96, 78, -0.2]),
        ("OPENCV", [150, 160, 104, 72, 0.2, -0.05, 0.01, -0.01]),
        ("OPENCV_FISHEYE", [150, 150, 100, 75, 0, 0, 0, 0]),
    ],
)
def test_undistortion_puts_a_point_where_the_pinhole_camera_says(model, parameters, factor, table, tmp_path):
    camera = pycolmap.Camera(model=model, width=200, height=150, params=parameters)
    point = np.array([[0.45, -0.3, 1.0]])
    squared = np.square(np.indices((150, 200))[::-1].transpose(1, 2, 0) + 0.5 - camera.img_from_cam(point)).sum(-1)
    dot = np.repeat(255 * np.exp(-squared / 18)[..., None], 3, axis=-1).astype(np.uint8)
    views = [View(f"{index}", dot, np.eye(4), pinhole(200, 150)) for index in range(3)]
    write_capture(tmp_path, views, table.points, table.point_colours)
    stored = pycolmap.Reconstruction(tmp_path / "sparse" / "0")
    for own in stored.cameras.values():
        own.model, own.params = camera.model, camera.params
    stored.write(tmp_path / "sparse" / "0")

    view = read_capture(find_capture(tmp_path, factor)).train[0]
    weights = view.image[..., 0] / view.image[..., 0].sum()
    centre = (np.indices(weights.shape)[::-1] * weights).sum(axis=(1, 2)) + 0.5
    np.testing.assert_allclose(centre, project(point, view.viewmat, view.K)[0][0], atol=0.2)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "images" / "2clutter003.png").unlink(), "2clutter003.png, which is not in"),
        (lambda folder: (folder / "images" / "2clutter003.png").write_bytes(b"\x89PNG"), "Cannot read.*2clutter003"),
        (lambda folder: Image.new("RGB", (48, 64)).save(folder / "images" / "1extra000.png"), "rotated or cropped"),
        (lambda folder: shutil.rmtree(folder / "sparse"), "no COLMAP model"),
        (lambda folder: (folder / "sparse" / "0" / "points3D.bin").unlink(), "incomplete or damaged"),
    ],
)
def test_a_damaged_capture_names_its_fault(damage, message, folder):
    damage(folder)
    with pytest.raises(UserError, match=message):
        read_capture(find_capture(folder, 1))


@pytest.mark.parametrize("name", ["cameras.bin", "images.bin", "points3D.bin"])
@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_cut_off_model_is_refused(name, share, folder):
    file = folder / "sparse" / "0" / name
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(UserError, match=f"{name} is incomplete"):
        read_capture(find_capture(folder))


def test_pasted_clutter_has_its_share_and_leaves_the_test_views_alone(table, tmp_path):
    cutout = Image.new("RGBA", (40, 40))
    cutout.paste((255, 0, 255, 255), (5, 5, 35, 35))
    cutout.save(tmp_path / "square.png")
    pasted = paste_clutter(replace(table, train=table.clean, clean=[]), tmp_path, 0.3, seed=0)
    assert pasted.occlusion == pytest.approx(0.3, abs=0.04)
    assert pasted.test is table.test
    assert pasted.clean is table.clean
    for view in pasted.train:
        assert np.median(view.image[view.truth == DISTRACTOR], axis=0).tolist() == [255, 0, 255]


@pytest.mark.parametrize(("name", "train", "test"), [("plush", 84, 13), ("lund", 25, 4)])
def test_real_captures_load_with_each_point_on_a_pixel_of_its_colour(name, train, test, real_data):
    capture = read_capture(find_capture(real_data / "captures" / name))
    assert (len(capture.train), len(capture.test)) == (train, test)
    model = pycolmap.Reconstruction(real_data / "captures" / name / "sparse" / "0")
    view = capture.train[0]
    entry = next(image for image in model.images.values() if image.name.startswith(view.name + "."))
    points = [model.points3D[seen.point3D_id] for seen in entry.get_observation_points2D()]
    pixels, _ = project(np.array([point.xyz for point in points]), view.viewmat, view.K)
    columns, rows = pixels.astype(int).clip(0, np.array(view.image.shape[1::-1]) - 1).T
    assert np.corrcoef(view.image[rows, columns].mean(-1), [point.color.mean() for point in points])[0, 1] > 0.8
