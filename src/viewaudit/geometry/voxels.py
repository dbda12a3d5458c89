"""Which cells of a grid lie inside a mesh."""

import numpy as np
from numba import njit

from viewaudit.geometry.meshes import Mesh
from viewaudit.kernel_cache import kernel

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
    crossings, totals = np.zeros((3, *(resolution + 1,) * 3), np.int16), np.zeros((3, resolution, resolution), np.int16)
    faces = np.arange(len(in_cells), dtype=np.uint32).take(mesh.faces)  # checks them, as the kernel does not
    _cross(np.ascontiguousarray(in_cells), faces, crossings, totals)
    cells = np.empty((resolution,) * 3, bool)
    _vote(crossings, totals, cells)
    return cells


@njit(forceinline=True)
def _next_cell(position: float, resolution: int) -> int:
    return int(min(np.ceil(position), resolution)) if position > 0 else 0


@kernel(nogil=True, error_model="numpy")
def _cross(vertices: np.ndarray, faces: np.ndarray, crossings: np.ndarray, totals: np.ndarray) -> None:
    """For the rays along each axis, adds the signed crossings just before each cell and after the last to `crossings`
    [3, R + 1, R + 1, R + 1], and each ray's sum to `totals` [3, R, R], which is indexed by the other axes in order.
    """
    resolution = totals.shape[1]
    # The next ray after each vertex. If a face's corners all have the same, none passes through it.
    rays = np.empty(vertices.shape, np.int32)
    for vertex in range(len(vertices)):
        for axis in range(3):
            rays[vertex, axis] = _next_cell(vertices[vertex, axis], resolution)
    for axis in range(3):
        u, v = (axis + 1) % 3, (axis + 2) % 3
        for face in range(len(faces)):
            i, j, k = faces[face, 0], faces[face, 1], faces[face, 2]
            left, right = min(rays[i, u], rays[j, u], rays[k, u]), max(rays[i, u], rays[j, u], rays[k, u])
            low, high = min(rays[i, v], rays[j, v], rays[k, v]), max(rays[i, v], rays[j, v], rays[k, v])
            if (right - left) * (high - low) == 0:
                continue
            ax, bx, cx = vertices[i, u], vertices[j, u], vertices[k, u]
            ay, by, cy = vertices[i, v], vertices[j, v], vertices[k, v]
            area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
            for x in range(left, right):
                for y in range(low, high):
                    a = ((bx - x) * (cy - y) - (by - y) * (cx - x)) / area
                    b = ((cx - x) * (ay - y) - (cy - y) * (ax - x)) / area
                    if a >= 0 and b >= 0 and a + b <= 1:
                        depth = a * vertices[i, axis] + b * vertices[j, axis] + (1 - a - b) * vertices[k, axis]
                        z, sign = _next_cell(depth, resolution), 1 if area > 0 else -1
                        crossings[(0, z, x, y) if axis == 0 else (1, y, z, x) if axis == 1 else (2, x, y, z)] += sign
                        totals[(1, y, x) if axis == 1 else (axis, x, y)] += sign


@kernel(nogil=True)
def _vote(crossings: np.ndarray, totals: np.ndarray, cells: np.ndarray) -> None:
    """Fills `cells` [R, R, R], and turns the crossings into winding numbers on the way."""
    side = len(cells)
    for x in range(side):
        for y in range(side):
            winding = 0
            for z in range(side):
                winding += crossings[2, x, y, z]
                crossings[2, x, y, z] = winding
            for z in range(side):
                a, b, c = crossings[0, x, y, z], crossings[1, x, y, z], crossings[2, x, y, z]
                backward = (a != totals[0, y, z]) + (b != totals[1, x, z]) + (c != totals[2, x, y])
                cells[x, y, z] = np.uint8((a != 0) + (b != 0) + (c != 0) + backward) >= 4
            for z in range(side):
                crossings[0, x + 1, y, z] += crossings[0, x, y, z]
            for z in range(side):
                crossings[1, x, y + 1, z] += crossings[1, x, y, z]
