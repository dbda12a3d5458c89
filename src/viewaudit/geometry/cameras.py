"""The cameras of both papers, and the conversions between them.

The world is right-handed with +z up. An *orbit* is (polar angle from +z, azimuth from +x towards +y, radius), in
radians: a camera that looks at the origin with no roll. A *move* is a target orbit minus a source orbit.

Zero-1-to-3 uses OpenGL axes (x right, y up, looking along -z). Splatting uses OpenCV axes (x right, y down, looking
along +z). A `viewmat` is always world-to-camera in OpenCV axes; every other matrix says what it is in its name.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

FOCAL_PER_WIDTH = 35 / 32  # Zero-1-to-3's lens and sensor, in millimetres


def orbit_from_degrees(elevation: ArrayLike, azimuth: ArrayLike, radius: ArrayLike) -> np.ndarray:
    """Elevation above the horizon and azimuth, in degrees -> orbits [..., 3]."""
    polar = np.pi / 2 - np.radians(elevation)
    return np.stack(np.broadcast_arrays(polar, np.radians(azimuth), np.asarray(radius, float)), axis=-1)


def orbit_centres(orbits: np.ndarray) -> np.ndarray:
    """[..., 3] -> camera centres [..., 3]."""
    polar, azimuth, radius = np.moveaxis(orbits, -1, 0)
    directions = [np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]
    return radius[..., None] * np.stack(directions, axis=-1)


def orbits_from_centres(centres: np.ndarray) -> np.ndarray:
    """[..., 3] -> orbits [..., 3]."""
    x, y, z = np.moveaxis(centres, -1, 0)
    return np.stack([np.arctan2(np.hypot(x, y), z), np.arctan2(y, x), np.linalg.norm(centres, axis=-1)], axis=-1)


def opengl_camtoworlds(orbits: np.ndarray) -> np.ndarray:
    """[..., 3] -> [..., 4, 4], the matrices of Zero-1-to-3's `transforms_train.json`."""
    centres = orbit_centres(orbits)
    azimuth = orbits[..., 1]
    back = centres / orbits[..., 2:]
    # Taken from the azimuth, not from a cross product with +z, which vanishes at the poles.
    right = np.stack([-np.sin(azimuth), np.cos(azimuth), np.zeros_like(azimuth)], axis=-1)
    matrices = np.broadcast_to(np.eye(4), (*orbits.shape[:-1], 4, 4)).copy()
    matrices[..., :3, :] = np.stack([right, np.cross(back, right), back, centres], axis=-1)
    return matrices


def swap_opengl_opencv(camtoworlds: np.ndarray) -> np.ndarray:
    """[..., 4, 4]: negate the camera's y and z axes. It is its own inverse."""
    return camtoworlds * np.array([1.0, -1.0, -1.0, 1.0])


def opengl_worldtocams(orbits: np.ndarray) -> np.ndarray:
    """[..., 3] -> [..., 3, 4], the `.npy` matrices of Zero-1-to-3's training renders."""
    return np.linalg.inv(opengl_camtoworlds(orbits))[..., :3, :]


def orbit_viewmats(orbits: np.ndarray) -> np.ndarray:
    """[..., 3] -> [..., 4, 4], the matrices that COLMAP and gsplat use."""
    return np.linalg.inv(swap_opengl_opencv(opengl_camtoworlds(orbits)))


def viewmat_centres(viewmats: np.ndarray) -> np.ndarray:
    """[..., 4, 4] -> camera centres [..., 3]."""
    return np.linalg.inv(viewmats)[..., :3, 3]


def pinhole(width: int, height: int, focal_per_width: float = FOCAL_PER_WIDTH) -> np.ndarray:
    """Intrinsics [3, 3] with a centred principal point. The first pixel's centre is at (0.5, 0.5)."""
    focal = focal_per_width * width
    return np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])


def project(points: np.ndarray, viewmat: np.ndarray, K: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """World points [N, 3] -> pixel positions [N, 2] and depths [N]."""
    homogeneous = (points @ viewmat[:3, :3].T + viewmat[:3, 3]) @ K.T
    return homogeneous[:, :2] / homogeneous[:, 2:], homogeneous[:, 2]


def moves_between(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Orbits [..., 3] -> moves [..., 3], with the azimuth wrapped into [-π, π)."""
    moves = targets - sources
    moves[..., 1] = (moves[..., 1] + np.pi) % (2 * np.pi) - np.pi
    return moves


def cube_directions(rng: np.random.Generator, count: int) -> np.ndarray:
    """Zero-1-to-3's camera directions [count, 3]: uniform in a cube, then normalised, so the corners are favoured."""
    points = rng.uniform(-1, 1, (count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


@dataclass(frozen=True)
class CameraBand:
    """Cameras at any azimuth, uniform in elevation (degrees) and radius."""

    elevation: tuple[float, float] = (-10.0, 50.0)
    radius: tuple[float, float] = (1.5, 2.2)

    @property
    def middle_radius(self) -> float:
        return math.fsum(self.radius) / 2

    def holds(self, orbits: np.ndarray) -> np.ndarray:
        """[..., 3] -> [...] bool."""
        found = np.stack([90 - np.degrees(orbits[..., 0]), orbits[..., 2]], axis=-1)
        low, high = np.transpose([self.elevation, self.radius])
        return ((low - 1e-4 <= found) & (found <= high + 1e-4)).all(axis=-1)

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Orbits [count, 3]. Over the whole sphere, they are drawn as the paper's render script draws them."""
        if self.elevation == (-90, 90):
            return orbits_from_centres(cube_directions(rng, count) * rng.uniform(*self.radius, (count, 1)))
        return orbit_from_degrees(
            rng.uniform(*self.elevation, count), rng.uniform(0, 360, count), rng.uniform(*self.radius, count)
        )
