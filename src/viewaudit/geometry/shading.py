"""Smooth normals and texture look-up, shared by the z-buffer renderer and the ray tracer."""

import numpy as np
from numba import njit

from viewaudit.geometry.meshes import Mesh
from viewaudit.kernel_cache import kernel

CREASE_COSINE = 0.68  # faces that meet at more than 47° keep a sharp edge


def corner_normals(mesh: Mesh) -> np.ndarray:
    """Unit normals [F, 3, 3] at each face's corners: smooth across gentle bends, sharp across creases."""
    return _corner_normals(np.array(mesh.faces, np.int32, order="C"), mesh.normals, len(mesh.vertices))


@kernel(error_model="numpy")
def _corner_normals(faces: np.ndarray, normals: np.ndarray, vertex_count: int) -> np.ndarray:
    # Each vertex heads a linked list of the corners that use it.
    first, following = np.full(vertex_count, -1), np.empty(faces.size, np.int64)
    for corner, vertex in enumerate(faces.ravel()):
        following[corner], first[vertex] = first[vertex], corner
    result = np.empty((len(faces), 3, 3))
    for face in range(len(faces)):
        for k in range(3):
            x = y = z = 0.0
            corner = first[faces[face, k]]
            while corner >= 0:
                a, b, c = normals[corner // 3, 0], normals[corner // 3, 1], normals[corner // 3, 2]
                if a * normals[face, 0] + b * normals[face, 1] + c * normals[face, 2] > CREASE_COSINE:
                    x, y, z = x + a, y + b, z + c
                corner = following[corner]
            length = max(np.sqrt(x * x + y * y + z * z), 1e-30)
            result[face, k, 0], result[face, k, 1], result[face, k, 2] = x / length, y / length, z / length
    return result


@njit(error_model="numpy", inline="always")
def sample_texture(texture: np.ndarray, u: float, v: float) -> tuple[float, float, float]:
    """The bilinear colour in 0..255 of a repeating texture [H, W, 3]."""
    height, width = texture.shape[:2]
    x, y = (u - np.floor(u)) * width + 0.5, (v - np.floor(v)) * height + 0.5
    right, low = int(x), int(y)
    across, down = x - right, y - low
    left, high = right - 1, low - 1  # as an index, -1 wraps
    right, low = right if right < width else 0, low if low < height else 0
    a, b, c, d = (1 - across) * (1 - down), across * (1 - down), (1 - across) * down, across * down
    t = texture
    return (
        a * t[high, left, 0] + b * t[high, right, 0] + c * t[low, left, 0] + d * t[low, right, 0],
        a * t[high, left, 1] + b * t[high, right, 1] + c * t[low, left, 1] + d * t[low, right, 1],
        a * t[high, left, 2] + b * t[high, right, 2] + c * t[low, left, 2] + d * t[low, right, 2],
    )
