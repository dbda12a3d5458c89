"""Objects rendered on white from orbit cameras, as Zero-1-to-3 trains and is tested on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import joblib
import numpy as np

from viewaudit.data.objects import TRAINING_SEED, builtin_object
from viewaudit.geometry.cameras import CameraBand, orbit_viewmats, pinhole
from viewaudit.geometry.meshes import Mesh
from viewaudit.geometry.raster import Light, render_mesh
from viewaudit.progress import progress

OBJECTS_PER_TASK = 250


@dataclass(frozen=True)
class ObjectViews:
    images: np.ndarray  # [N, V, H, W, 3] uint8
    orbits: np.ndarray  # [N, V, 3]

    @property
    def counts(self) -> tuple[int, int]:
        return len(self.orbits), self.orbits.shape[1]


def random_light(rng: np.random.Generator) -> Light:
    """Somewhere overhead. As in the paper, all views of an object share one light."""
    x, y, z = rng.uniform((-1, -1, 0.5), (1, 1, 1.5))
    length = np.linalg.norm([x, y, z])
    return Light((x / length, y / length, z / length), rng.uniform(0.55, 0.75), rng.uniform(0.3, 0.5))


def render_orbits(mesh: Mesh, orbits: np.ndarray, size: int, light: Light | None = None) -> np.ndarray:
    """Orbits [V, 3] -> [V, size, size, 3] uint8."""
    return render_mesh(mesh, orbit_viewmats(orbits), pinhole(size, size), size, light)[..., :3]


def random_views(meshes: Sequence[Mesh], views: int, size: int, band: CameraBand, seed: int) -> ObjectViews:
    rng = np.random.default_rng(seed)
    images, orbits = np.empty((len(meshes), views, size, size, 3), np.uint8), np.empty((len(meshes), views, 3))
    for index, mesh in enumerate(meshes):
        orbits[index] = band.sample(rng, views)
        images[index] = render_orbits(mesh, orbits[index], size, random_light(rng))
    return ObjectViews(images, orbits)


def _training_task(indices: range, first: int, views: int, size: int, band: CameraBand) -> ObjectViews:
    meshes = [builtin_object(first + index, TRAINING_SEED) for index in indices]
    return random_views(meshes, views, size, band, seed=first + indices.start)


def object_tasks(objects: int) -> list[range]:
    """Each task has a seed of its own, so `training_views` of one task alone is that part of the whole set."""
    return [range(start, min(start + OBJECTS_PER_TASK, objects)) for start in range(0, objects, OBJECTS_PER_TASK)]


def training_views(objects: int, views: int, size: int, band: CameraBand, first: int = 0) -> ObjectViews:
    """So many built-in training objects, from the `first` on. A smaller set is a prefix of a larger one."""
    tasks = object_tasks(objects)
    # Composing objects is Python-bound, so large sets need processes; small ones would not repay starting them.
    pool = joblib.Parallel(n_jobs=-1 if len(tasks) > 8 else 1, return_as="generator")
    finished = pool(joblib.delayed(_training_task)(task, first, views, size, band) for task in tasks)
    result = ObjectViews(np.empty((objects, views, size, size, 3), np.uint8), np.empty((objects, views, 3)))
    for task, part in zip(tasks, progress(finished, "rendering objects", len(tasks)), strict=True):
        result.images[task.start : task.stop], result.orbits[task.start : task.stop] = part.images, part.orbits
    return result
