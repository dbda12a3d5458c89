import numpy as np
import pytest
from scipy.spatial.distance import cdist

from viewaudit import auditor
from viewaudit.data.mesh_files import write_mesh
from viewaudit.geometry.meshes import merge
from viewaudit.geometry.shapes import box, ellipsoid
from viewaudit.metrics.shape_pairs import score_meshes
from viewaudit.metrics.shape_protocols import SHAPE_PROTOCOLS
from viewaudit.metrics.shapes import chamfer, fscore_of, nearest_distances, volume_iou

BALL = ellipsoid((0.5, 0.5, 0.5), sides=96)


def test_chamfer_has_the_hand_values_and_matches_brute_force():
    one, two = np.zeros((1, 3)), np.array([[0.1, 0, 0], [0, 0.3, 0]])
    found = chamfer(one, two), chamfer(one, two, halved=False), chamfer(one, two, squared=True, halved=False)
    assert found == pytest.approx((0.15, 0.30, 0.06))
    first, second = np.random.default_rng(0).random((2, 80, 3))
    distances = cdist(first, second)
    assert chamfer(first, second) == pytest.approx((distances.min(0).mean() + distances.min(1).mean()) / 2)


def test_cubes_offset_by_half_a_side_have_an_iou_of_one_third():
    assert volume_iou(box((1, 1, 1)), box((1, 1, 1)).moved((0.5, 0, 0)), 64, 1) == pytest.approx(1 / 3)


def test_shape_protocols_differ_in_what_they_forgive():
    scores = {name: score_meshes(BALL.scaled(0.8), BALL, protocol) for name, protocol in SHAPE_PROTOCOLS.items()}
    assert scores["viewaudit"] == pytest.approx({"chamfer": 0.020, "iou": 1}, abs=1e-3)  # the sampling floor
    assert scores["eschernet"] == pytest.approx({"chamfer": 0, "iou": 1}, abs=1e-3)
    assert scores["syncdreamer"] == pytest.approx({"chamfer": 0.1, "iou": 0.8**3}, abs=0.02)
    assert scores["pytorch3d"] == pytest.approx({"chamfer": 2 * 0.1**2}, rel=0.02)
    assert scores["meshrcnn"] == pytest.approx({"chamfer": 2 * 1.0**2}, rel=0.02)


def test_fscore_has_the_hand_values():
    one, two = np.array([[0, 0, 0], [0, 0, 0.01]]), np.array([[0.1, 0, 0], [0, 0.3, 0]])
    assert fscore_of(nearest_distances(one[:1], two), 0.2) == pytest.approx(2 / 3)
    assert fscore_of(nearest_distances(one, two), 0.2) == pytest.approx(2 / 3)
    assert fscore_of(nearest_distances(one, two), 0.2, kaolin=True) == pytest.approx(0.8)
    assert fscore_of(nearest_distances(one, two), 0.01) == 0


def test_floors_are_those_of_sampling_a_sphere():
    distance, share = auditor.score_mesh(box((1, 1, 1)), BALL, metrics="chamfer,fscore-0.01")
    assert distance.floor == pytest.approx(0.5 * np.sqrt(np.pi / 2000), rel=0.05)
    assert share.floor == pytest.approx(1 - np.exp(-(0.01**2) * 2000), abs=0.03)
    assert distance.floor < distance.low < distance.value < distance.high


def lopsided():
    parts = box((1, 0.3, 0.2)), box((0.2, 0.6, 0.2)).moved((0.4, 0.4, 0)), box((0.2, 0.2, 0.4)).moved((-0.4, 0, 0.3))
    return merge(parts)


@pytest.mark.parametrize(("align", "degrees"), [("axes", 90), ("search", 130), ("icp", 25), ("similarity", 47)])
def test_each_alignment_undoes_its_kind_of_turn_and_is_named(align, degrees):
    turned = lopsided().turned("z", np.radians(degrees))
    (plain,), (aligned,) = (
        auditor.score_mesh(turned, lopsided(), metrics="chamfer", align=own) for own in ("none", align)
    )
    assert plain.value > 1.5 * plain.floor
    assert aligned.value < 1.1 * aligned.floor
    assert f"align={align}" in aligned.protocol
    assert f"align {align}" in aligned.note


def test_folders_of_shapes_are_paired_by_name(tmp_path, scores, viewaudit):
    for name, height in {"a": 0.25, "b": 0.5, "b_mask": 1}.items():
        write_mesh(tmp_path / "pred" / f"{name}.obj", box((1, 1, height)))
        write_mesh(tmp_path / "gt" / f"{name.upper()}.ply", box((1, 1, 1)))
    row = scores("score-mesh", tmp_path / "pred", tmp_path / "gt")["viewaudit", "iou"]
    assert row["items"] == pytest.approx({"a": 0.25, "b": 0.5, "b_mask": 1})
    assert row["low"] < row["value"] < row["high"]
    (tmp_path / "pred" / "b.obj").unlink()
    status, _, errors = viewaudit("score-mesh", tmp_path / "pred", tmp_path / "gt")
    assert (status, "B.ply has no prediction" in errors) == (2, True)
