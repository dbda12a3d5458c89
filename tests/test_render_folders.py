"""Renders with their cameras in the four layouts, and other methods' point clouds."""

import json

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from rendered import write_gso, write_objaverse, write_rtmv
from scipy.spatial.transform import Rotation

from viewaudit.audit.experiments.mesh_scores import output_scores
from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.data.heaps import heap
from viewaudit.data.point_clouds import find_shapes, read_shape
from viewaudit.data.render_folders import RenderFolders, objaverse_split, orbit_of_worldtocam, rendered_object
from viewaudit.errors import UserError
from viewaudit.geometry import cameras
from viewaudit.geometry.meshes import Mesh, merge
from viewaudit.geometry.shapes import box, ellipsoid
from viewaudit.zero123.training import fetcher

BUILT_IN = ObjectSet((0, 1, 2), 2, cameras.CameraBand())
ORBIT = np.array([np.radians(60), 0, 1.5])
ELL = merge(
    [box((1, 0.3, 0.3)), box((0.3, 0.3, 0.4)).moved((0.35, 0, 0.35)), box((0.2, 0.2, 0.3)).moved((-0.4, 0.25, 0))]
)


@pytest.mark.parametrize(("write", "found"), [(write_gso, [0, 1, 2]), (write_rtmv, [0, 1, 2]), (write_objaverse, [2])])
def test_each_layout_gives_back_the_views_that_were_written(write, found, tmp_path):
    objects = ObjectSet((), 2, BUILT_IN.cameras, write(BUILT_IN, tmp_path / "一 set")).whole_folder()
    assert [objects.stem(index) for index in objects.indices] == [f"v1.{index}" for index in found]
    for index, original in enumerate(found):
        (images, orbits), expected = objects.views(index, 64), BUILT_IN.views(original, 64)
        assert torch.equal(images, expected.images)
        np.testing.assert_allclose(cameras.moves_between(orbits, expected.orbits), 0, atol=1e-9)
    if write is write_objaverse:
        with pytest.raises(UserError, match="no true mesh"):
            objects.mesh(0)
    else:
        np.testing.assert_allclose(objects.mesh(1).bounds, BUILT_IN.mesh(1).bounds, atol=1e-6)


def test_a_camera_in_another_convention_is_refused_by_its_name(tmp_path):
    path = tmp_path / "000.npy"
    np.save(path, [[0, 1, 0, 0], [-0.5, 0, 0.86603, 0], [0.86603, 0, 0.5, -1.5]])
    np.testing.assert_allclose(orbit_of_worldtocam(path), ORBIT, atol=1e-4)
    for matrix, message in [
        (cameras.opengl_camtoworlds(ORBIT), "seems to be camera-to-world"),
        (np.linalg.inv(cameras.orbit_viewmats(ORBIT)), "seems to be camera-to-world"),
        (cameras.orbit_viewmats(ORBIT), "seems to be in OpenCV's axes"),
        (cameras.opengl_worldtocams(ORBIT) + np.array([0, 0, 0, 0.4]), "does not look at the origin"),
        (cameras.opengl_worldtocams(ORBIT)[:, [1, 2, 0, 3]], "whose up axis is not z"),
        (cameras.opengl_worldtocams(ORBIT) * 2, "seems to be scaled"),
        (np.eye(3), "3×4"),
    ]:
        np.save(path, matrix)
        with pytest.raises(UserError, match=message):
            orbit_of_worldtocam(path)


def test_training_renders_are_whitened_only_where_wholly_transparent_and_test_renders_are_blended(tmp_path):
    pixels = np.zeros((64, 64, 4), np.uint8)
    pixels[:, 32:, 3] = 102
    edges = []
    for write, name in ((write_objaverse, "000.png"), (write_rtmv, "00000.png")):
        folder = write(BUILT_IN, tmp_path / write.__name__) / "v1.0"
        Image.fromarray(pixels).save(folder / name)
        edges.append(rendered_object(folder).view(0, 64)[0][0, [0, -1], 0].tolist())
    assert edges == [[255, 0], [255, 153]]


def test_training_reads_the_first_99_percent_lazily_and_names_a_bad_file(tmp_path):
    root = write_objaverse(BUILT_IN, tmp_path)
    fetch = fetcher(RenderFolders(root, objaverse_split(root)[0], 3, 64), "cpu")
    (root / "v1.0" / "001.png").write_bytes(b"")
    images, _ = fetch(torch.tensor([1, 0]), torch.tensor([1, 2]))
    assert torch.equal(images[0].permute(2, 0, 1) / 255, BUILT_IN.views(1, 64).images[1])
    with pytest.raises(UserError, match=r"001\.png"):
        fetch(torch.tensor([0]), torch.tensor([1]))
    (root / "valid_paths.json").write_text(json.dumps([str(number) for number in range(250, 0, -1)]))
    assert objaverse_split(root)[1] == ["3", "2", "1"]


