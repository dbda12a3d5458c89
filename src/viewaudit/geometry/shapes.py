"""Closed, outward-facing solids with texture coordinates, from which the built-in objects are composed."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from viewaudit.geometry.meshes import Mesh


@cache
def _grid_faces(rows: int, columns: int) -> np.ndarray:
    corner = (np.arange(rows - 1)[:, None] * columns + np.arange(columns - 1)).reshape(-1, 1)
    return np.concatenate([corner + np.array([0, 1, columns + 1]), corner + np.array([0, columns + 1, columns])])


def _fractions_along(path: np.ndarray) -> np.ndarray:
    """[N, D] -> [N]: the share of the path's length that lies before each point."""
    lengths = np.concatenate([[0], np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum()])
    return lengths / max(lengths[-1], 1e-12)


def skin(rings: np.ndarray) -> Mesh:
    """The surface through closed rings [R, C, 3], each anticlockwise about the direction of the next."""
    rows, columns, _ = rings.shape
    uvs = np.empty((rows, columns, 2))
    uvs[..., 0] = _fractions_along(rings[rows // 2])
    uvs[..., 1] = 1 - _fractions_along(rings[:, 0])[:, None]
    return Mesh(rings.reshape(-1, 3), _grid_faces(rows, columns), uvs.reshape(-1, 2))


def _signed_power(values: np.ndarray, exponent: float) -> np.ndarray:
    return np.sign(values) * np.abs(values.round(12)) ** exponent


@cache
def circle(sides: int = 20, roundness: float = 1.0) -> np.ndarray:
    """A closed outline [sides + 1, 2] of radius 1. Roundness near 0 makes it a square."""
    angles = np.linspace(0, 2 * np.pi, sides + 1)
    return _signed_power(np.stack([np.cos(angles), np.sin(angles)], axis=1), roundness)


def lathe(profile: ArrayLike, outline: np.ndarray | None = None) -> Mesh:
    """Sweep (radius, height) pairs [R, 2] round the z axis. A solid's profile starts and ends on the axis."""
    radii, heights = np.asarray(profile, float).T
    outline = circle() if outline is None else outline
    rings = np.empty((len(radii), len(outline), 3))
    rings[..., :2] = radii[:, None, None] * outline
    rings[..., 2] = heights[:, None]
    return skin(rings)


def cylinder(radius: float, height: float, outline: np.ndarray | None = None, taper: float = 1.0) -> Mesh:
    """Standing on the origin. Another outline makes it a prism, and a taper of 0 a cone."""
    return lathe([(0, 0), (radius, 0), (radius * taper, height), (0, height)], outline)


def ellipsoid(radii: ArrayLike, roundness: float = 1.0, sides: int = 16) -> Mesh:
    """Centred on the origin. Roundness near 0 makes it a box with soft edges."""
    angles = np.linspace(-np.pi / 2, np.pi / 2, sides // 2 + 1)
    profile = _signed_power(np.stack([np.cos(angles), np.sin(angles)], axis=1), roundness)
    return lathe(profile, circle(sides, round(roundness, 2))).scaled(radii)


def torus(radius: float, thickness: float) -> Mesh:
    """Lying flat round the origin."""
    return lathe(circle(8) * thickness + (radius, 0))


def tube(path: np.ndarray | list[Any], radii: ArrayLike, sides: int = 8) -> Mesh:
    """A capped rod along a path [N, 3], with one radius or one for each point."""
    points = np.asarray(path, float)
    tangents = np.gradient(points, axis=0)
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True)
    across = np.cross(tangents, np.eye(3)[np.abs(tangents).max(axis=0).argmin()])
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    offsets = circle(sides) @ np.stack([across, np.cross(tangents, across)], axis=1)  # [N, C, 3]
    rings = points[:, None] + np.reshape(radii, (-1, 1, 1)) * offsets
    caps = np.broadcast_to(points[[0, -1], None], (2, sides + 1, 3))
    return skin(np.concatenate([caps[:1], rings, caps[1:]]))


@cache
def _unit_box() -> Mesh:
    corners = np.array([(0.0, 0.0), (1, 0), (1, 1), (0, 1)])
    x, y, z = np.eye(3)
    sides = [(y, z), (-x, z), (-y, z), (x, z), (x, y), (x, -y)]  # each face's right and up
    vertices = np.concatenate([(corners - 0.5) @ np.stack(axes) + np.cross(*axes) / 2 for axes in sides])
    faces = (4 * np.arange(6)[:, None, None] + np.array([(0, 1, 2), (0, 2, 3)])).reshape(-1, 3)
    return Mesh(vertices, faces, np.tile(corners[::-1], (6, 1)))


def box(sides: ArrayLike) -> Mesh:
    """Centred on the origin, with the whole texture upright on each face."""
    return _unit_box().scaled(sides)
