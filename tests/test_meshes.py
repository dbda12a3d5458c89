import numpy as np
import pytest
import trimesh
from PIL import Image

from viewaudit.data.marked import marked_mesh
from viewaudit.data.mesh_files import find_meshes, read_mesh, write_mesh
from viewaudit.data.objects import FAMILIES, TRAINING_SEED, builtin_object
from viewaudit.data.views import render_orbits, training_views
from viewaudit.errors import UserError
from viewaudit.geometry import shapes
from viewaudit.geometry.cameras import CameraBand, orbit_from_degrees, orbit_viewmats, pinhole
from viewaudit.geometry.meshes import Mesh, merge
from viewaudit.geometry.raster import Light, render_mesh
from viewaudit.geometry.raycast import RayCaster
from viewaudit.geometry.rays import pixel_rays
from viewaudit.geometry.voxels import solid_voxels

UNLIT, FRONT = Light(ambient=1, diffuse=0), orbit_from_degrees(0, [0], 2)
QUARTERS = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [9, 9, 9]]], np.uint8).repeat(16, 0).repeat(16, 1)


def volume(mesh):
    return trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).volume


def quarter_colours(mesh):
    return render_orbits(mesh, FRONT, 64, UNLIT)[0][[22, 22, 42, 42], [22, 42, 22, 42]]


@pytest.mark.parametrize(
    ("mesh", "expected"),
    [
        (shapes.box((1, 2, 3)), 6),
        (shapes.cylinder(1, 2, shapes.circle(200)), 2 * np.pi),
        (shapes.ellipsoid((1, 2, 3), sides=200), 8 * np.pi),
        (shapes.tube([(0, 0, 0), (1, 2, 2)], 1, sides=200), 3 * np.pi),
    ],
)
def test_solids_have_their_closed_form_volumes(mesh, expected):
    assert volume(mesh) == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_part_is_closed_and_faces_outwards(family):
    for part in (part for seed in range(15) for part in family(np.random.default_rng(seed))):
        assert volume(part) > 0
        np.testing.assert_allclose(part.area_normals.sum(axis=0), 0, atol=1e-9)


def test_objects_fill_the_unit_cube_and_held_out_ones_are_not_trained_on():
    for index in range(30):
        low, high = builtin_object(index).bounds
        np.testing.assert_allclose([*(low + high), (high - low).max()], [0, 0, 0, 1], atol=1e-9)
        assert not np.array_equal(builtin_object(index).texture, builtin_object(index, TRAINING_SEED).texture)


def test_a_smaller_training_set_is_a_prefix_of_a_larger_one():
    small, large = (training_views(count, 2, 16, CameraBand()) for count in (3, 5))
    assert np.array_equal(small.images, large.images[:3])


@pytest.mark.parametrize("index", range(6))
def test_rendered_colours_and_coverage_match_ray_casting(index):
    mesh = builtin_object(index)
    mesh = Mesh(mesh.vertices, mesh.faces, colours=mesh.vertices + 0.5)  # a colour that gives away the 3D point
    viewmat = orbit_viewmats(CameraBand().sample(np.random.default_rng(index), 1))
    origin, directions = pixel_rays(viewmat[0], pinhole(96, 96), 96, 96)
    hits = RayCaster(mesh).first_hits(origin, directions.reshape(-1, 3))
    samples = np.where(hits.faces[:, None] >= 0, np.c_[hits.points + 0.5, np.ones(96**2)], (1, 1, 1, 0))
    expected = 255 * samples.reshape(48, 2, 48, 2, 4).mean(axis=(1, 3))
    errors = np.abs(render_mesh(mesh, viewmat, pinhole(48, 48), 48, UNLIT)[0] - expected)
    assert np.mean(errors > 0.6) < 1e-3


def test_a_texture_is_upright_and_survives_repeated_merging():
    cube, speck = shapes.box((1, 1, 1)).textured(QUARTERS), shapes.box((0.1, 0.1, 0.1))
    for mesh in (cube, merge([speck, merge([cube, speck])])):
        assert np.array_equal(quarter_colours(mesh), QUARTERS[::16, ::16].reshape(4, 3))


