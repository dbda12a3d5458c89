"""Chamfer distance, F-score and volume IoU, on points and meshes as they are given."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from viewaudit.geometry.cameras import orbit_from_degrees, orbit_viewmats, pinhole
from viewaudit.geometry.meshes import Mesh
from viewaudit.geometry.rays import pixel_rays
from viewaudit.geometry.voxels import solid_voxels
from viewaudit.kernel_cache import kernel

Distances = tuple[np.ndarray, np.ndarray]  # from each predicted point to the reference, and the reverse
FEW_PAIRS = 5_000_000  # up to here, trying them all is faster than building trees


def nearest_distances(first: np.ndarray, second: np.ndarray, manhattan: bool = False) -> Distances:
    """Between points [N, 3] and [M, 3]."""
    if not manhattan and 0 < len(first) * len(second) <= FEW_PAIRS:
        there, back = np.full(len(first), np.inf), np.full(len(second), np.inf)
        points = (np.array(np.asarray_chkfinite(own).T, float, order="C") for own in (first, second))
        _nearest_of_all(*points, there.view(np.int64), back.view(np.int64))
        return np.sqrt(there), np.sqrt(back)
    workers = -1 if len(first) + len(second) > 10_000 else 1
    there, back = (
        KDTree(target, balanced_tree=False, compact_nodes=False).query(source, p=2 - manhattan, workers=workers)[0]
        for source, target in ((first, second), (second, first))
    )
    return there, back


@kernel(nogil=True)
def _nearest_of_all(first: np.ndarray, second: np.ndarray, there: np.ndarray, back: np.ndarray) -> None:
    """Lowers `there` [N] and `back` [M] to the least squared distances between points [3, N] and [3, M].

    They hold the floats' bits, which order as the floats do. Only a minimum of integers is vectorised.
    """
    for i in range(len(there)):
        x, y, z, least = first[0, i], first[1, i], first[2, i], there[i]
        for j in range(len(back)):
            dx, dy, dz = x - second[0, j], y - second[1, j], z - second[2, j]
            bits = np.float64(dx * dx + dy * dy + dz * dz).view(np.int64)
            least, back[j] = min(least, bits), min(back[j], bits)
        there[i] = least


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
    return float(np.count_nonzero(a & b) / union) if (union := np.count_nonzero(a | b)) else float("nan")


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
