import numpy as np
import pytest
import torch

from viewaudit.data.marked import AXIS_COLOURS, marked_mesh
from viewaudit.data.views import render_orbits
from viewaudit.geometry import cameras
from viewaudit.geometry.camera_paths import fly_through
from viewaudit.geometry.rays import pixel_rays
from viewaudit.splatting import rasterization
from viewaudit.zero123.model import pose_vectors

SOURCE, TARGET = np.array([np.radians(60), 0, 1.5]), np.array([np.pi / 2, np.pi / 2, 2.0])
ORBITS = cameras.CameraBand((-89, 89), (1, 3)).sample(np.random.default_rng(0), 50)


def test_training_matrix_has_the_known_value():
    expected = [[0, 1, 0, 0], [-0.5, 0, 0.86603, 0], [0.86603, 0, 0.5, -1.5]]
    np.testing.assert_allclose(cameras.opengl_worldtocams(SOURCE), expected, atol=1e-5)
    np.testing.assert_allclose(cameras.orbit_centres(SOURCE), [1.29904, 0, 0.75], atol=1e-5)


def test_pose_vectors_have_the_known_values():
    moves = cameras.moves_between(np.array([SOURCE, TARGET, SOURCE]), np.array([TARGET, SOURCE, SOURCE]))
    expected = [[0.5236, 1, 0, 0.5], [-0.5236, -1, 0, -0.5], [0, 0, 1, 0]]
    np.testing.assert_allclose(pose_vectors(torch.tensor(moves)), expected, atol=1e-5)


def test_azimuth_wraps_the_short_way():
    before, after = cameras.orbit_from_degrees(0, [350, 10], 2)
    assert np.degrees(cameras.moves_between(before, after)[1]) == pytest.approx(20)
    assert np.degrees(cameras.moves_between(after, before)[1]) == pytest.approx(-20)


def test_orbits_round_trip_through_viewmats():
    found = cameras.orbits_from_centres(cameras.viewmat_centres(cameras.orbit_viewmats(ORBITS)))
    np.testing.assert_allclose(cameras.moves_between(ORBITS, found), 0, atol=1e-9)


def test_rotations_are_proper_even_at_the_poles():
    rotations = cameras.orbit_viewmats(np.vstack([ORBITS, [0, 1, 2], [np.pi, 1, 2]]))[:, :3, :3]
    np.testing.assert_allclose(rotations @ rotations.mT - np.eye(3), 0, atol=1e-12)
    np.testing.assert_allclose(np.linalg.det(rotations), 1)


def test_a_pixels_ray_projects_back_to_its_centre():
    viewmat, K = cameras.orbit_viewmats(ORBITS[0]), np.array([[30.0, 0, 4], [0, 40, 7], [0, 0, 1]])
    origin, directions = pixel_rays(viewmat, K, 12, 9)
    pixels, depths = cameras.project(origin + 2 * directions[[0, 8], [3, 11]], viewmat, K)
    np.testing.assert_allclose(pixels, [[3.5, 0.5], [11.5, 8.5]])
    assert (depths > 0).all()


def test_cube_directions_avoid_the_poles_as_much_as_the_released_script():
    heights = cameras.cube_directions(np.random.default_rng(0), 200_000)[:, 2]
    assert np.mean(np.abs(heights) > np.cos(np.radians(30))) == pytest.approx(0.087, abs=0.003)


@pytest.mark.parametrize(
    ("elevation", "azimuth", "axis", "side"),
    [(0, 0, "y", (1, 0)), (0, 0, "z", (0, -1)), (0, 90, "x", (-1, 0)), (0, -90, "x", (1, 0)), (90, 0, "x", (0, 1))],
)
def test_the_marked_meshs_arrows_point_the_right_way(elevation, azimuth, axis, side):
    image = render_orbits(marked_mesh(), cameras.orbit_from_degrees(elevation, [azimuth], 1.6), 96)[0]
    colour = AXIS_COLOURS[axis] / np.linalg.norm(AXIS_COLOURS[axis])
    rows, columns = np.nonzero(image @ colour > 0.99 * np.linalg.norm(image, axis=-1))
    offset = np.array([columns.mean(), rows.mean()]) + 0.5 - 48
    np.testing.assert_allclose(offset / np.linalg.norm(offset), side, atol=0.05)


def test_the_splat_renderer_sees_a_point_where_zero123s_camera_formula_puts_it():
    point, orbit = np.array([0.3, -0.2, 0.1]), ORBITS[3] * (1, 1, 0) + (0, 0, 2)
    x, y, z = cameras.opengl_worldtocams(orbit) @ [*point, 1]
    gaussian = [point.tolist()], [[1.0, 0, 0, 0]], [[0.02] * 3], [0.9], [[1.0]]
    matrices = (torch.tensor(m[None]).float() for m in (cameras.orbit_viewmats(orbit), cameras.pinhole(256, 256)))
    info = rasterization(*map(torch.tensor, gaussian), *matrices, 256, 256)[2]
    assert info["means2d"].flatten().tolist() == pytest.approx([128 + 280 * x / -z, 128 - 280 * y / -z], abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_fly_through_of_shuffled_cameras_is_smooth_rigid_and_keeps_to_their_circle(seed):
    azimuths = np.random.default_rng(seed).permutation(40) * 9
    path = fly_through(cameras.orbit_viewmats(cameras.orbit_from_degrees(30, azimuths, 2)), 96)
    centres = cameras.viewmat_centres(path)
    np.testing.assert_allclose(path[:, :3, :3] @ path[:, :3, :3].mT, np.tile(np.eye(3), (96, 1, 1)), atol=1e-9)
    np.testing.assert_allclose(path[:, :3, 3], np.tile([0, 0, 2], (96, 1)), atol=0.05)  # it still faces the origin
    assert np.linalg.norm(np.diff(centres, axis=0), axis=1).max() < 0.15
    assert np.ptp(centres[:, :2], axis=0).min() > 2.5
