"""A smooth camera path through the cameras of a capture."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.distance import cdist

LONGEST_HOP = 4.0  # times the usual gap between a camera and its nearest neighbour
MAX_LENGTH = 8.0  # roughly in radians of an orbit: more would rush past


def _tour(places: np.ndarray) -> list[int]:
    """The longest of the walks that always go to the nearest unvisited place, and stop where that is a jump."""
    gaps = cdist(places, places) + np.diag(np.full(len(places), np.inf))
    reach = LONGEST_HOP * np.median(gaps.min(axis=1))

    def walk(start: int) -> list[int]:
        visited, barred = [start], np.zeros(len(places))
        while (onward := gaps[visited[-1]] + barred).min() <= reach and np.isfinite(onward.min()):
            barred[visited[-1]] = np.inf
            visited.append(int(onward.argmin()))
        return visited

    return max(map(walk, range(0, len(places), max(1, len(places) // 16))), key=len)


def fly_through(viewmats: np.ndarray, frames: int) -> np.ndarray:
    """[V, 4, 4] -> [frames, 4, 4], at an even pace. It keeps near the given cameras, whatever their order."""
    camtoworlds = np.linalg.inv(viewmats)[:, :3]
    centres = camtoworlds[..., 3]
    size = max(float(np.linalg.norm(centres.std(axis=0))), 1e-12)
    places = np.hstack([centres / size, camtoworlds[..., 2], camtoworlds[..., 1]])
    tour = _tour(places)
    along = np.concatenate([[0], np.linalg.norm(np.diff(places[tour], axis=0), axis=1).cumsum()])
    stops = np.linspace(0, min(along[-1], MAX_LENGTH), frames)
    blended = np.stack([np.interp(stops, along, entry) for entry in camtoworlds[tour].reshape(-1, 12).T], axis=1)
    path = np.tile(np.eye(4), (frames, 1, 1))
    path[:, :3] = gaussian_filter1d(blended, frames / 32, axis=0, mode="nearest").reshape(-1, 3, 4)
    left, _, right = np.linalg.svd(path[:, :3, :3])  # a blend of rotations is not one, so take the nearest
    left[..., 2] *= np.linalg.det(left @ right)[:, None]
    path[:, :3, :3] = left @ right
    return np.linalg.inv(path)
