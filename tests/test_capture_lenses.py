"""Several lenses in one COLMAP model, at another size than its photos, and memory at ten times the input."""

import math
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from viewaudit.audit.experiments import features
from viewaudit.data.capture_files import find_capture
from viewaudit.data.clutter import CaptureSource
from viewaudit.data.colmap import read_capture
from viewaudit.data.images import write_image
from viewaudit.data.mesh_files import write_mesh
from viewaudit.data.render_sets import Rendering, render_set
from viewaudit.files import write_text
from viewaudit.geometry.shapes import ellipsoid

X, Y = 0.4, -0.25  # a point at depth 1
ANGLE = math.atan(math.hypot(X, Y))
# COLMAP's line for a 100×75 image, and what its lens multiplies the point by.
LENSES = [
    ("PINHOLE 100 75 90 80 48 40", 1),
    ("OPENCV_FISHEYE 100 75 70 75 52 36 0.3 -0.1 0 0", (ANGLE + 0.3 * ANGLE**3 - 0.1 * ANGLE**5) / math.hypot(X, Y)),
]


def write_scene(folder, count):
    """The photos are twice the size that the model was solved at, and each shows the point as a dot."""
    lines = []
    for index in range(count):
        line, bend = LENSES[index % 2]
        fx, fy, cx, cy = (2 * float(own) for own in line.split()[3:7])
        rows, columns = np.indices((150, 200)) + 0.5
        squared = (columns - cx - fx * bend * X) ** 2 + (rows - cy - fy * bend * Y) ** 2
        write_image(folder / "images" / f"IMG_{index:04}.png", np.exp(-squared / 18))
        lines.append(f"{index + 1} 1 0 0 0 {index / 100} 0 0 {index % 2 + 1} IMG_{index:04}.JPG\n\n")
    write_text(folder / "sparse/images.txt", "".join(lines))
    write_text(folder / "sparse/cameras.txt", "".join(f"{n} {line}\n" for n, (line, _) in enumerate(LENSES, 1)))
    write_text(folder / "sparse/points3D.txt", "".join(f"{n} {X} {Y} {n} 9 9 9 0\n" for n in range(1, 9)))
    return find_capture(folder)


def assert_dot_is_where_the_camera_says(image, K):
    weights = image[..., 0] / image[..., 0].sum()
    centre = (np.indices(weights.shape)[::-1] * weights).sum(axis=(1, 2)) + 0.5
    np.testing.assert_allclose(centre, (K @ (X, Y, 1))[:2], atol=0.2)


def test_each_photo_gets_its_own_lens_at_its_real_size(tmp_path):
    views = read_capture(write_scene(tmp_path, 4)).train
    assert [np.diag(view.K)[:2].tolist() for view in views] == [[140, 150], [180, 160], [140, 150]]
    for view in views:
        assert_dot_is_where_the_camera_says(view.image, view.K)


def test_features_are_of_the_undistorted_pixels(tmp_path, monkeypatch):
    def pixels_as_features(images, files, side):
        return (image.transpose(2, 0, 1).astype(np.float32) for image in images)

    own = SimpleNamespace(files=(), extract=pixels_as_features, standardise=False)
    monkeypatch.setitem(features.EXTRACTORS, "pixels", own)
    source = CaptureSource(write_scene(tmp_path / "scene", 4))
    features.features(features.FeatureExtraction(source, "pixels", (), 0), tmp_path)
    for view in source.read().train:
        stored = np.load(tmp_path / features.FEATURES / f"{view.name}.npy").astype(float)
        assert_dot_is_where_the_camera_says(stored.transpose(1, 2, 0), view.K)


def test_the_output_states_the_split(tmp_path, viewaudit):
    write_scene(tmp_path / "scene", 9)
    arguments = "splat", tmp_path / "scene", "--method", "3dgs", "--steps", 2, "--factor", 4, "--out", tmp_path / "out"
    errors = viewaudit(*arguments)[2]
    assert all(words in errors for words in ("7 training views", "every 8th photo by name is held out"))
    write_text(tmp_path / "scene" / "split.json", '{"clutter": [0, 1, 2, 3], "extra": [8]}')
    errors = viewaudit(*arguments)[2]
    assert all(words in errors for words in ("4 training views", "split.json"))


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_ten_times_the_views_cost_only_their_pixels(tmp_path):
    few, many = write_scene(tmp_path / "few", 20), write_scene(tmp_path / "many", 200)
    read_capture(few)
    added = peak_bytes(lambda: read_capture(many)) - peak_bytes(lambda: read_capture(few))
    assert added == pytest.approx(180 * 200 * 150 * 3, rel=0.5)


def test_ten_times_the_objects_are_rendered_in_the_same_memory(tmp_path):
    def peak(count):
        for index in range(count):
            write_mesh(tmp_path / str(count) / f"{index}.ply", ellipsoid((1, 1, 1 + index), sides=60))
        rendering = Rendering(2, 64, None, 0, False)
        return peak_bytes(lambda: render_set(tmp_path / str(count), tmp_path / f"views-{count}", rendering))

    _, few, many = map(peak, (1, 4, 40))
    assert many < 2 * few
