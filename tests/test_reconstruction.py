import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

from viewaudit.data.photos import OBJECT_SHARE, frame_photo
from viewaudit.data.views import render_orbits
from viewaudit.errors import UserError
from viewaudit.geometry.cameras import orbit_from_degrees, orbit_viewmats, pinhole
from viewaudit.geometry.raster import render_mesh
from viewaudit.geometry.shapes import box, ellipsoid
from viewaudit.metrics.shapes import score_meshes
from viewaudit.zero123 import load_model
from viewaudit.zero123.field import HALF_SIDE, VoxelField, density
from viewaudit.zero123.meshing import PAPER_RULE, ExportRule, export_mesh
from viewaudit.zero123.sjc import SjcConfig, reconstruct

CENTRE = np.array([0.25, 0.1, -0.2])
ORBITS = orbit_from_degrees([20, -10, 50], [0, 100, 230], 1.8)


def ball_field(radius, centre=CENTRE, inside=13.0, resolution=48):
    cells = (np.indices((resolution,) * 3).transpose(1, 2, 3, 0) + 0.5) / resolution * 2 * HALF_SIDE - HALF_SIDE
    grid = np.zeros((4, *cells.shape[:3]), np.float32)
    grid[0], grid[1] = np.where(np.linalg.norm(cells - centre, axis=-1) < radius, inside, -10), 5
    return VoxelField.from_grid(grid)


def test_uniform_fog_follows_beer_lambert():
    field = VoxelField(32)
    centre = field.render(orbit_from_degrees(0, [0], 2), 3).alphas[0, 1, 1].item()
    assert centre == pytest.approx(1 - np.exp(-density(torch.tensor(0.0)).item() * 2 * HALF_SIDE), rel=1e-3)


def test_the_field_and_the_mesh_renderer_agree_on_where_things_are():
    ours = ball_field(0.2).render(ORBITS, 48).alphas.detach().numpy() > 0.5
    ball = ellipsoid((0.2, 0.2, 0.2), sides=64).moved(CENTRE)
    theirs = render_mesh(ball, orbit_viewmats(ORBITS), pinhole(48, 48), 48)[..., 3] > 127
    assert (ours & theirs).sum() / (ours | theirs).sum() > 0.88


def test_the_exported_mesh_is_closed_outward_coloured_and_in_the_world_frame():
    mesh = export_mesh(ball_field(0.2), ExportRule(threshold=30, smoothing=0))
    solid = trimesh.Trimesh(mesh.vertices, mesh.faces)
    assert solid.is_watertight
    assert solid.volume == pytest.approx(4 / 3 * np.pi * 0.2**3, rel=0.2)
    np.testing.assert_allclose(solid.center_mass, CENTRE, atol=0.004)
    np.testing.assert_allclose(mesh.colours.mean(axis=0), [0.993, 0.5, 0.5], atol=0.01)


def test_erosion_shrinks_cavities_fill_and_the_papers_rule_can_leave_nothing():
    field = ball_field(0.3, 0)
    plain, eroded = (np.ptp(export_mesh(field, ExportRule(30, erosion=width)).vertices) for width in (0, 0.05))
    assert plain - eroded == pytest.approx(0.05, abs=0.015)
    field.grid.data[0, 20:28, 20:28, 20:28] = -10
    meshes = (export_mesh(field, ExportRule(30, fill=fill)) for fill in (False, True))
    assert [trimesh.Trimesh(mesh.vertices, mesh.faces).body_count for mesh in meshes] == [2, 1]
    assert export_mesh(ball_field(0.8, 0), PAPER_RULE) is None


def test_the_prior_recovers_depth_that_the_input_view_alone_cannot():
    truth, model = box((1, 0.5, 0.6)).painted((0.8, 0.3, 0.2)), load_model()
    orbit = orbit_from_degrees(25, 40, 1.9)
    source = torch.from_numpy(render_orbits(truth, orbit[None], 64)[0]).permute(2, 0, 1) / 255
    fields = (reconstruct(model, source, orbit, SjcConfig(steps=60, prior=prior)) for prior in (True, False))
    with_prior, alone = (score_meshes(export_mesh(field), truth)["iou"] for field in fields)
    assert with_prior > max(0.65, alone + 0.2)


def extent(image):
    dark = image.min(axis=-1) < 128
    return np.array([dark.any(axis=0).sum(), dark.any(axis=1).sum()])


def test_photos_are_framed_alike_however_they_were_saved(tmp_path):
    cutout, on_white = Image.new("RGBA", (300, 200)), Image.new("RGB", (900, 1000), "white")
    cutout.paste((200, 0, 0, 255), (10, 20, 60, 45))
    on_white.paste((200, 0, 0), (100, 100, 700, 400))
    exif = Image.Exif()
    exif[0x0112] = 6
    cutout.save(tmp_path / "small.png")
    on_white.save(tmp_path / "white.jpg")
    on_white.rotate(90, expand=True).save(tmp_path / "phone.jpg", exif=exif)
    for file in tmp_path.iterdir():
        np.testing.assert_allclose(extent(frame_photo(file, 64)), 64 * OBJECT_SHARE * np.array([1, 0.5]), atol=1.5)


@pytest.mark.parametrize(
    ("colour", "message"), [((0, 0, 0, 0), "shows no object"), ((90, 120, 60, 255), "has a background")]
)
def test_photos_without_a_cut_out_object_are_refused(colour, message, tmp_path):
    Image.new("RGBA", (50, 50), colour).save(tmp_path / "photo.png")
    with pytest.raises(UserError, match=message):
        frame_photo(tmp_path / "photo.png", 64)


def test_the_views_command_raises_the_camera_for_a_positive_elevation(tmp_path, viewaudit):
    plate = ellipsoid((0.5, 0.5, 0.1), 0.6, 32).painted((0.1, 0.2, 0.6))
    Image.fromarray(render_orbits(plate, orbit_from_degrees(20, [0], 1.8), 256)[0]).save(tmp_path / "plate.png")
    heights = []
    for change in (-15, 25):
        status, output, _ = viewaudit("views", tmp_path / "plate.png", "--elevation-change", change, "--out", tmp_path)
        assert status == 0
        heights.append(extent(np.array(Image.open(output.strip())))[1])
    assert heights[1] > 1.5 * heights[0]
    status, _, errors = viewaudit("views", tmp_path / "plate.png", "--elevation-change", 80, "--out", tmp_path)
    assert status == 2
    assert "-60 to 60" in errors
