"""NeRF On-the-go's layout: transforms.json and split.json, with no points."""

import json
import shutil

import numpy as np
import pycolmap
import pytest
from scipy.spatial import KDTree

from viewaudit.audit.workbook import open_workbook
from viewaudit.audit.workload import workload
from viewaudit.data.capture_files import find_capture
from viewaudit.data.colmap import read_capture, write_capture
from viewaudit.data.images import write_image
from viewaudit.data.tabletop import Tabletop, tabletop_capture
from viewaudit.data.transforms import read_transforms
from viewaudit.errors import UserError

SPLIT = {"clutter": list(range(2, 22)), "extra": [0, 1]}


@pytest.fixture(scope="module")
def table():
    return tabletop_capture(Tabletop(occlusion=0.02, views=20, test_views=2, width=256, points=60_000))


def write_json(path, value, encoding="utf-8"):
    path.write_bytes(json.dumps(value).encode(encoding))


@pytest.fixture
def folder(table, tmp_path):
    frames, folder = [], tmp_path / "patio"
    for index, view in enumerate(table.test + table.train):
        write_image(folder / "images" / f"IMG_{index:04}.png", view.image)
        camtoworld = np.linalg.inv(view.viewmat) @ np.diag([1, -1, -1, 1])
        frames.append({"file_path": f"./images/IMG_{index:04}.JPG", "transform_matrix": camtoworld.tolist()})
    lens = {"w": 1024.0, "h": 768.0, "fl_x": 4 * view.K[0, 0], "fl_y": 4 * view.K[1, 1], "cx": 512, "cy": 384, "k1": 0}
    write_json(folder / "transforms.json", lens | {"frames": frames[7:] + frames[:7]}, "utf-8-sig")
    write_json(folder / "split.json", SPLIT, "utf-16")
    return folder


def edit(folder, change):
    transforms = json.loads((folder / "transforms.json").read_bytes())
    change(transforms)
    write_json(folder / "transforms.json", transforms)


def test_unsorted_frames_get_their_cameras_and_the_split_counts_them_by_name(table, folder):
    found = read_capture(find_capture(folder))
    assert "split.json" in found.split
    for ours, theirs in zip(table.test + table.train, found.test + found.train, strict=True):
        assert np.array_equal(ours.image, theirs.image)
        np.testing.assert_allclose(
            [*ours.viewmat.flat, *ours.K.flat], [*theirs.viewmat.flat, *theirs.K.flat], atol=1e-9
        )


def test_angles_distortion_and_a_lens_for_one_frame(tmp_path):
    frames = [{"file_path": name, "transform_matrix": np.eye(4).tolist()} for name in ("images\\a.b", "c.jpg")]
    frames[1] |= {"k1": 0.1, "k2": -0.02, "p1": 0.01, "p2": 0.003}
    write_json(tmp_path / "t.json", {"w": 200, "h": 100, "camera_angle_x": np.pi / 2, "frames": frames})
    plain, bent = read_transforms(tmp_path / "t.json")
    assert plain.name.stem == "a.b"
    np.testing.assert_allclose(plain.camera.calibration_matrix(), [[100, 0, 100], [0, 100, 50], [0, 0, 1]])
    expected = pycolmap.Camera(
        model="OPENCV", width=200, height=100, params=[100, 100, 100, 50, 0.1, -0.02, 0.01, 0.003]
    )
    point = np.array([[0.6, -0.3, 1]])
    np.testing.assert_allclose(bent.camera.img_from_cam(point), expected.img_from_cam(point))


def test_the_split_still_fits_a_colmap_model_that_lost_a_photo(folder, table, tmp_path):
    capture = read_capture(find_capture(folder))
    write_capture(tmp_path / "posed", capture.test[1:] + capture.train, table.points[:9], table.point_colours[:9])
    shutil.copytree(tmp_path / "posed" / "sparse", folder / "sparse")
    for _ in ("with transforms.json", "and without"):
        found = read_capture(find_capture(folder))
        assert ([view.name for view in found.test], len(found.train)) == (["IMG_0001"], 20)
        (folder / "transforms.json").unlink(missing_ok=True)
    write_image(folder / "images" / "00_preview.png", capture.test[0].image)
    with pytest.raises(UserError, match=r"00_preview\.png has no pose"):
        read_capture(find_capture(folder))


@pytest.mark.parametrize("as_colmap", [False, True])
def test_the_command_triangulates_points_on_the_true_surfaces(as_colmap, folder, table, tmp_path, viewaudit):
    if as_colmap:
        write_capture(folder := tmp_path / "posed", table.test + table.train, np.empty((0, 3)), np.empty((0, 3)))
    book = open_workbook("quick", tmp_path, {"splatting.captures": [folder]})
    assert [own.runs for own in workload(book) if own.what == "triangulations"] == [1]
    options = "--method", "3dgs", "--steps", 3, "--factor", 4, "--out", tmp_path / "out"
    status, _, errors = viewaudit("splat", folder, *options)
    assert (status, "20 training views" in errors) == (0, True), errors
    points, _ = np.load(next(tmp_path.glob("out/results/points-*/points.npy")))
    assert len(points) > 50
    assert np.median(KDTree(table.points).query(points)[0]) < 0.02


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: write_json(f / "split.json", SPLIT | {"extra": [22]}), "numbers from 0 to 21"),
        (lambda f: write_json(f / "split.json", SPLIT | {"extra": [2]}), "IMG_0002.JPG both for training and"),
        (lambda f: write_json(f / "split.json", {"train": [1], "test": [2]}), "under both 'clutter'"),
        (lambda f: write_json(f / "split.json", [1]), "list of whole numbers"),
        (lambda f: (f / "transforms.json").write_text("{"), "not valid JSON"),
        (lambda f: write_json(f / "transforms.json", []), "Cannot take poses"),
        (lambda f: edit(f, lambda t: t.pop("w")), "lacks the key 'w'"),
        (lambda f: edit(f, lambda t: t.update(fl_x=None)), "no focal length"),
        (lambda f: edit(f, lambda t: t.update(camera_model="EQUIRECTANGULAR")), "EQUIRECTANGULAR"),
        (lambda f: edit(f, lambda t: t["frames"][0].update(transform_matrix=np.ones((4, 4)).tolist())), "rotation"),
        (lambda f: (f / "images" / "IMG_0003.png").unlink(), "IMG_0003.JPG, which is not in"),
    ],
)
def test_a_fault_is_named(damage, message, folder):
    damage(folder)
    with pytest.raises(UserError, match=message):
        read_capture(find_capture(folder))
