"""Turning a prediction that comes in a frame of its own to face as its reference does."""

import numpy as np
from scipy.spatial.transform import Rotation

from viewaudit.geometry.meshes import Mesh
from viewaudit.metrics.shapes import chamfer

AZIMUTHS = 36
POINTS = 500


def best_rotation(prediction: Mesh, reference: Mesh, viewmat: np.ndarray) -> np.ndarray:
    """[3, 3]: the one with the lowest Chamfer distance. It looks at the reference, and so favours the prediction.

    It tries any axis up at any azimuth, for a canonical frame, and any convention of the input camera's own axes.
    """
    quarter_turns = Rotation.create_group("O").as_matrix()
    spins = Rotation.from_euler("z", np.arange(AZIMUTHS // 4)[:, None] * 2 * np.pi / AZIMUTHS).as_matrix()
    candidates = (np.concatenate([spins, viewmat[None, :3, :3].mT])[:, None] @ quarter_turns).reshape(-1, 3, 3)
    rng = np.random.default_rng(0)
    own, target = (Mesh.cloud(shape.surface_points(POINTS, rng)) for shape in (prediction, reference))
    wanted = target.in_unit_cube().vertices
    return min(candidates, key=lambda rotation: chamfer(own.rotated(rotation).in_unit_cube().vertices, wanted))
