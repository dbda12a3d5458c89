"""From a field to a mesh, and what the sweep measures."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh

from viewaudit.data.views import render_orbits
from viewaudit.geometry.cameras import orbit_from_degrees, orbit_viewmats, pinhole
from viewaudit.geometry.meshes import Mesh, merge
from viewaudit.geometry.raster import Light, render_mesh
from viewaudit.geometry.shapes import box, ellipsoid
from viewaudit.metrics.thin_parts import retention, thin_points
from viewaudit.zero123.colouring import PAINTING_ORBITS, coloured, projected_colours
from viewaudit.zero123.field import COLOURS, LATENTS, VoxelField
from viewaudit.zero123.meshing import PAPER_RULE, ExportRule, export_mesh, filtered_density

CENTRE = np.array([0.25, 0.1, -0.2])
ORBITS = orbit_from_degrees([20, -10, 50], [0, 100, 230], 1.8)


def ball_field(radius, centre=CENTRE, raw=(13, -10), resolution=48, kind=COLOURS, norm=2):
    cells = ((np.indices((resolution,) * 3).transpose(1, 2, 3, 0) + 0.5) / resolution * 2 - 1) * kind.half_side
    grid = np.zeros((1 + kind.channels, *cells.shape[:3]), np.float32)
    grid[0], grid[1] = np.where(np.linalg.norm(cells - centre, norm, axis=-1) < radius, *raw), 5
    return VoxelField.from_grid(grid)


def test_the_field_and_the_mesh_renderer_agree_on_where_things_are():
    ours = ball_field(0.2).render(ORBITS, 48).alphas.detach().numpy() > 0.5
    ball = ellipsoid((0.2, 0.2, 0.2), sides=64).moved(CENTRE)
    theirs = render_mesh(ball, orbit_viewmats(ORBITS), pinhole(48, 48), 48)[..., 3] > 127
    assert (ours & theirs).sum() / (ours | theirs).sum() > 0.88


def test_the_exported_mesh_is_closed_outward_coloured_and_in_the_world_frame():
    mesh = coloured(export_mesh(ball_field(0.2), ExportRule(threshold=30, smoothing=0)), ball_field(0.2))
    solid = trimesh.Trimesh(mesh.vertices, mesh.faces)
    assert solid.is_watertight
    assert solid.volume == pytest.approx(4 / 3 * np.pi * 0.2**3, rel=0.2)
    np.testing.assert_allclose(solid.center_mass, CENTRE, atol=0.004)
    np.testing.assert_allclose(mesh.colours.mean(axis=0), [0.993, 0.5, 0.5], atol=0.01)


@pytest.mark.parametrize(
    ("radius", "centre", "norm", "level", "cut"),
    [
        (0.5, 0, 2, 51.8, 0.238),
        (0.5, 0, np.inf, 98.7, 0.219),
        (0.65, 0, 2, 113.6, None),
        (0.2, (0.3, 0.1, -0.2), 2, 3.25, 0.106),
    ],
)
def test_the_papers_export_gives_its_known_values_at_full_size(radius, centre, norm, level, cut):
    """The released script halves every length, so `cut` is half of our radius."""
    volume = filtered_density(ball_field(radius, centre, (101, -20), 100, LATENTS, norm), PAPER_RULE)
    mesh = volume.surface(PAPER_RULE)
    assert volume.level(PAPER_RULE) == pytest.approx(level, rel=0.003)
    assert (mesh is None) == (cut is None)
    if mesh:
        np.testing.assert_allclose(np.ptp(mesh.vertices, axis=0) / 4, cut, atol=0.002)
        np.testing.assert_allclose(mesh.bounds.mean(axis=0), centre, atol=0.001)


def test_erosion_shrinks_and_cavities_fill():
    field = ball_field(0.3, 0)
    plain, eroded = (np.ptp(export_mesh(field, ExportRule(30, erosion=width)).vertices) for width in (0, 0.05))
    assert plain - eroded == pytest.approx(0.05, abs=0.015)
    field.grid.data[0, 20:28, 20:28, 20:28] = -10
    meshes = (export_mesh(field, ExportRule(30, fill=fill)) for fill in (False, True))
    assert [trimesh.Trimesh(mesh.vertices, mesh.faces).body_count for mesh in meshes] == [2, 1]


@pytest.mark.parametrize(
    ("field", "fixed", "width"),
    [
        (ball_field(0.3, 0, (1, -10)), ExportRule(4), 0.6),
        (ball_field(0.65, 0, (101, -20), 50, LATENTS), PAPER_RULE, 1.3),
    ],
)
def test_the_default_finds_a_surface_where_a_fixed_rule_finds_none(field, fixed, width):
    assert export_mesh(field, fixed) is None
    assert np.ptp(export_mesh(field).vertices) == pytest.approx(width, abs=0.08)


def test_colours_are_projected_from_the_views_that_see_a_vertex():
    balls = [ellipsoid((0.2, 0.2, 0.2), sides=32).moved((x, 0, 0)) for x in (-0.25, 0.25)]
    truth = merge([balls[0].painted((1, 0, 0)), balls[1].painted((0, 0, 1))])
    images = render_orbits(truth, PAINTING_ORBITS, 128, Light(ambient=1, diffuse=0)) / 255
    found = projected_colours(Mesh(truth.vertices, truth.faces), images, PAINTING_ORBITS)
    assert np.quantile(np.abs(found - truth.colours).max(axis=1)[truth.vertices[:, 2] > -0.1], 0.9) < 0.02


def test_thin_parts_are_the_stick_and_not_the_block():
    block, stick = box((0.5, 0.5, 0.5)).moved((-0.25, 0, 0)), box((0.5, 0.05, 0.05)).moved((0.25, 0, 0))
    points = thin_points(merge([block, stick]))
    assert 0 < points[:, 0].min() < 0.08
    half = replace(stick, vertices=stick.vertices * (0.5, 1, 1))
    kept = [retention(mesh, points) for mesh in (box((1, 1, 1)), merge([block, half]), block, None)]
    assert kept == pytest.approx([1, 0.47, 0, 0], abs=0.07)
    assert np.isnan(retention(block, thin_points(box((1, 0.5, 0.5)))))
