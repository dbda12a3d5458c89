"""How much of an object's handles, legs and walls a mesh keeps. IoU hardly notices them, as they have no volume."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.morphology import ball

from viewaudit.geometry.meshes import Mesh
from viewaudit.geometry.voxels import point_cells, solid_voxels

CELLS = 64
NEAR = 0.03
LEAST_SHARE = 0.02  # an object with less thin surface has no score


def thin_points(reference: Mesh, count: int = 4000) -> np.ndarray:
    """[N, 3]: surface points of a mesh in the unit cube, away from every place where a ball 0.08 wide fits inside."""
    thick = ndimage.binary_opening(solid_voxels(reference, CELLS, 0.5), ball(2))
    points = reference.surface_points(count, np.random.default_rng(0))
    if thick.any():
        points = points[ndimage.distance_transform_edt(~thick)[point_cells(points, CELLS, 0.5)] > 3]
    return points if len(points) >= LEAST_SHARE * count else points[:0]


def retention(prediction: Mesh | None, points: np.ndarray) -> float:
    """The share of `thin_points` inside the prediction or near it, in the same frame. A fat blob keeps them all."""
    if prediction is None or not len(points):
        return 0.0 if len(points) else float("nan")
    kept = solid_voxels(prediction, CELLS, 0.5)[point_cells(points, CELLS, 0.5)]
    if not kept.all():
        surface = np.concatenate([prediction.vertices, prediction.surface_points(5000, np.random.default_rng(0))])
        tree = KDTree(surface, leafsize=64, balanced_tree=False, compact_nodes=False)
        kept[~kept] = tree.query(points[~kept], distance_upper_bound=NEAR)[0] <= NEAR
    return float(kept.mean())
