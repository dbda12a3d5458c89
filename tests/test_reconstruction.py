"""One photo, through the commands."""

import json

import numpy as np
import trimesh
from PIL import Image
from released_layouts import checkpoint_weights, save_checkpoint, tiny_networks

from viewaudit.data.mesh_files import read_mesh
from viewaudit.data.photos import OBJECT_SHARE, frame_photo
from viewaudit.data.views import render_orbits
from viewaudit.errors import UserError
from viewaudit.geometry.cameras import opengl_camtoworlds, orbit_from_degrees
from viewaudit.geometry.shapes import box, ellipsoid
from viewaudit.zero123.field import LATENTS, VoxelField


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
        np.testing.assert_allclose(
            extent(frame_photo(file, 64).picture), 64 * OBJECT_SHARE * np.array([1, 0.5]), atol=1.5
        )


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


def test_a_turntable_starts_at_the_input_and_goes_round(tmp_path, viewaudit):
    bar = box((0.25, 1, 0.25)).painted((0.1, 0.2, 0.6))
    Image.fromarray(render_orbits(bar, orbit_from_degrees(20, [0], 1.8), 256)[0]).save(tmp_path / "bar.png")
    animation, widths = (
        Image.open(viewaudit("views", tmp_path / "bar.png", "--turntable", "--out", tmp_path)[1].strip()),
        [],
    )
    for frame in (0, 6, 12):
        animation.seek(frame)
        widths.append(extent(np.array(animation.convert("RGB")))[0])
    assert animation.n_frames == 24
    assert min(widths[0], widths[2]) > 1.5 * widths[1]


def test_a_pure_white_cut_out_becomes_a_white_solid_that_can_be_cut_again(tmp_path, viewaudit):
    cutout = Image.new("RGBA", (200, 200))
    cutout.paste(
        (255, 255, 255, 255), mask=Image.radial_gradient("L").resize((200, 200)).point(lambda v: 255 * (v < 120))
    )
    cutout.save(tmp_path / "egg.png")
    assert viewaudit("reconstruct", tmp_path / "egg.png", "--polar-angle", 70, "--steps", 60, "--out", tmp_path)[0] == 0
    mesh = read_mesh(tmp_path / "mesh.obj")
    drawn = render_orbits(mesh.painted(0), orbit_from_degrees(20, [0], 1.85), 64)[0].min(axis=-1) < 128
    photographed = np.array(Image.open(tmp_path / "egg-framed.png")).min(axis=-1) < 230
    assert (drawn & photographed).sum() / (drawn | photographed).sum() > 0.8
    assert np.ptp(mesh.vertices, axis=0).min() > 0.3
    assert mesh.colours.mean() > 0.85
    assert Image.open(tmp_path / "mesh-turntable.webp").n_frames > 1

    field, volumes = tmp_path / "mesh-field.npy", []
    for options in ([], ["--erosion", 0.1]):
        assert viewaudit("mesh", field, *options, "--out", tmp_path / "again")[0] == 0
        volumes.append(trimesh.load(tmp_path / "again" / "mesh.ply").volume)
    assert volumes[1] < volumes[0] == trimesh.load(tmp_path / "mesh.ply").volume
    for arguments, message in [
        ([field, "--threshold", 1e5], "no surface at density"),
        ([tmp_path / "egg.png"], "No field"),
    ]:
        status, _, errors = viewaudit("mesh", *arguments, "--out", tmp_path / "again")
        assert (status, message in errors) == (2, True)


def test_elevation_and_polar_angle_give_one_camera_and_untrained_ones_are_refused(tmp_path, viewaudit, monkeypatch):
    def stop(model, known, recipe):
        orbits.append(known.orbits[0])
        raise UserError("stopped")

    orbits = []
    monkeypatch.setattr("viewaudit.zero123.sjc.reconstruct", stop)
    Image.new("RGBA", (9, 9), "red").crop((-9, -9, 18, 18)).save(tmp_path / "photo.png")
    for command, option, value, message in [
        ("reconstruct", "--elevation", 35, "stopped"),
        ("reconstruct", "--polar-angle", 55, "stopped"),
        ("reconstruct", "--polar-angle", 0, "90 is outside what this model was trained on"),
        ("views", "--radius-change", 3, "3 is outside what this model was trained on"),
        ("views", "--azimuth-change", "nan", "must be a number"),
    ]:
        assert message in viewaudit(command, tmp_path / "photo.png", option, value, "--out", tmp_path)[2]
    np.testing.assert_allclose(orbits, [[np.radians(55), 0, 1.85]] * 2)


def test_a_nerf_wild_folder_gives_its_camera_and_the_mesh_is_in_its_frame(tmp_path, viewaudit):
    truth, orbit = box((1, 0.4, 0.5)).painted((0.8, 0.3, 0.2)), orbit_from_degrees(25, 130, 2)
    (scene := tmp_path / "brick" / "train").mkdir(parents=True)
    Image.fromarray(render_orbits(truth, orbit[None], 200)[0]).save(scene / "r_0.png")
    frame = {"file_path": "./train/r_0", "transform_matrix": opengl_camtoworlds(orbit * (1, 1, 3)).tolist()}
    (scene.parent / "transforms_train.json").write_text(json.dumps({"frames": [frame]}))
    assert viewaudit("reconstruct", scene.parent, "--steps", 60, "--out", tmp_path / "out")[0] == 0
    np.testing.assert_allclose(read_mesh(tmp_path / "out" / "mesh.ply").bounds, truth.bounds, atol=0.13)
    for options, message in [
        (["--frame", 1, "--out", tmp_path], "no frame 1"),
        (["--out", scene], "into a data folder"),
    ]:
        assert message in viewaudit("reconstruct", scene.parent, *options)[2]


def test_the_commands_take_a_released_checkpoint(tmp_path, viewaudit):
    model = "--model", save_checkpoint(checkpoint_weights(tiny_networks()), tmp_path / "105000.ckpt"), "--out", tmp_path
    photo = Image.new("RGBA", (90, 90))
    photo.paste((200, 0, 0, 255), (10, 20, 60, 45))
    photo.save(tmp_path / "photo.png")
    status, output, _ = viewaudit("views", tmp_path / "photo.png", "--elevation-change", 80, *model)
    assert (status, Image.open(output.strip()).size) == (0, (64, 64))
    assert extent(np.array(Image.open(tmp_path / "photo-framed.png")))[0] == 50  # 200 of 256, as in the demo

    field = VoxelField(10, LATENTS)
    field.grid.data[0, 3:7, 3:7, 3:7] = 50
    field.save(tmp_path / "latents.npy")
    assert "give the --model" in viewaudit("mesh", tmp_path / "latents.npy", "--out", tmp_path)[2]
    assert viewaudit("mesh", tmp_path / "latents.npy", *model)[0] == 0
    assert read_mesh(tmp_path / "mesh.glb", "y").colours.std() > 0.02
