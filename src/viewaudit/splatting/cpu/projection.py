"""Projecting Gaussians into one pinhole camera, and the gradient of that.

With W the camera's rotation, J the projection's Jacobian, R the Gaussian's rotation and S its scales, the footprint on
screen is B Bᵀ, where B = J W R S has the two rows `bx` and `by`. Names that start with `d_` are gradients of the loss.
"""

import numpy as np
from numba import prange

from viewaudit.kernel_cache import kernel
from viewaudit.splatting.cpu.vectors import (
    Matrix,
    Vector,
    apply,
    apply_transposed,
    dot,
    inlined,
    mix,
    read,
    times,
    write,
)
from viewaudit.splatting.limits import FRUSTUM_MARGIN, MAX_EXTENT, MIN_ALPHA

CHUNK = 1024  # Gaussians that share one partial sum of the camera's gradient

Quaternion = tuple[float, float, float, float]


@inlined
def _unit_quaternion(quats: np.ndarray, index: int) -> tuple[Quaternion, float]:
    x, y, z = np.float64(quats[index, 1]), np.float64(quats[index, 2]), np.float64(quats[index, 3])
    scale = 1 / np.sqrt(np.float64(quats[index, 0]) ** 2 + x * x + y * y + z * z)
    return (quats[index, 0] * scale, x * scale, y * scale, z * scale), scale


