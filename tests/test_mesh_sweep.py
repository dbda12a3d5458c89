"""The sweep's kernels against scikit-image, SciPy and the benchmark's plain path."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.measure import marching_cubes

from viewaudit.audit.experiments import mesh_scores
from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.audit.experiments.reconstruction import Fields
from viewaudit.data.objects import builtin_object
from viewaudit.errors import UserError
from viewaudit.geometry import isosurfaces
from viewaudit.geometry.cameras import CameraBand
from viewaudit.geometry.meshes import Mesh
from viewaudit.geometry.voxels import point_cells, solid_voxels
from viewaudit.metrics import shape_pairs
from viewaudit.metrics.shapes import nearest_distances
from viewaudit.metrics.thin_parts import NEAR, thin_points
from viewaudit.zero123.field import COLOURS, LATENTS
from viewaudit.zero123.meshing import DEFAULT_RULE, PAPER_RULE, ExportRule

VOLUMES = {
    "noise": (lambda rng, shape: rng.random(shape), 0.4),
    "blobs": (lambda rng, shape: ndimage.gaussian_filter(rng.random(shape), 1), 0.48),
    "steep": (lambda rng, shape: np.exp(2 * rng.normal(size=shape)), 1.0),
    "two values": (lambda rng, shape: rng.integers(0, 2, shape), 0.5),
    "values on the level": (lambda rng, shape: rng.integers(0, 4, shape), 1.0),
    "values just above the level": (lambda rng, shape: rng.integers(0, 4, shape) / 10, 0.1),
    "a level of zero": (lambda rng, shape: rng.integers(0, 3, shape), 0),
    "no ambiguous cube": (lambda rng, shape: np.ones(shape), 0.5),
}


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return import_module("mesh_sweep")


@pytest.mark.parametrize("fill", [False, True])
@pytest.mark.parametrize("name", VOLUMES)
def test_surfaces_are_scikit_images_in_the_same_order(name, fill):
    (draw, level), rng = VOLUMES[name], np.random.default_rng(0)
    for margins in 0, ((5, 0), (1, 3), (9, 2)):
        values = np.pad(draw(rng, (21, 14, 17)).astype(np.float32), margins)
        padded = np.pad(values, 1)
        if fill:
            inside = padded.astype(float) > level
            padded[ndimage.binary_fill_holes(inside) & ~inside] = values.max()
        vertices, faces, _, _ = marching_cubes(padded, level, gradient_direction="ascent")
        mesh = isosurfaces.Isosurfaces(values).at(level, fill)
        np.testing.assert_array_equal(mesh.faces, faces)
        np.testing.assert_array_equal(mesh.vertices, vertices)


def test_scikit_image_sees_only_a_row_of_cubes(monkeypatch):
    shapes = []

    def noting(volume, *arguments, **options):
        shapes.append(volume.shape[1:])
        return marching_cubes(volume, *arguments, **options)

    monkeypatch.setattr(isosurfaces, "marching_cubes", noting)
    isosurfaces.Isosurfaces(np.random.default_rng(0).random((12, 12, 12), np.float32)).at(0.4, fill=True)
    assert set(shapes) == {(2, 2)}


def test_levels_outside_the_values():
    surfaces = isosurfaces.Isosurfaces(np.ones((3, 3, 3), np.float32))
    assert [surfaces.at(level, fill=True) for level in (1, np.inf, np.nan)] == [None] * 3
    with pytest.raises(UserError, match="negative level"):
        surfaces.at(-1, fill=True)


@pytest.mark.parametrize("cells", [2, 21, 64])
def test_voxels_are_the_plain_ones_for_open_meshes_that_leave_the_grid(benchmark, cells):
    whole = builtin_object(2).turned("x", 0.4).scaled(1.2)
    mesh = Mesh(whole.vertices, np.delete(whole.faces, np.s_[::9], axis=0))
    np.testing.assert_array_equal(
        solid_voxels(mesh, cells, 0.5), benchmark.plain_solid(mesh.vertices[mesh.faces], cells)
    )


def test_trying_all_pairs_finds_what_trees_find():
    first, second = np.split(np.random.default_rng(0).normal(size=(500, 3)), [123])
    there, back = nearest_distances(first, second)
    np.testing.assert_allclose(there, KDTree(second).query(first)[0], rtol=1e-14)
    np.testing.assert_allclose(back, KDTree(first).query(second)[0], rtol=1e-14)


@pytest.mark.parametrize("kind", [COLOURS, LATENTS])
def test_the_sweep_scores_as_one_plain_export_for_each_rule(benchmark, tmp_path, kind):
    truth = builtin_object(3)
    field, thin = benchmark.noisy_field(truth, 24, kind), thin_points(truth)
    field.save(tmp_path / "field.npy")
    rules = [ExportRule(level, smoothing=width) for width in (0, 0.14) for level in (0.03, 0.5, 2, 1000)]
    rules += [
        PAPER_RULE,
        replace(PAPER_RULE, erosion=0.1, threshold=2),
        DEFAULT_RULE,
        replace(DEFAULT_RULE, fill=False),
    ]
    objects, fields = ObjectSet((3,), 1, CameraBand()), Fields("ours", (tmp_path / "field.npy",), None)
    config = mesh_scores.ExportSweep(objects, fields, tuple(("swept", rule) for rule in rules), "")
    items = mesh_scores.export_sweep(config, tmp_path)["items"]

    def kept(triangles):
        if triangles is None:
            return 0
        mesh = Mesh(*triangles)
        surface = np.concatenate([mesh.vertices, mesh.surface_points(5000, np.random.default_rng(0))])
        inside = benchmark.plain_solid(mesh.vertices[mesh.faces])[point_cells(thin, 64, 0.5)]
        return np.mean(inside | (KDTree(surface).query(thin)[0] <= NEAR))

    plain = benchmark.plain_sweep(field, rules, truth)
    assert 2 <= sum(scores["empty"] for scores in plain) <= 4
    assert any(0 < share < 1 for share in items["thin"])
    assert items["threshold"] == [rule.threshold for rule in rules]
    assert items["thin"] == [kept(benchmark.plain_export(field, rule)) for rule in rules]
    for metric in "chamfer", "iou":
        assert items[metric] == pytest.approx([scores[metric] for scores in plain], rel=1e-12)


def test_a_cloud_that_gives_both_scores_is_compared_once(tmp_path, monkeypatch):
    placed, calls, truth = shape_pairs.placed, [], builtin_object(1)
    monkeypatch.setattr(shape_pairs, "placed", lambda *arguments: calls.append(1) or placed(*arguments))
    np.save(tmp_path / "a.npy", truth.surface_points(3000, np.random.default_rng(0)))
    assert mesh_scores.output_scores("MCC", [tmp_path / "a.npy"], truth, np.eye(4))["chamfer"] < 0.03
    assert len(calls) == 1


def test_the_benchmark_runs(benchmark, capsys):
    benchmark.compare(LATENTS, 12, 2, thresholds=2)
    assert "(target 5)" in capsys.readouterr().out
