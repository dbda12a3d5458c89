"""Colour from real spherical harmonics of degree up to 3, and its gradient.

`terms` is a tuple of (degree + 1)² zeros: its length is part of its type, so numba drops the unused degrees.
"""

from math import pi, sqrt

import numpy as np
from numba import prange

from viewaudit.kernel_cache import kernel
from viewaudit.splatting.cpu.vectors import Vector, dot, inlined, mix, read, write

MAX_DEGREE = 3
DC = sqrt(1 / pi) / 2
_1 = sqrt(3 / pi) / 2
_2A, _2B = sqrt(15 / pi) / 2, sqrt(5 / pi) / 4
_3A, _3B, _3C, _3D = sqrt(35 / (2 * pi)) / 4, sqrt(105 / pi) / 2, sqrt(21 / (2 * pi)) / 4, sqrt(7 / pi) / 4


@inlined
def _basis(direction: Vector) -> tuple[float, ...]:
    x, y, z = direction
    xx, yy, zz = x * x, y * y, z * z
    return (
        DC,
        -_1 * y,
        _1 * z,
        -_1 * x,
        _2A * x * y,
        -_2A * y * z,
        _2B * (3 * zz - 1),
        -_2A * x * z,
        _2A / 2 * (xx - yy),
        -_3A * y * (3 * xx - yy),
        _3B * x * y * z,
        _3C * y * (1 - 5 * zz),
        _3D * z * (5 * zz - 3),
        _3C * x * (1 - 5 * zz),
        _3B / 2 * z * (xx - yy),
        -_3A * x * (xx - 3 * yy),
    )


@inlined
def _basis_gradients(direction: Vector) -> tuple[Vector, ...]:
    x, y, z = direction
    xx, yy, zz = x * x, y * y, z * z
    return (
        (0.0, 0.0, 0.0),
        (0.0, -_1, 0.0),
        (0.0, 0.0, _1),
        (-_1, 0.0, 0.0),
        (_2A * y, _2A * x, 0.0),
        (0.0, -_2A * z, -_2A * y),
        (0.0, 0.0, 6 * _2B * z),
        (-_2A * z, 0.0, -_2A * x),
        (_2A * x, -_2A * y, 0.0),
        (-6 * _3A * x * y, -3 * _3A * (xx - yy), 0.0),
        (_3B * y * z, _3B * x * z, _3B * x * y),
        (0.0, _3C * (1 - 5 * zz), -10 * _3C * y * z),
        (0.0, 0.0, _3D * (15 * zz - 3)),
        (_3C * (1 - 5 * zz), 0.0, -10 * _3C * x * z),
        (_3B * x * z, -_3B * y * z, _3B / 2 * (xx - yy)),
        (-3 * _3A * (xx - yy), 6 * _3A * x * y, 0.0),
    )


@inlined
def _unit(offset: Vector) -> tuple[Vector, float]:
    scale = 1 / np.sqrt(dot(offset, offset))
    return (offset[0] * scale, offset[1] * scale, offset[2] * scale), scale


@kernel(parallel=True, error_model="numpy", fastmath={"contract"})
def shade(
    offsets: np.ndarray, coefficients: np.ndarray, radii: np.ndarray, terms: tuple[int, ...], colours: np.ndarray
) -> None:
    """Offsets from the camera [N, 3] and coefficients [N·K, 3] -> colours [N, 3], for the visible Gaussians."""
    stride = len(coefficients) // max(len(offsets), 1)
    for index in prange(len(offsets)):
        colour = (0.0, 0.0, 0.0)
        if radii[index, 0] > 0:
            basis, colour = _basis(_unit(read(offsets, index))[0]), (0.5, 0.5, 0.5)
            for k in range(len(terms)):
                colour = mix(1.0, colour, basis[k], read(coefficients, np.int64(index) * stride + k))
        write(colours, index, (max(colour[0], 0.0), max(colour[1], 0.0), max(colour[2], 0.0)))


@inlined
def _one_gradient(
    offset: Vector, d_colour: Vector, coefficients: np.ndarray, first: int, terms: tuple[int, ...], out: np.ndarray
) -> Vector:
    """Writes the coefficients' gradients from row `first` of `out`, and returns the offset's."""
    direction, inverse_length = _unit(offset)
    basis, slopes, d_direction = _basis(direction), _basis_gradients(direction), (0.0, 0.0, 0.0)
    for k in range(len(terms)):
        write(out, first + k, (basis[k] * d_colour[0], basis[k] * d_colour[1], basis[k] * d_colour[2]))
        d_direction = mix(1.0, d_direction, dot(d_colour, read(coefficients, first + k)), slopes[k])
    return mix(inverse_length, d_direction, -inverse_length * dot(d_direction, direction), direction)


@kernel(parallel=True, error_model="numpy", fastmath={"contract"})
def shade_gradients(
    offsets: np.ndarray,
    coefficients: np.ndarray,
    colours: np.ndarray,
    terms: tuple[int, ...],
    d_colours: np.ndarray,
    d_offsets: np.ndarray,
    d_coefficients: np.ndarray,
) -> None:
    """Fills the last two arrays."""
    stride = len(coefficients) // max(len(offsets), 1)
    for index in prange(len(offsets)):
        first, (red, green, blue) = np.int64(index) * stride, read(colours, index)
        d_red, d_green, d_blue = read(d_colours, index)
        d_colour = d_red if red > 0 else 0.0, d_green if green > 0 else 0.0, d_blue if blue > 0 else 0.0
        d_offset = 0.0, 0.0, 0.0
        written = 0
        if dot(d_colour, d_colour) != 0:
            d_offset = _one_gradient(read(offsets, index), d_colour, coefficients, first, terms, d_coefficients)
            written = len(terms)
        write(d_offsets, index, d_offset)
        for k in range(written, stride):
            write(d_coefficients, first + k, (0.0, 0.0, 0.0))
