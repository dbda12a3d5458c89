"""Models and transforms as other tools and editors save them, the limits, and the exported file."""

import json
import shutil
import sys

import numpy as np
import pycolmap
import pytest
import torch
import trimesh
from capped_python import printed_under_cap
from PIL import Image

from viewaudit.data.capture_files import MAX_VIEWS, find_capture
from viewaudit.data.colmap import read_capture
from viewaudit.data.colmap_models import has_points
from viewaudit.data.transforms import read_transforms
from viewaudit.errors import UserError
from viewaudit.splatting.gaussians import Gaussians


@pytest.fixture
def scene(tiny_scene, tmp_path):
    """With a text model in sparse/."""
    folder = shutil.copytree(tiny_scene, tmp_path / "scene", ignore=shutil.ignore_patterns("0"))
    pycolmap.Reconstruction(tiny_scene / "sparse" / "0").write_text(folder / "sparse")
    return folder


def write_frames(folder, names, **shared):
    frames = [{"file_path": name, "transform_matrix": np.eye(4).tolist()} for name in names]
    (folder / "transforms.json").write_text(json.dumps(shared | {"frames": frames}))
    return folder / "transforms.json"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_text_model_from_windows_with_spaces_in_names_and_no_blank_lines(encoding, scene, tiny_scene):
    for file in (scene / "sparse").iterdir():
        text = file.read_text().replace("\n\n", "\n").replace("1extra000", "1extra 0 照")
        file.write_bytes(text.strip().replace("\n", "\r\n").encode(encoding))
    (scene / "images" / "1extra000.png").rename(scene / "images" / "1extra 0 照.png")
    found, plain = (read_capture(find_capture(folder)) for folder in (scene, tiny_scene))
    np.testing.assert_array_equal(found.points, plain.points)
    for ours, theirs in zip(found.train + found.test, plain.train + plain.test, strict=True):
        np.testing.assert_array_equal([*ours.viewmat.flat, *ours.K.flat], [*theirs.viewmat.flat, *theirs.K.flat])


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("images", "images: 20", "images: 21", "holds 20"),
        ("images", "1extra000", "2clutter000", "one photo twice"),
        ("cameras", " 48 36 ", " 0 0 ", "a side must be"),
        ("cameras", " 48 36 ", " 48000000000 36000000000 ", "a side must be"),
    ],
)
def test_a_model_that_lies_is_refused(name, old, new, message, scene):
    file = scene / "sparse" / f"{name}.txt"
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        read_capture(find_capture(scene))


def test_an_empty_file_of_cameras_is_the_one_named(scene):
    (scene / "sparse" / "cameras.txt").write_text("")
    with pytest.raises(UserError, match=r"cameras\.txt .* holds no camera"):
        read_capture(find_capture(scene))


def test_a_failure_to_triangulate_is_named(scene, tmp_path, viewaudit):
    assert has_points(scene / "sparse")
    (scene / "sparse" / "points3D.txt").write_text("")
    errors = viewaudit("splat", scene, "--method", "3dgs", "--steps", 1, "--out", tmp_path / "out")[2]
    assert "No points could be triangulated" in errors  # these photos are too small for SIFT


def test_angles_alone_take_the_photos_size_and_a_photo_posed_upright_is_turned(tmp_path):
    (tmp_path / "images").mkdir()
    (exif := Image.Exif())[274] = 6
    pixels = np.random.default_rng(0).integers(0, 255, (20, 40, 3), np.uint8)
    for name in "abc":
        Image.fromarray(pixels).save(tmp_path / "images" / f"{name}.png", exif=exif)
    write_frames(tmp_path, "abc", camera_angle_x=np.pi / 2)
    np.testing.assert_allclose(read_capture(find_capture(tmp_path)).test[0].K, [[20, 0, 20], [0, 20, 10], [0, 0, 1]])
    write_frames(tmp_path, "abc", w=20, h=40, fl_x=30, k1=None)
    np.testing.assert_array_equal(read_capture(find_capture(tmp_path)).test[0].image, np.rot90(pixels, -1))


def test_nerfstudios_distortion_is_used_or_refused(tmp_path):
    lens = {"w": 40, "h": 20, "fl_x": 30}
    (frame,) = read_transforms(write_frames(tmp_path, "a", **lens, distortion_params=[0.1, 0.2, 0.3, 0, 0.01, 0.02]))
    assert frame.camera.params[4:9].tolist() == [0.1, 0.2, 0.01, 0.02, 0.3]
    with pytest.raises(UserError, match="k4 means"):
        read_transforms(write_frames(tmp_path, "a", **lens, k4=0.1))


def lens_by_hand(x, y, k1, k2, p1=0, p2=0, k3=0, k4=0, k5=0, k6=0):
    """OpenCV's rational model, as its documentation gives it."""
    r2 = x * x + y * y
    radial = (1 + k1 * r2 + k2 * r2**2 + k3 * r2**3) / (1 + k4 * r2 + k5 * r2**2 + k6 * r2**3)
    return x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x), y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y


