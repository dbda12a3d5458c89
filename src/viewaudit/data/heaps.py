"""Scenes of many objects dropped on one spot, in the manner of RTMV's Google Scanned Objects split."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from viewaudit.geometry.meshes import Mesh, merge

OBJECTS_PER_HEAP = 20
HEAP_SEED = 10**9  # no set of single objects has it
CELLS = 96  # of the height map, which spans ±1


def heap(draw_object: Callable[[np.random.Generator], Mesh], seed: int) -> Mesh:
    """In the unit cube. Each object falls straight down, onto the lowest of a few spots, and does not roll."""
    rng, heights, parts = np.random.default_rng([HEAP_SEED, seed]), np.zeros((CELLS, CELLS)), []
    for _ in range(OBJECTS_PER_HEAP):
        part = draw_object(rng).turned("x", rng.integers(4) * np.pi / 2 + rng.normal(0, 0.2))
        part = part.turned("z", rng.uniform(0, 2 * np.pi)).in_unit_cube().scaled(rng.uniform(0.25, 0.4))
        points, landings = part.surface_points(4000, rng), []
        for spot in rng.uniform(-0.4, 0.4, (3, 2)):
            cells = tuple(((points[:, :2] + spot + 1) * CELLS / 2).astype(int).T)
            landings.append(((heights[cells] - points[:, 2]).max(), spot, cells))
        lift, spot, cells = min(landings, key=lambda landing: landing[0])
        np.maximum.at(heights, cells, points[:, 2] + lift)
        heights = ndimage.grey_closing(heights, 2)  # no gaps between the points for the next one to fall through
        parts.append(part.moved((*spot, lift)))
    return merge(parts).in_unit_cube()
