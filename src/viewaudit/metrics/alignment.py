"""Moving a prediction that comes in a frame of its own onto its reference. This looks at the answer, and flatters."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from viewaudit.geometry.meshes import Mesh
from viewaudit.metrics.shapes import chamfer

AZIMUTHS = 36
POINTS = 500
ICP_POINTS, ICP_ROUNDS = 4000, 60


def ranked_rotations(prediction: Mesh, reference: Mesh, frames: np.ndarray) -> list[np.ndarray]:
    """Every quarter turn within each of the frames [F, 3, 3], from the lowest Chamfer distance in the unit cube."""
    candidates = (frames[:, None] @ Rotation.create_group("O").as_matrix()).reshape(-1, 3, 3)
    rng = np.random.default_rng(0)
    own, target = (Mesh.cloud(shape.surface_points(POINTS, rng)) for shape in (prediction, reference))
    wanted = target.in_unit_cube().vertices
    return sorted(candidates, key=lambda rotation: chamfer(own.rotated(rotation).in_unit_cube().vertices, wanted))


def spins() -> np.ndarray:
    """[9, 3, 3]. With the quarter turns, they put any axis up at any azimuth."""
    return Rotation.from_euler("z", np.arange(AZIMUTHS // 4)[:, None] * 2 * np.pi / AZIMUTHS).as_matrix()


def best_rotation(prediction: Mesh, reference: Mesh, viewmat: np.ndarray) -> np.ndarray:
    """[3, 3]: for a canonical frame, or any convention of the input camera's own axes."""
    return ranked_rotations(prediction, reference, np.concatenate([spins(), viewmat[None, :3, :3].mT]))[0]


def icp(prediction: Mesh, reference: Mesh, scaled: bool) -> tuple[float, Mesh]:
    """The mean distance that is left, and the moved prediction.

    Points are matched in both directions, since one alone rewards shrinking the prediction to a dot.
    """
    rng = np.random.default_rng(0)
    source, target = (shape.surface_points(ICP_POINTS, rng) for shape in (prediction, reference))
    to_source, to_target = KDTree(source), KDTree(target)
    rotation, scale, shift, left = np.eye(3), 1.0, np.zeros(3), np.inf
    for _ in range(ICP_ROUNDS):
        there, forward = to_target.query(scale * source @ rotation.T + shift)
        back, backward = to_source.query((target - shift) @ rotation / scale)
        before, left = left, float(there.mean() + scale * back.mean()) / 2
        if abs(before - left) < 1e-4 * left:
            break
        a, b = np.concatenate([source, source[backward]]), np.concatenate([target[forward], target])
        centred_a, centred_b = a - a.mean(axis=0), b - b.mean(axis=0)
        u, _, vt = np.linalg.svd(centred_b.T @ centred_a)
        rotation = u * (1, 1, np.linalg.det(u @ vt)) @ vt
        scale = float(np.linalg.norm(centred_b) / np.linalg.norm(centred_a)) if scaled else 1.0
        shift = b.mean(axis=0) - scale * rotation @ a.mean(axis=0)
    return left, prediction.rotated(rotation).scaled(scale).moved(shift)
