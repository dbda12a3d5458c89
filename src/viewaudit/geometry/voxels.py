"""Which cells of a grid lie inside a mesh."""

import numpy as np
from numba import njit

from viewaudit.geometry.meshes import Mesh

_NUDGE = np.array([1.1e-6, 2.3e-6, 3.7e-6])  # in cells: keeps rays off the edges and diagonals of aligned meshes


def point_cells(points: np.ndarray, resolution: int, half_side: float) -> tuple[np.ndarray, ...]:
    """[N, 3] -> the x, y and z indices of the nearest cells, in a grid that spans ±half_side."""
    return tuple(((points / (2 * half_side) + 0.5) * resolution).clip(0, resolution - 1).astype(int).T)


def solid_voxels(mesh: Mesh, resolution: int, half_side: float) -> np.ndarray:
    """[R, R, R] bool, indexed by x, y, z: is each cell's centre inside? The grid spans ±half_side.

    A point is inside when its winding number is not zero along at least four of the six axis directions. So parts may
    overlap, seams may be split, and a hole or two does not empty the solid. A point cloud fills the cells it is in.
    """
    if mesh.is_cloud:
        cells = np.zeros((resolution,) * 3, bool)
        cells[
            point_cells(mesh.vertices[np.abs(mesh.vertices).max(axis=1) <= half_side + 1e-9], resolution, half_side)
        ] = True
        return cells
    in_cells = (mesh.vertices / (2 * half_side) + 0.5) * resolution - 0.5 + _NUDGE
    votes = np.zeros((resolution,) * 3, np.int8)
    for axis in range(3):
        order = [(axis + 1) % 3, (axis + 2) % 3, axis]
        windings = _crossings(np.ascontiguousarray(in_cells[:, order][mesh.faces]), resolution).cumsum(axis=2)
        below, above = windings[..., :-1], windings[..., -1:] - windings[..., :-1]
        votes += ((below != 0).astype(np.int8) + (above != 0)).transpose(np.argsort(order))
    return votes >= 4


@njit(cache=True, error_model="numpy")
def _crossings(triangles: np.ndarray, resolution: int) -> np.ndarray:
    """[F, 3, 3] -> [R, R, R + 1]: signed crossings of each column's ray, just before each cell and after the last."""
    crossings = np.zeros((resolution, resolution, resolution + 1), np.int32)
    for t in triangles:
        (ax, ay, az), (bx, by, bz), (cx, cy, cz) = t[0], t[1], t[2]
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        for x in range(max(0, int(np.ceil(min(ax, bx, cx)))), min(resolution, int(max(ax, bx, cx)) + 1)):
            for y in range(max(0, int(np.ceil(min(ay, by, cy)))), min(resolution, int(max(ay, by, cy)) + 1)):
                a = ((bx - x) * (cy - y) - (by - y) * (cx - x)) / area
                b = ((cx - x) * (ay - y) - (cy - y) * (ax - x)) / area
                if a >= 0 and b >= 0 and a + b <= 1:
                    z = a * az + b * bz + (1 - a - b) * cz
                    crossings[x, y, int(min(max(np.ceil(z), 0), resolution))] += 1 if area > 0 else -1
    return crossings