def test_a_nerf_wild_file_reads_the_same_as_editors_and_windows_save_it(tmp_path):
    (tmp_path / "train").mkdir()
    Image.new("RGB", (8, 8), "red").save(tmp_path / "train" / "r_0.png")

    def view(name, matrix, encoding="utf-8"):
        text = json.dumps({"frames": [{"file_path": name, "transform_matrix": matrix.tolist()}]}, indent=1)
        (tmp_path / "transforms_train.json").write_text(text, encoding, newline="\r\n")
        return rendered_object(tmp_path).view(0, 8)

    for name, encoding in [(r".\Train\R_0", "utf-8-sig"), (r"C:\Users\me\duck\train\r_0.PNG", "utf-16")]:
        picture, orbit = view(name, cameras.opengl_camtoworlds(ORBIT), encoding)
        assert (picture == (255, 0, 0)).all()
        np.testing.assert_allclose(orbit[:2], ORBIT[:2])
    with pytest.raises(UserError, match="must be camera-to-world"):
        view("train/r_0", cameras.opengl_worldtocams(ORBIT))


def test_the_real_nerf_wild_scene_has_its_nominal_camera(real_data):
    picture, orbit = rendered_object(real_data / "photos" / "nerf_wild" / "duck_toy").view(0, 256)
    np.testing.assert_allclose(orbit, cameras.orbit_from_degrees(15, 90, 2), atol=1e-6)
    assert (picture[0] == 255).all()
    assert picture[128, 128].min() < 200


@pytest.mark.parametrize("seed", range(3))
def test_the_balls_of_a_heap_rest_on_the_ground_or_on_each_other(seed):
    balls = heap(lambda _: ellipsoid((1, 1, 1), sides=24), seed).vertices.reshape(20, -1, 3)
    centres, radii = (balls.min(axis=1) + balls.max(axis=1)) / 2, np.ptp(balls, axis=1).mean(axis=1) / 2
    gaps = np.linalg.norm(centres[:, None] - centres, axis=-1) - radii[:, None] - radii + np.eye(20)
    above_ground = centres[:, 2] - radii - balls[..., 2].min()
    assert gaps.min() > -0.01
    assert np.minimum(gaps.min(axis=1), above_ground).max() < 0.04
    assert above_ground.max() > 0.1


def test_a_cloud_is_the_same_in_every_format(tmp_path, viewaudit):
    points = np.random.default_rng(0).uniform(-1, 1, (50, 3)).round(4)
    np.savez(tmp_path / "Mug.npz", coords=points, R=points[:, 0])
    np.save(tmp_path / "mug.npy", np.hstack([points, points]))
    (tmp_path / "mug.obj").write_text("".join(f"v {x} {y} {z} 0.5 0.5 0.5\n" for x, y, z in points))
    np.savetxt(tmp_path / "mug.xyz", points)
    trimesh.PointCloud(points).export(tmp_path / "mug.ply")
    files = find_shapes(tmp_path, "MUG")
    assert len(files) == 5
    for file in files:
        np.testing.assert_allclose(read_shape(file).vertices, points, atol=1e-6)
    scores = json.loads(viewaudit("score-mesh", files[0], files[1], "--json")[1])
    assert {row["metric"]: row["value"] for row in scores} == pytest.approx({"chamfer": 0, "fscore": 1, "iou": 1})
    assert "cloud" in scores[-1]["note"]
    with pytest.raises(UserError, match="no output for the object 'cup'"):
        find_shapes(tmp_path, "cup")
    np.savez(tmp_path / "other.npz", points=points)
    with pytest.raises(UserError, match=r"other\.npz must hold points"):
        read_shape(tmp_path / "other.npz")


def test_point_e_is_scored_by_its_cloud_and_its_mesh_in_a_frame_of_its_own(tmp_path):
    own = ELL.turned("z", np.radians(110)).scaled(3)
    np.savez(tmp_path / "a.npz", coords=own.surface_points(4096, np.random.default_rng(0)))
    trimesh.Trimesh(own.vertices, own.faces).export(tmp_path / "a.ply")
    files, viewmat = find_shapes(tmp_path, "a"), cameras.orbit_viewmats(ORBIT)
    both, cloud_alone = (output_scores("Point-E", given, ELL, viewmat) for given in (files, files[:1]))
    assert both["chamfer"] == cloud_alone["chamfer"] < 0.02
    assert both["iou"] > 0.95
    assert np.isnan(cloud_alone["iou"])


def test_mccs_dense_cloud_is_voxelised_directly_from_the_cameras_frame(tmp_path):
    viewmat, rng = cameras.orbit_viewmats(np.array([1.1, 0.7, 1.8])), np.random.default_rng(0)
    lower = rng.uniform(-0.5, 0.5, (600_000, 3)) * (1, 0.6, 0.3)
    hollow = Mesh.cloud(lower[np.abs(lower[:, 0]) > 0.125]).rotated(viewmat[:3, :3])
    np.save(tmp_path / "a.npy", hollow.rotated(Rotation.from_euler("z", np.pi).as_matrix()).vertices)
    found = output_scores("MCC", [tmp_path / "a.npy"], box((1, 0.625, 0.3125)), viewmat)
    assert found["iou"] == pytest.approx(0.75, abs=0.01)
