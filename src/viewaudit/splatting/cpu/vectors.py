"""Three-vectors as tuples, which numba keeps in registers. A matrix is a tuple of its rows."""

import numpy as np
from numba import njit

Vector = tuple[float, float, float]
Matrix = tuple[Vector, Vector, Vector]

inlined = njit(error_model="numpy", fastmath={"contract"}, forceinline=True)


@inlined
def read(array: np.ndarray, row: int) -> Vector:
    return np.float64(array[row, 0]), np.float64(array[row, 1]), np.float64(array[row, 2])


@inlined
def write(array: np.ndarray, row: int, v: Vector) -> None:
    array[row, 0], array[row, 1], array[row, 2] = v


@inlined
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def times(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inlined
def mix(s: float, a: Vector, t: float, b: Vector) -> Vector:
    return s * a[0] + t * b[0], s * a[1] + t * b[1], s * a[2] + t * b[2]


@inlined
def apply(m: Matrix, v: Vector) -> Vector:
    return dot(m[0], v), dot(m[1], v), dot(m[2], v)


@inlined
def apply_transposed(m: Matrix, v: Vector) -> Vector:
    return mix(1.0, mix(v[0], m[0], v[1], m[1]), v[2], m[2])