@inlined
def _rotation(q: Quaternion) -> Matrix:
    w, x, y, z = q
    return (
        (1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
        (2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
        (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
    )


@inlined
def _quaternion_gradient(q: Quaternion, d: Matrix) -> Quaternion:
    """From the gradient of `_rotation(q)`, with the part along q removed, since q was normalised."""
    w, x, y, z = q
    twist = d[2][1] - d[1][2], d[0][2] - d[2][0], d[1][0] - d[0][1]
    xy, xz, yz = d[0][1] + d[1][0], d[0][2] + d[2][0], d[1][2] + d[2][1]
    d_w = 2 * dot((x, y, z), twist)
    d_x = 2 * (w * twist[0] + y * xy + z * xz - 2 * x * (d[1][1] + d[2][2]))
    d_y = 2 * (w * twist[1] + x * xy + z * yz - 2 * y * (d[0][0] + d[2][2]))
    d_z = 2 * (w * twist[2] + x * xz + y * yz - 2 * z * (d[0][0] + d[1][1]))
    along = w * d_w + x * d_x + y * d_y + z * d_z
    return d_w - along * w, d_x - along * x, d_y - along * y, d_z - along * z


@inlined
def _to_camera(viewmat: np.ndarray, mean: Vector) -> tuple[Matrix, Vector]:
    w = read(viewmat, 0), read(viewmat, 1), read(viewmat, 2)
    x, y, z = apply(w, mean)
    return w, (x + viewmat[0, 3], y + viewmat[1, 3], z + viewmat[2, 3])


@inlined
def _clamp_slope(slope: float, K: np.ndarray, axis: int, size: int) -> float:
    low, high = -K[axis, 2] - FRUSTUM_MARGIN * size, size - K[axis, 2] + FRUSTUM_MARGIN * size
    return min(max(slope, low / K[axis, axis]), high / K[axis, axis])


@kernel(parallel=True, error_model="numpy", fastmath={"contract"})
def project(
    means: np.ndarray,
    quats: np.ndarray,
    scales: np.ndarray,
    opacities: np.ndarray,
    viewmat: np.ndarray,
    K: np.ndarray,
    width: int,
    height: int,
    near: float,
    far: float,
    radius_clip: float,
    blur: float,
    antialiased: bool,
    radii: np.ndarray,
    means2d: np.ndarray,
    depths: np.ndarray,
    conics: np.ndarray,
    compensations: np.ndarray,
) -> None:
    """Fills the last five arrays, which start as zeros, for the visible Gaussians. A NaN makes one invisible."""
    for index in prange(len(means)):
        w, (x, y, z) = _to_camera(viewmat, read(means, index))
        if not (near <= z <= far and z > 0):
            continue
        fx, fy = K[0, 0] / z, K[1, 1] / z
        u, v = _clamp_slope(x / z, K, 0, width), _clamp_slope(y / z, K, 1, height)
        rotation, scale = _rotation(_unit_quaternion(quats, index)[0]), read(scales, index)
        bx = times(apply_transposed(rotation, mix(fx, w[0], -fx * u, w[2])), scale)
        by = times(apply_transposed(rotation, mix(fy, w[1], -fy * v, w[2])), scale)
        xx, xy, yy = dot(bx, bx), dot(bx, by), dot(by, by)
        determinant = (xx + blur) * (yy + blur) - xy * xy
        compensation = np.sqrt(max(0.0, (xx * yy - xy * xy) / determinant)) if antialiased else 1.0
        opacity = opacities[index] * compensation
        if not (determinant > 0 and opacity >= MIN_ALPHA):
            continue
        extent = min(MAX_EXTENT**2, 2.0 * np.log(np.float32(opacity / MIN_ALPHA)))
        rx, ry = np.ceil(np.sqrt(extent * (xx + blur))), np.ceil(np.sqrt(extent * (yy + blur)))
        mx, my = fx * x + K[0, 2], fy * y + K[1, 2]
        if not (-rx < mx < width + rx and -ry < my < height + ry and max(rx, ry) > radius_clip):
            continue
        radii[index, 0], radii[index, 1] = min(rx, 2**30), min(ry, 2**30)
        means2d[index, 0], means2d[index, 1], depths[index], compensations[index] = mx, my, z, compensation
        write(conics, index, ((yy + blur) / determinant, -xy / determinant, (xx + blur) / determinant))


@inlined
def _footprint_gradient(
    bx: Vector, by: Vector, blur: float, d_conic: Vector, compensation: float, d_compensation: float
) -> tuple[Vector, Vector]:
    """The gradients of `bx` and `by`."""
    xx, xy, yy = dot(bx, bx) + blur, dot(bx, by), dot(by, by) + blur
    inverse = 1 / (xx * yy - xy * xy)
    a, b, c = yy * inverse, -xy * inverse, xx * inverse
    d_a, d_b, d_c = d_conic
    # The conic is an inverse, so its gradient comes back as -conic · d_conic · conic.
    d_xx = -(a * a * d_a + a * b * d_b + b * b * d_c)
    d_xy = -(2 * a * b * d_a + (a * c + b * b) * d_b + 2 * b * c * d_c)
    d_yy = -(b * b * d_a + b * c * d_b + c * c * d_c)
    if d_compensation != 0:
        d_square, lost = d_compensation / (2 * compensation), 1 - compensation**2
        d_xx += d_square * (lost * a - blur * inverse)
        d_xy += d_square * 2 * lost * b
        d_yy += d_square * (lost * c - blur * inverse)
    return mix(2 * d_xx, bx, d_xy, by), mix(d_xy, bx, 2 * d_yy, by)


@kernel(parallel=True, error_model="numpy", fastmath={"contract"})
def project_gradients(
    means: np.ndarray,
    quats: np.ndarray,
    scales: np.ndarray,
    viewmat: np.ndarray,
    K: np.ndarray,
    width: int,
    height: int,
    blur: float,
    radii: np.ndarray,
    compensations: np.ndarray,
    d_means2d: np.ndarray,
    d_depths: np.ndarray,
    d_conics: np.ndarray,
    d_compensations: np.ndarray,
    d_means: np.ndarray,
    d_quats: np.ndarray,
    d_scales: np.ndarray,
    d_viewmats: np.ndarray,
) -> None:
    """Adds to the last four arrays. `d_viewmats` is [chunks, 4, 4], or empty if the camera needs no gradient."""
    for chunk in prange((len(means) + CHUNK - 1) // CHUNK):
        for index in range(chunk * CHUNK, min((chunk + 1) * CHUNK, len(means))):
            if radii[index, 0] == 0:
                continue
            mean, scale = read(means, index), read(scales, index)
            w, (x, y, z) = _to_camera(viewmat, mean)
            fx, fy = K[0, 0] / z, K[1, 1] / z
            u, v = _clamp_slope(x / z, K, 0, width), _clamp_slope(y / z, K, 1, height)
            q, inverse_length = _unit_quaternion(quats, index)
            rotation = _rotation(q)
            tx, ty = mix(fx, w[0], -fx * u, w[2]), mix(fy, w[1], -fy * v, w[2])  # the rows of J W
            px, py = apply_transposed(rotation, tx), apply_transposed(rotation, ty)  # and of J W R
            d_bx, d_by = _footprint_gradient(
                times(px, scale),
                times(py, scale),
                blur,
                read(d_conics, index),
                compensations[index],
                d_compensations[index],
            )
            d_px, d_py = times(d_bx, scale), times(d_by, scale)
            d_rotation = mix(tx[0], d_px, ty[0], d_py), mix(tx[1], d_px, ty[1], d_py), mix(tx[2], d_px, ty[2], d_py)
            d_q = _quaternion_gradient(q, d_rotation)
            d_tx, d_ty = apply(rotation, d_px), apply(rotation, d_py)
            # x/z and y/z place the centre, and also tilt J unless they were clamped.
            d_u = K[0, 0] * d_means2d[index, 0] - (fx * dot(d_tx, w[2]) if u == x / z else 0.0)
            d_v = K[1, 1] * d_means2d[index, 1] - (fy * dot(d_ty, w[2]) if v == y / z else 0.0)
            d_z = d_depths[index] - (dot(d_tx, tx) + dot(d_ty, ty) + (d_u * x + d_v * y) / z) / z
            d_point = d_u / z, d_v / z, d_z
            d_mean = apply_transposed(w, d_point)
            for k in range(3):
                d_means[index, k] += d_mean[k]
                d_scales[index, k] += d_bx[k] * px[k] + d_by[k] * py[k]
            for k in range(4):
                d_quats[index, k] += d_q[k] * inverse_length
            if len(d_viewmats):
                d_w = mix(fx, d_tx, 0.0, d_ty), mix(0.0, d_tx, fy, d_ty), mix(-fx * u, d_tx, -fy * v, d_ty)
                for row in range(3):
                    d_viewmats[chunk, row, 3] += d_point[row]
                    for k in range(3):
                        d_viewmats[chunk, row, k] += d_w[row][k] + d_point[row] * mean[k]