def test_voxels_match_closed_forms_for_overlapping_parts_and_open_meshes():
    x, y, z = np.indices((32, 32, 32)) / 32 + 1 / 64 - 0.5
    ball, slab = shapes.ellipsoid((0.3, 0.2, 0.4), sides=128), shapes.box((0.75, 0.5, 0.25))
    in_slab = (abs(x) < 0.375) & (abs(y) < 0.25) & (abs(z) < 0.125)
    in_ball = (x / 0.3) ** 2 + (y / 0.2) ** 2 + (z / 0.4) ** 2 < 1
    assert (solid_voxels(merge([ball, slab]), 32, 0.5) != (in_ball | in_slab)).sum() <= 8
    assert np.array_equal(solid_voxels(Mesh(slab.vertices, slab.faces[:-2]), 32, 0.5), in_slab)
    assert np.array_equal(solid_voxels(Mesh(slab.vertices, slab.faces[:, ::-1]), 32, 0.5), in_slab)
    assert solid_voxels(shapes.box((5, 5, 5)), 8, 0.5).all()


@pytest.mark.parametrize(("name", "up"), [("mesh.ply", "z"), ("mesh.glb", "y")])
def test_written_meshes_read_back_the_same(name, up, tmp_path):
    write_mesh(tmp_path / name, marked_mesh())
    found = read_mesh(tmp_path / name, up)
    np.testing.assert_allclose(found.vertices, marked_mesh().vertices, atol=1e-6)
    np.testing.assert_allclose(found.colours, marked_mesh().colours, atol=0.01)


@pytest.mark.parametrize("name", ["cube.obj", "cube.glb"])
def test_textured_files_keep_their_texture_upright(name, tmp_path):
    cube = shapes.box((1, 1, 1))
    untinted = trimesh.visual.material.SimpleMaterial(Image.fromarray(QUARTERS), diffuse=(255, 255, 255, 255))
    visual = trimesh.visual.TextureVisuals(cube.uvs * (1, -1) + (0, 1), untinted)
    trimesh.Trimesh(cube.vertices, cube.faces, visual=visual, process=False).export(tmp_path / name)
    assert np.array_equal(quarter_colours(read_mesh(tmp_path / name)), QUARTERS[::16, ::16].reshape(4, 3))
    if name == "cube.obj":
        next(tmp_path.glob("*.png")).unlink()
        with pytest.raises(UserError, match=r"needs .*\.png for its texture"):
            read_mesh(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content"), [("a.glb", b"glTF junk"), ("a.obj", b"v 0 0 0\nv 1 1 1\n"), ("a.ply", b"")]
)
def test_files_without_a_surface_are_refused_by_name(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=name):
        read_mesh(tmp_path / name)


@pytest.mark.parametrize(("repeats", "shift"), [((3, 2), (-1, 0)), ((1, 1), (4, -2))])
def test_a_tiled_texture_still_repeats_in_a_file_of_several_parts(repeats, shift, tmp_path):
    cube = shapes.box((1, 1, 1))
    fine = Image.fromarray(QUARTERS.repeat(16, 0).repeat(16, 1))  # merging moves a texture by up to half a texel
    visual = trimesh.visual.TextureVisuals(cube.uvs * repeats + shift, image=fine)
    tiled, hidden = (
        trimesh.Trimesh(cube.vertices, cube.faces, visual=visual, process=False),
        trimesh.creation.box([0.1] * 3),
    )
    views = []
    for parts in ([tiled], [tiled, hidden]):
        trimesh.Scene(parts).export(tmp_path / "mesh.glb")
        views.append(render_orbits(read_mesh(tmp_path / "mesh.glb"), FRONT, 64, UNLIT).astype(float))
    # Inside the face. On its rim a lone texture blends with its opposite edge, and a merged one does not.
    assert np.abs(views[0] - views[1])[0, 11:53, 11:53].max() <= 1


def test_scans_in_their_original_layouts_find_their_textures(real_data):
    files = find_meshes(real_data / "objects" / "original_layout")
    assert [read_mesh(file).texture.shape for file in files] == [(512, 512, 3)] * 3


def test_our_renders_line_up_with_syncdreamers_blender_renders(real_data):
    folder = real_data / "published" / "syncdreamer_chicken"
    mesh = read_mesh(folder / "model.obj", textured=False).in_unit_cube().turned("z", np.pi / 2)
    viewmats = orbit_viewmats(orbit_from_degrees(30, np.arange(16) * 22.5, 1.5))
    for index, image in enumerate(render_mesh(mesh, viewmats, pinhole(256, 256), 256)):
        ours, theirs = image[..., 3] > 127, np.array(Image.open(folder / "gt" / f"{index:03}.png"))[..., 3] > 127
        assert (ours & theirs).sum() / (ours | theirs).sum() > 0.97
