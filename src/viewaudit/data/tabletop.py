"""The built-in capture: a walk round a table, while things are put down on it and taken away again."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from viewaudit.data import distractors
from viewaudit.data.captures import FAR_TWIN, NEAR_TWIN, SHADOW, STATIC, TRANSPARENT, Capture, View, is_distractor
from viewaudit.data.distractors import FOCAL_PER_WIDTH, Part
from viewaudit.data.images import to_uint8
from viewaudit.data.raytracing import TracedScene
from viewaudit.data.room import laid_table, orange, room
from viewaudit.errors import choose, require_positive
from viewaudit.geometry.cameras import orbit_from_degrees, orbit_viewmats, pinhole
from viewaudit.geometry.meshes import Mesh, merge
from viewaudit.progress import progress

SHADOW_DEPTH = 0.08  # a pixel counts as shadowed once distractors take this share of its light
GHOST_OPACITY = 0.35
RARE_VIEWS, RARE = 4, "rare"  # the training photos of the far side, and the end of its test views' names
MAKERS = {"household": distractors.household_thing, "wooden": distractors.wooden_thing, "balloons": distractors.balloon}


@dataclass(frozen=True)
class Tabletop:
    seed: int = 0
    occlusion: float = 0.2  # about this share of the training pixels shows a distractor
    views: int = 48
    test_views: int = 12
    width: int = 128
    points: int = 3000
    stay: int = 3  # frames for which each set of distractors stays
    things: str = "household"
    drift: bool = False  # exposure and white balance change from photo to photo
    neighbour: str | None = None  # two oranges stay on the table, and an "orange" or a "carton" visits one of them
    camouflaged: bool = False  # each distractor is tinted to the mean colour of what it hides
    ghosts: bool = False  # every other set of distractors is transparent
    one_sided: bool = False  # all but a few training photos are from one side of the table

    def __post_init__(self) -> None:
        require_positive(views=self.views, test_views=self.test_views, width=self.width, stay=self.stay)
        choose("kind of distractor", self.things, MAKERS)

    @property
    def height(self) -> int:
        return self.width * 3 // 4


def _walk(rng: Generator, count: int, rare: int = 0) -> np.ndarray:
    """Orbits [count, 3] of a hand-held walk twice round the table, rising as it goes.

    With `rare`, it keeps to a third of the circle, and only that many last cameras stand opposite.
    """
    along = (np.arange(count) + rng.uniform(0.2, 0.8, count)) / count
    elevations, azimuths = 24 + 22 * along + rng.normal(0, 2, count), 720 * along
    if rare:
        azimuths = 60 * np.sin(np.radians(azimuths))
        azimuths[-rare:], elevations[-rare:] = 165 + 30 * (np.arange(rare) + rng.random(rare)) / rare, 35
    return orbit_from_degrees(elevations, azimuths, rng.uniform(1.6, 1.9, count))


def _camera_gains(rng: Generator, count: int) -> np.ndarray:
    """[count, 3], with a mean of 1: an exposure that wanders and jumps, and a white balance that wanders."""
    waves = np.sin(np.linspace(0, [17, 11], count) + rng.uniform(0, 2 * np.pi, 2))
    gains = np.exp(0.2 * waves[:, :1] + rng.normal(0, 0.08, (count, 1)) + 0.1 * waves[:, 1:] * np.array([1, 0, -1]))
    return gains / gains.mean(axis=0)


def _marks(faces: np.ndarray, first_face: int, parts: list[Part]) -> np.ndarray:
    """Faces hit [H, W, 4] -> [H, W]: the largest mark that at least half of a pixel's samples reach."""
    by_face = np.repeat([STATIC, *(p.mark for p in parts)], [first_face, *(len(p.mesh.faces) for p in parts)])
    return np.sort(by_face[faces], axis=-1)[..., 2].astype(np.uint8)


