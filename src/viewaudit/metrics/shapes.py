"""Chamfer distance, F-score and volume IoU, on points and meshes as they are given."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from viewaudit.geometry.cameras import orbit_from_degrees, orbit_viewmats, pinhole
from viewaudit.geometry.meshes import Mesh
from viewaudit.geometry.rays import pixel_rays
from viewaudit.geometry.voxels import solid_voxels

Distances = tuple[np.ndarray, np.ndarray]  # from each predicted point to the reference, and the reverse


def nearest_distances(first: np.ndarray, second: np.ndarray, manhattan: bool = False) -> Distances:
    """Between points [N, 3] and [M, 3]."""
    workers = -1 if len(first) + len(second) > 10_000 else 1
    there, back = (
        KDTree(target, balanced_tree=False, compact_nodes=False).query(source, p=2 - manhattan, workers=workers)[0]
        for source, target in ((first, second), (second, first))
    )
    return there, back


def chamfer_of(distances: Distances, squared: bool = False, halved: bool = True) -> float:
    return float(sum((own ** (1 + squared)).mean() for own in distances)) / (1 + halved)


def chamfer(first: np.ndarray, second: np.ndarray, squared: bool = False, halved: bool = True) -> float:
    return chamfer_of(nearest_distances(first, second), squared, halved)


def fscore_of(distances: Distances, threshold: float, strict: bool = True, kaolin: bool = False) -> float:
    """kaolin's recall counts the predicted points that hit, where the reference's points that are hit belong."""
    there, back = (own < threshold if strict else own <= threshold for own in distances)
    if not there.any():
        return 0.0
    precision, recall = there.mean(), there.sum() / (there.sum() + (~back).sum()) if kaolin else back.mean()
    return float(2 * precision * recall / (precision + recall))


def volume_iou(first: Mesh, second: Mesh, resolution: int, half_side: float | None, shell: bool = False) -> float:
    """With no `half_side`, the grid just holds both. NaN if neither mesh encloses a cell."""
    if half_side is None:
        both = Mesh.cloud(np.concatenate([first.bounds, second.bounds]))
        first, second = first.in_unit_cube_of(both), second.in_unit_cube_of(both)
    a, b = (solid_voxels(mesh, resolution, half_side or 0.5) for mesh in (first, second))
    if shell:
        a, b = (solid & ~ndimage.binary_erosion(solid) for solid in (a, b))
    return float((a & b).sum() / union) if (union := (a | b).sum()) else float("nan")


def visible_points(mesh: Mesh, first_azimuth: float = 0) -> np.ndarray:
    """SyncDreamer's: what 16 depth maps of 256² at 30° elevation see, averaged in cells of 0.01."""
    from viewaudit.geometry.raycast import RayCaster

    caster, seen = RayCaster(mesh), []
    for viewmat in orbit_viewmats(orbit_from_degrees(30, first_azimuth + np.arange(16) * 22.5, 1.5)):
        origin, directions = pixel_rays(viewmat, pinhole(256, 256), 256, 256)
        hits = caster.first_hits(origin, directions.reshape(-1, 3))
        seen.append(hits.points[hits.faces >= 0])
    points = np.concatenate(seen)
    _, cells, counts = np.unique(np.floor(points / 0.01) @ (1, 1e4, 1e8), return_inverse=True, return_counts=True)
    return np.stack([np.bincount(cells, axis, len(counts)) for axis in points.T], axis=1) / counts[:, None]
