"""A z-buffer renderer of textured meshes, under one distant light."""

from dataclasses import dataclass

import numpy as np
from numba import njit, prange

from viewaudit.geometry.meshes import Mesh
from viewaudit.geometry.shading import corner_normals, sample_texture
from viewaudit.kernel_cache import kernel

SAMPLES = 2  # per pixel and axis
NEAR = 1e-3

Point = tuple[float, float, float]  # x, y and 1/depth on screen


@dataclass(frozen=True)
class Light:
    direction: tuple[float, float, float] = (0.36, 0.48, 0.8)  # towards the light, in world axes
    ambient: float = 0.65
    diffuse: float = 0.4


def render_mesh(mesh: Mesh, viewmats: np.ndarray, K: np.ndarray, size: int, light: Light | None = None) -> np.ndarray:
    """Square views [C, size, size, 4] uint8 from viewmats [C, 4, 4]: the colour over white, then the coverage.

    Triangles that reach behind the camera are left out, so the camera must be outside the object.
    """
    light = light or Light()
    # Half-Lambert keeps the shape readable on the unlit side. Back faces, seen in open meshes, are lit as fronts.
    facing = corner_normals(mesh) @ np.array(light.direction)
    shades = light.ambient + light.diffuse * ((1 + np.stack([facing, -facing], axis=1)) / 2) ** 2
    projections = np.diag([SAMPLES, SAMPLES, 1]) @ K @ viewmats[:, :3]
    attributes = np.concatenate([mesh.vertex_uvs, mesh.vertex_colours], axis=1)
    vertices, attributes, shades, projections = (
        np.ascontiguousarray(array, np.float32) for array in (mesh.vertices, attributes, shades, projections)
    )
    faces, texture = np.array(mesh.faces, np.int32, order="C"), np.require(mesh.texture, np.uint8, ["C", "W"])
    return _render_views(vertices, faces, attributes, texture, shades, projections, size)


@njit(error_model="numpy", inline="always")
def _edge(a: Point, b: Point, x: float, y: float) -> float:
    """Twice the signed area of (a, b, point). Swapping a and b negates it exactly, so shared edges leave no cracks."""
    return (a[0] - x) * (b[1] - y) - (a[1] - y) * (b[0] - x)


@njit(inline="always")
def _point(screen: np.ndarray, vertex: int) -> Point:
    return screen[vertex, 0], screen[vertex, 1], screen[vertex, 2]


@njit(error_model="numpy")
def _nearest_faces(screen: np.ndarray, faces: np.ndarray, samples: int) -> np.ndarray:
    """Points [V, 3] -> the face seen at each sample [samples, samples], or -1."""
    nearest = np.full((samples, samples), -1, np.int32)
    closeness = np.zeros((samples, samples), np.float32)
    for face in range(len(faces)):
        a, b, c = _point(screen, faces[face, 0]), _point(screen, faces[face, 1]), _point(screen, faces[face, 2])
        area = _edge(a, b, c[0], c[1])
        if area == 0 or min(a[2], b[2], c[2]) <= 0:
            continue
        left, right = max(0, int(np.ceil(min(a[0], b[0], c[0])))), min(samples - 1, int(max(a[0], b[0], c[0])))
        top, bottom = max(0, int(np.ceil(min(a[1], b[1], c[1])))), min(samples - 1, int(max(a[1], b[1], c[1])))
        scale = np.float32(1) / area
        for row in range(top, bottom + 1):
            for column in range(left, right + 1):
                x, y = np.float32(column), np.float32(row)
                wa, wb, wc = _edge(b, c, x, y) * scale, _edge(c, a, x, y) * scale, _edge(a, b, x, y) * scale
                here = wa * a[2] + wb * b[2] + wc * c[2]
                if (min(wa, wb, wc) >= 0) & (here > closeness[row, column]):
                    closeness[row, column], nearest[row, column] = here, face
    return nearest


@njit(error_model="numpy")
def _shade(
    nearest: np.ndarray,
    screen: np.ndarray,
    faces: np.ndarray,
    attributes: np.ndarray,
    texture: np.ndarray,
    shades: np.ndarray,
    image: np.ndarray,
) -> None:
    totals = np.zeros(image.shape, np.float32)
    point = np.empty(5, np.float32)  # u, v, red, green, blue
    for row in range(len(nearest)):
        for column in range(len(nearest)):
            face = nearest[row, column]
            if face < 0:
                continue
            a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
            x, y = np.float32(column), np.float32(row)
            p, q, r = _point(screen, a), _point(screen, b), _point(screen, c)
            wa, wb, wc = _edge(q, r, x, y) * p[2], _edge(r, p, x, y) * q[2], _edge(p, q, x, y) * r[2]
            scale = np.float32(1) / (wa + wb + wc)
            for k in range(5):
                point[k] = (wa * attributes[a, k] + wb * attributes[b, k] + wc * attributes[c, k]) * scale
            texel = sample_texture(texture, point[0], point[1])
            side = int(scale > 0)  # y points down, so front faces have negative area
            shade = (wa * shades[face, side, 0] + wb * shades[face, side, 1] + wc * shades[face, side, 2]) * scale
            for k in range(3):
                totals[row // SAMPLES, column // SAMPLES, k] += min(texel[k] * point[2 + k] * shade, 255) - 255
            totals[row // SAMPLES, column // SAMPLES, 3] += 255
    for row in range(len(image)):
        for column in range(len(image)):
            for k in range(4):
                image[row, column, k] = totals[row, column, k] / SAMPLES**2 + (255.5 if k < 3 else 0.5)


@njit(error_model="numpy")
def _to_screen(vertices: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """[V, 3] -> (x, y, 1/depth) [V, 3], shifted so that samples lie at whole numbers."""
    screen = np.empty_like(vertices)
    for index in range(len(vertices)):
        x, y, z = vertices[index, 0], vertices[index, 1], vertices[index, 2]
        depth = projection[2, 0] * x + projection[2, 1] * y + projection[2, 2] * z + projection[2, 3]
        screen[index, 2] = 1 / depth if depth > NEAR else 0
        for k in range(2):
            along = projection[k, 0] * x + projection[k, 1] * y + projection[k, 2] * z + projection[k, 3]
            screen[index, k] = along * screen[index, 2] - 0.5
    return screen


@kernel(parallel=True)
def _render_views(
    vertices: np.ndarray,
    faces: np.ndarray,
    attributes: np.ndarray,
    texture: np.ndarray,
    shades: np.ndarray,
    projections: np.ndarray,
    size: int,
) -> np.ndarray:
    images = np.empty((len(projections), size, size, 4), np.uint8)
    for view in prange(len(projections)):
        screen = _to_screen(vertices, projections[view])
        nearest = _nearest_faces(screen, faces, size * SAMPLES)
        _shade(nearest, screen, faces, attributes, texture, shades, images[view])
    return images
