"""The mesh of scikit-image's marching cubes, in the same order, from work near the surface that releases the GIL.

Most cubes' triangles follow from which corners are inside. So scikit-image tiles just one cube of each such kind, and
the few whose tiling depends on their values. A vertex's place in a cube is three of 0 (low), 1 (between) and 2 (high).
"""

from functools import cache

import numpy as np
from skimage.measure import marching_cubes

from viewaudit.errors import UserError
from viewaudit.geometry.meshes import Mesh
from viewaudit.kernel_cache import kernel

_KINDS = (np.arange(256)[:, None] >> np.arange(8) & 1).reshape(-1, 2, 2, 2)  # a bit for each corner that is inside
_CUT_EDGES = sum(np.abs(np.diff(_KINDS, axis=axis)).sum(axis=(1, 2, 3)) for axis in (1, 2, 3))
# More edges are cut only if the corners inside, or those outside, fall into separate groups.
_AMBIGUOUS = np.abs(_KINDS.sum(axis=(1, 2, 3)) - 4) + _CUT_EDGES > 6
_EPSILON = float(np.spacing(1.0))  # scikit-image's, in the weights of a cube's corners


class Isosurfaces:
    """Of values [X, Y, Z] within a border of zeros, which closes them. The first value lies at (1, 1, 1)."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = np.pad(np.asarray(values, np.float32), 1)
        over_x = self.values.max(axis=0)
        peaks = self.values.max(axis=(1, 2)), over_x.max(axis=1), over_x.max(axis=0)
        self.peaks = [own.astype(float) for own in peaks]  # of the slices across each axis
        self.highest = float(over_x.max())

    def at(self, level: float, fill: bool) -> Mesh | None:
        """`fill` raises cavities to the highest value. None if nothing is above the level."""
        if level < 0:
            raise UserError(f"No closed surface lies at the negative level {level:g}.")
        if not self.highest > level:
            return None
        first, last = np.array([np.flatnonzero(own > level)[[0, -1]] for own in self.peaks]).T
        values = self.values[tuple(map(slice, first - 1, last + 2))].copy()
        rounded = np.float32(level)  # down, so that it divides the values as the level does
        inside = values > (rounded if float(rounded) <= level else np.nextafter(rounded, np.float32(0)))
        if fill:
            _flood(cavities := ~inside)
            values[cavities], inside = self.highest, inside | cavities
        return Mesh(*_marched(values, inside, float(level), first - 1))


def _marched(values: np.ndarray, inside: np.ndarray, level: float, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Vertices [V, 3] and faces [F, 3] from a box [X, Y, Z] whose outermost cells are not inside."""
    kinds, strides = inside.ravel().view(np.uint8), np.array(inside.strides)
    for stride, shift in zip(strides[::-1], (2, 4, 16), strict=True):
        kinds = kinds[:-stride] + shift * kinds[stride:]
    cubes = np.flatnonzero((kinds > 0) & (kinds < 255))
    tilings = kinds[cubes].astype(np.int64)
    ambiguous = np.flatnonzero(_AMBIGUOUS[tilings])
    corners = values.take(cubes[ambiguous, None, None, None] + np.indices((2, 2, 2)).transpose(1, 2, 3, 0) @ strides)
    gaps = np.abs(corners.astype(float) - level).reshape(-1, 8)
    if (gaps.min(axis=1) <= 1e-7 * gaps.max(axis=1)).any():  # rare: a vertex on a corner does not show its edge
        return marching_cubes(np.pad(values, [(own, 0) for own in origin]), level, gradient_direction="ascent")[:2]
    tilings[ambiguous] = len(_KINDS) + np.arange(len(ambiguous))
    known = [_usual_tilings(), _tilings(corners, level)] if len(corners) else [_usual_tilings()]
    places, counts = map(np.concatenate, zip(*known, strict=True))
    starts, count = np.append(0, counts.cumsum()), counts[tilings].sum()
    vertices, faces = np.empty((3 * count, 3), np.float32), np.empty((count, 3), np.int32)
    used = _join(values, level, origin, cubes, tilings, places, starts, vertices, faces)
    return vertices[:used].copy(), faces


