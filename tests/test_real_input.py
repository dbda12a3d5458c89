"""The whole chain on real scans, photos and a real capture. No setting was chosen on these test views or scans."""

import json

import numpy as np
import trimesh
from PIL import Image

from viewaudit.audit.statistics import paired_difference, run_items
from viewaudit.audit.workbook import open_workbook
from viewaudit.audit.zero123_study import views
from viewaudit.data.mesh_files import read_mesh
from viewaudit.data.views import render_orbits
from viewaudit.geometry.cameras import CameraBand, orbit_from_degrees


def test_on_gso_scans_the_model_beats_copying_and_a_flipped_pose_hurts(real_data, tmp_path):
    book = open_workbook("quick", tmp_path, {"objects.folder": real_data / "objects" / "gso", "objects.targets": 1})
    methods, items = ("Zero-1-to-3", "copy the input", "flipped pose"), run_items(views(book))
    for control in methods[1:]:
        gain = paired_difference(items, methods[0], control, "psnr")
        assert gain.n == 61
        assert gain.low > 1


def test_a_cut_out_becomes_a_solid_mesh_that_looks_like_it(real_data, tmp_path, viewaudit):
    assert viewaudit("reconstruct", real_data / "photos" / "rgba" / "duck_toy_00.png", "--out", tmp_path)[0] == 0
    mesh = read_mesh(tmp_path / "mesh.ply")
    np.testing.assert_allclose(read_mesh(tmp_path / "mesh.glb", "y").vertices, mesh.vertices, atol=1e-6)
    solid = trimesh.load(tmp_path / "mesh.ply")
    assert solid.is_watertight
    assert solid.extents.min() > 0.4  # not a cardboard cut-out
    drawn = render_orbits(mesh, orbit_from_degrees(20, [0], CameraBand().middle_radius), 64)[0].min(axis=-1) < 200
    photographed = np.array(Image.open(tmp_path / "duck_toy_00-framed.png")).min(axis=-1) < 200
    assert (drawn & photographed).sum() / (drawn | photographed).sum() > 0.8


def test_on_plush_with_pasted_clutter_sls_mlp_gains_three_decibels_and_hardly_leaks(real_data, tmp_path, viewaudit):
    def scores(method):
        inputs = real_data / "captures" / "plush", "--paste-clutter", real_data / "photos" / "rgba"
        status, output, errors = viewaudit(
            "splat", *inputs, "--factor", 16, "--method", method, "--out", tmp_path, "--json"
        )
        assert status == 0, errors
        return {row["metric"]: row["value"] for row in json.loads(output)}

    masked, plain = scores("sls-mlp"), scores("3dgs")
    assert masked["psnr"] > plain["psnr"] + 3
    assert masked["leakage"] < plain["leakage"] / 3
    assert min(masked["mask_precision"], masked["mask_recall"]) > 0.85