def _camouflaged(
    image: np.ndarray, plain: np.ndarray, faces: np.ndarray, first_face: int, parts: list[Part]
) -> np.ndarray:
    """Each part keeps its own shading and grain."""
    for end in first_face + np.cumsum([len(part.mesh.faces) for part in parts], dtype=int):
        cover, first_face = ((first_face <= faces) & (faces < end)).mean(axis=-1, keepdims=True), end
        if cover.any():
            image = image * (1 + cover * ((cover * plain).sum(axis=(0, 1)) / (cover * image).sum(axis=(0, 1)) - 1))
    return image


def _visitors(config: Tabletop, rng: Generator, table: Mesh, twins: list[Part], orbits: np.ndarray) -> list[Part]:
    parts = distractors.put_down(rng, MAKERS[config.things], table, orbits, config.occlusion)
    return parts + distractors.beside(rng, twins[0].mesh, config.neighbour == "orange") if twins else parts


def tabletop_capture(config: Tabletop) -> Capture:
    """Views are named as in RobustNeRF. Each cluttered view has a true mask, and a clean twin from the same camera."""
    scenery, cameras, clutter, exposure = np.random.default_rng(config.seed).spawn(4)
    backdrop, table = room(scenery), laid_table(scenery)
    corners = {NEAR_TWIN: 0.56, FAR_TWIN: -0.56} if config.neighbour else {}
    twins = [Part(orange(scenery).moved((at, at, 0)), mark) for mark, at in corners.items()]
    first_marked = len(backdrop.faces) + len(table.faces)
    table = merge([table, *(twin.mesh for twin in twins)])
    still = TracedScene(backdrop, table)
    K = pinhole(config.width, config.height, FOCAL_PER_WIDTH)
    lens, orbits = (K, config.width, config.height), _walk(cameras, config.views, RARE_VIEWS * config.one_sided)
    gains = _camera_gains(exposure, config.views) if config.drift else np.ones((config.views, 3))

    train, clean, points, colours = [], [], [], []
    for index, viewmat in enumerate(progress(orbit_viewmats(orbits), "tracing the scene")):
        if index % config.stay == 0:
            visitors = _visitors(config, clutter, table, twins, orbits[index : index + config.stay])
            scene = TracedScene(backdrop, merge([table, *(part.mesh for part in visitors)]))
        plain, _, positions = still.trace(viewmat, *lens)
        image, faces, _ = scene.trace(viewmat, *lens)
        truth = _marks(faces, first_marked, twins + visitors)
        if config.camouflaged:
            image = _camouflaged(image, plain, faces, len(backdrop.faces) + len(table.faces), visitors)
        if config.ghosts and index // config.stay % 2:
            image, truth[is_distractor(truth)] = plain + GHOST_OPACITY * (image - plain), TRANSPARENT
        truth[(truth == STATIC) & (image.sum(axis=-1) < (1 - SHADOW_DEPTH) * plain.sum(axis=-1))] = SHADOW
        train.append(View(f"2clutter{index:03}", to_uint8(image * gains[index]), viewmat, K, truth))
        clean.append(View(f"0clean{index:03}", to_uint8(plain * gains[index]), viewmat, K))
        # Structure from motion finds static points where the photo has contrast, and misplaces them a little.
        odds = (np.hypot(*np.gradient(plain.mean(axis=-1))) + 0.01) * np.where(is_distractor(truth), 1e-9, 1)
        found = clutter.choice(odds.size, -(-config.points // config.views), p=odds.ravel() / odds.sum())
        points.append(positions[:, :, 0].reshape(-1, 3)[found] + clutter.normal(0, 0.004, (len(found), 3)))
        colours.append(train[-1].image.reshape(-1, 3)[found] / 255)

    rare = config.test_views // 2 * config.one_sided
    names = [f"1extra{index:03}" + RARE * (index >= config.test_views - rare) for index in range(config.test_views)]
    test = [
        View(name, to_uint8(still.trace(viewmat, *lens)[0]), viewmat, K)
        for name, viewmat in zip(names, orbit_viewmats(_walk(cameras, config.test_views, rare)), strict=True)
    ]
    return Capture(
        train, test, clean, np.concatenate(points), np.concatenate(colours), "a second, clean walk is the test"
    )