def _tilings(cubes: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Corners [N, 2, 2, 2] -> the places of all their triangles [T, 3, 3], and each cube's count of them [N]."""
    row = cubes.reshape(-1, 2, 2)
    mask = np.zeros(row.shape, bool)
    mask[1::2] = True  # read at a cube's last corner, so the gaps between the cubes are left out
    vertices, faces, _, _ = marching_cubes(row, level, gradient_direction="ascent", mask=mask)
    owners, x = np.divmod(vertices[:, 0], 2)
    y, z = (np.add(own > 0, own == 1, dtype=np.uint8) for own in vertices.T[1:])
    x = np.where((y == 1) != (z == 1), 2 * x, 1).astype(np.uint8)  # far along the row, x is too coarse to tell
    return np.stack([x, y, z], axis=1)[faces], np.bincount(owners[faces[:, 0]].astype(int), minlength=len(cubes))


@cache
def _usual_tilings() -> tuple[np.ndarray, np.ndarray]:
    return _tilings(_KINDS, 0.5)


@kernel(nogil=True, error_model="numpy")
def _join(
    values: np.ndarray,
    level: float,
    origin: np.ndarray,
    cubes: np.ndarray,
    tilings: np.ndarray,
    places: np.ndarray,
    starts: np.ndarray,
    vertices: np.ndarray,
    faces: np.ndarray,
) -> int:
    """Fills `faces` and the start of `vertices` from each cube's flat index and tiling. Returns the vertex count."""
    _, depth, height = values.shape
    # The latest vertex at each half step in y and z, for four half steps in x, and each vertex's half step in x.
    latest, layers = np.zeros((4, 2 * depth, 2 * height), np.uint32), np.empty(len(vertices), np.int32)
    count = face = 0
    for number in range(len(cubes)):
        row, z = divmod(cubes[number], height)
        x, y = divmod(row, depth)
        for triangle in range(starts[tilings[number]], starts[tilings[number] + 1]):
            for corner in range(3):
                a, b, c = places[triangle, corner, 0], places[triangle, corner, 1], places[triangle, corner, 2]
                layer = 2 * x + a
                slot = np.uint64(layer & 3), np.uint64(2 * y + b), np.uint64(2 * z + c)
                if not latest[slot] or layers[latest[slot] - 1] != layer:
                    total = along_x = along_y = along_z = 0.0
                    for i in range(a // 2, (a + 3) // 2):
                        for j in range(b // 2, (b + 3) // 2):
                            for k in range(c // 2, (c + 3) // 2):
                                weight = 1 / (_EPSILON + abs(values[x + i, y + j, z + k] - level))
                                total, along_x = total + weight, along_x + i * weight
                                along_y, along_z = along_y + j * weight, along_z + k * weight
                    vertices[count, 0] = origin[0] + x + along_x / total
                    vertices[count, 1] = origin[1] + y + along_y / total
                    vertices[count, 2] = origin[2] + z + along_z / total
                    layers[count] = layer
                    latest[slot] = count = count + 1
                faces[face, corner] = latest[slot] - 1
            face += 1
    return count


@kernel(nogil=True)
def _flood(dry: np.ndarray) -> None:
    """Clears the cells of `dry` [X, Y, Z] bool that join its first corner, a whole run in z at a time."""
    (width, depth, height), seeds = dry.shape, [(0, 0, 0)]
    while seeds:
        x, y, start = seeds.pop()
        if not dry[x, y, start]:
            continue
        stop = start
        while start > 0 and dry[x, y, np.uint64(start - 1)]:
            start -= 1
        while stop < height and dry[x, y, np.uint64(stop)]:
            stop += 1
        dry[x, y, start:stop] = False
        for i, j in (x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1):
            if 0 <= i < width and 0 <= j < depth:
                left = 0  # counting is vectorised, and often spares the search
                for z in range(np.uint64(start), np.uint64(stop)):
                    left += dry[i, j, z]
                if left == stop - start:
                    seeds.append((i, j, start))
                elif left:
                    for at in range(start, stop):
                        if dry[i, j, np.uint64(at)] and (at == start or not dry[i, j, np.uint64(at - 1)]):
                            seeds.append((i, j, at))