@pytest.mark.parametrize("factor", [1, 2])
@pytest.mark.parametrize(
    ("model", "focals", "terms"),
    [("RADIAL", [180], [-0.2, 0.08]), ("FULL_OPENCV", [180, 190], [0.3, -0.1, 0.01, -0.02, 0.2, 0.1, 0.15, -0.25])],
)
def test_every_undistorted_pixel_comes_from_where_the_lens_put_it(model, focals, terms, factor, tmp_path):
    (tmp_path / "images").mkdir()
    (tmp_path / "sparse").mkdir()
    rows, columns = np.indices((180, 240), np.uint8)
    for name in "abc":  # each pixel's colour is its own place
        Image.fromarray(np.dstack([columns, rows, rows])).save(tmp_path / "images" / f"{name}.png")
    camera = " ".join(map(str, [1, model, 240, 180, *focals, 116, 93, *terms]))
    poses = "".join(f"{number} 1 0 0 0 0 0 0 1 {name}.png\n\n" for number, name in enumerate("abc"))
    for name, text in {"cameras": camera, "images": poses, "points3D": ""}.items():
        (tmp_path / "sparse" / f"{name}.txt").write_text(text)
    view = read_capture(find_capture(tmp_path, factor)).test[0]
    v, u = np.indices(view.image.shape[:2]) + 0.5
    x, y = lens_by_hand((u - view.K[0, 2]) / view.K[0, 0], (v - view.K[1, 2]) / view.K[1, 1], *terms)
    errors = view.image[..., :2] + 0.5 - np.dstack([focals[0] * x + 116, focals[-1] * y + 93])
    assert np.abs(errors).max() < 1.5
    assert errors.std() < 0.45  # rounding alone gives 0.29


@pytest.mark.parametrize(
    ("lists", "train", "test", "words"),
    [
        ({"train": "abc", "val": "d", "test": "e"}, "abc", "e", "train_filenames and tested on test_filenames"),
        ({"train": "abc", "val": "d", "test": "ab"}, "abc", "d", "tested on val_filenames"),
        ({"train": "abc", "test": "cd"}, "abc", "d", "less 1 that it also lists for training"),
        ({"train": "abc", "test": ""}, "abc", "de", "tested on the unlisted photos"),
        ({"test": "b", "val": "c"}, "ade", "b", "trained on the unlisted photos"),
        ({"train": "abcde", "test": "a"}, None, None, "leaves no photo out of training"),
        ({"train": "az", "test": "b"}, None, None, "z.jpg in train_filenames, but has no frame"),
    ],
)
def test_nerfstudios_lists_are_the_split(lists, train, test, words, tmp_path):
    (tmp_path / "images").mkdir()
    for name in "abcde":
        Image.new("RGB", (40, 20)).save(tmp_path / "images" / f"{name}.png")
    keys = {f"{role}_filenames": [f"./images/{name}.jpg" for name in names] for role, names in lists.items()}
    write_frames(tmp_path, "edcba", w=40, h=20, fl_x=30, **keys)
    if train is None:
        with pytest.raises(UserError, match=words):
            read_capture(find_capture(tmp_path))
    else:
        found = read_capture(find_capture(tmp_path))
        assert ["".join(view.name for view in views) for views in (found.train, found.test)] == [train, test]
        assert words in found.split


@pytest.mark.skipif(sys.platform != "linux", reason="needs a memory cap")
@pytest.mark.parametrize(("count", "message"), [(MAX_VIEWS + 1, "10,001 photos"), (90, "4.3 billion pixels")])
def test_a_capture_past_a_limit_is_refused_under_a_memory_cap(count, message, tmp_path):
    (tmp_path / "images").mkdir()
    Image.new("1", (8000, 6000)).save(tmp_path / "photo.png")
    for index in range(90):
        shutil.copy(tmp_path / "photo.png", tmp_path / "images" / f"{index}.png")
    write_frames(tmp_path, map(str, range(count)), w=8000, h=6000, fl_x=6000)
    imports = "import pycolmap; from viewaudit.data import capture_files, colmap"
    work = """try:
    colmap.read_capture(capture_files.find_capture(Path(sys.argv[1]), 1))
except colmap.UserError as error:
    print(error)"""
    assert message in printed_under_cap(imports, work, tmp_path)[0]


def test_another_reader_finds_every_field_where_the_original_viewer_does(tmp_path):
    shapes = {"means": [3], "scales": [3], "quats": [4], "opacities": [], "sh0": [1, 3], "shN": [15, 3]}
    p = {
        name: torch.randn(5, *shape, generator=torch.Generator().manual_seed(len(name)))
        for name, shape in shapes.items()
    }
    Gaussians(p, 1).write_ply(tmp_path / "a.ply")
    with (tmp_path / "a.ply").open("rb") as file:
        rows = trimesh.exchange.ply.load_ply(file)["metadata"]["_ply_raw"]["vertex"]["data"]
    expected = dict(zip("xyz", p["means"].T, strict=True)) | {f"n{axis}": torch.zeros(5) for axis in "xyz"}
    expected |= {f"f_dc_{c}": p["sh0"][:, 0, c] for c in range(3)}
    expected |= {f"f_rest_{15 * c + k}": p["shN"][:, k, c] for c in range(3) for k in range(15)}
    expected |= {"opacity": p["opacities"]} | {f"scale_{i}": p["scales"][:, i] for i in range(3)}
    expected |= {f"rot_{i}": p["quats"][:, i] for i in range(4)}
    assert rows.dtype == np.dtype([(name, "<f4") for name in expected])
    assert all(np.array_equal(rows[name], values) for name, values in expected.items())
    p["means"][1:] = torch.nan
    with pytest.raises(UserError, match="only 1 of 5"):
        Gaussians(p, 1).write_ply(tmp_path / "a.ply")
