"""The built-in capture: a walk round a table, while things are put down on it and taken away again."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from viewaudit.data import objects
from viewaudit.data.captures import DISTRACTOR, SHADOW, STATIC, Capture, View
from viewaudit.data.images import to_uint8
from viewaudit.data.raytracing import TracedScene
from viewaudit.data.room import laid_table, room, stood_on_table
from viewaudit.errors import require_positive
from viewaudit.geometry.cameras import orbit_from_degrees, orbit_viewmats, pinhole
from viewaudit.geometry.meshes import Mesh, merge
from viewaudit.geometry.raycast import RayCaster
from viewaudit.geometry.rays import pixel_rays
from viewaudit.progress import progress

FOCAL_PER_WIDTH = 0.95
DISTRACTOR_FAMILIES = (objects.creature,) * 3 + (objects.carton, objects.bottle, objects.vessel, objects.shoe)
SHADOW_DEPTH = 0.08  # a pixel counts as shadowed once distractors take this share of its light
MAX_DISTRACTORS = 12


@dataclass(frozen=True)
class Tabletop:
    seed: int = 0
    occlusion: float = 0.2  # about this share of the training pixels shows a distractor
    views: int = 48
    test_views: int = 12
    width: int = 128
    points: int = 3000
    stay: int = 3  # frames for which each set of distractors stays

    def __post_init__(self) -> None:
        require_positive(views=self.views, test_views=self.test_views, width=self.width, stay=self.stay)

    @property
    def height(self) -> int:
        return self.width * 3 // 4


def _walk(rng: Generator, count: int) -> np.ndarray:
    """Orbits [count, 3] of a hand-held walk twice round the table, rising as it goes."""
    along = (np.arange(count) + rng.uniform(0.2, 0.8, count)) / count
    return orbit_from_degrees(24 + 22 * along + rng.normal(0, 2, count), 720 * along, rng.uniform(1.6, 1.9, count))


def _distractors(rng: Generator, still: Mesh, orbits: np.ndarray, occlusion: float) -> Mesh | None:
    """Things put down one by one, mostly on the cameras' side of the table, until they hide the share asked for."""
    rays = [pixel_rays(viewmat, pinhole(32, 24, FOCAL_PER_WIDTH), 32, 24) for viewmat in orbit_viewmats(orbits)]
    placed: list[Mesh] = []
    bearings: list[float] = []
    hidden = 0.0
    for _ in range(4 * MAX_DISTRACTORS):
        bearing = orbits[:, 1].mean() + rng.normal(0, 1.3)
        if any(np.cos(bearing - other) > np.cos(0.45) for other in bearings):
            continue
        family = DISTRACTOR_FAMILIES[rng.integers(len(DISTRACTOR_FAMILIES))]
        thing = stood_on_table(merge(family(rng)), rng, rng.uniform(0.38, 0.58), rng.uniform(0.76, 0.86), bearing)
        caster = RayCaster(merge([still, *placed, thing]))
        share = np.mean([caster.first_hits(o, d.reshape(-1, 3)).faces >= len(still.faces) for o, d in rays])
        if share - occlusion < occlusion - hidden:
            placed, bearings, hidden = [*placed, thing], [*bearings, bearing], float(share)
        if hidden >= 0.95 * occlusion or len(placed) == MAX_DISTRACTORS:
            break
    return merge(placed) if placed else None


def tabletop_capture(config: Tabletop) -> Capture:
    """Views are named as in RobustNeRF. Each cluttered view has a true mask, and a clean twin from the same camera."""
    scenery, cameras, clutter = np.random.default_rng(config.seed).spawn(3)
    backdrop, table = room(scenery), laid_table(scenery)
    still = TracedScene(backdrop, table)
    K = pinhole(config.width, config.height, FOCAL_PER_WIDTH)
    lens, orbits = (K, config.width, config.height), _walk(cameras, config.views)

    train, clean, points, colours = [], [], [], []
    for index, viewmat in enumerate(progress(orbit_viewmats(orbits), "tracing the scene")):
        if index % config.stay == 0:
            visitors = _distractors(clutter, table, orbits[index : index + config.stay], config.occlusion)
            scene = TracedScene(backdrop, merge([table, visitors])) if visitors else still
        plain, _, positions = still.trace(viewmat, *lens)
        image, faces, _ = scene.trace(viewmat, *lens)
        shadowed = np.where(image.sum(axis=-1) < (1 - SHADOW_DEPTH) * plain.sum(axis=-1), SHADOW, STATIC)
        truth = np.where((faces >= still.face_count).mean(axis=-1) >= 0.5, DISTRACTOR, shadowed).astype(np.uint8)
        train.append(View(f"2clutter{index:03}", to_uint8(image), viewmat, K, truth))
        clean.append(View(f"0clean{index:03}", to_uint8(plain), viewmat, K))
        # Structure from motion finds static points where the photo has contrast, and misplaces them a little.
        odds = (np.hypot(*np.gradient(plain.mean(axis=-1))) + 0.01) * (truth != DISTRACTOR)
        found = clutter.choice(odds.size, -(-config.points // config.views), p=odds.ravel() / odds.sum())
        points.append(positions[:, :, 0].reshape(-1, 3)[found] + clutter.normal(0, 0.004, (len(found), 3)))
        colours.append(image.reshape(-1, 3)[found])

    test = [
        View(f"1extra{index:03}", to_uint8(still.trace(viewmat, *lens)[0]), viewmat, K)
        for index, viewmat in enumerate(orbit_viewmats(_walk(cameras, config.test_views)))
    ]
    return Capture(
        train, test, clean, np.concatenate(points), np.concatenate(colours), "a second, clean walk is the test"
    )
