"""What is put down on the built-in scene's table between photos."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from viewaudit.data import objects
from viewaudit.data.captures import DISTRACTOR, THIN
from viewaudit.data.room import TABLE_WOOD, orange, stood_on_table, wood
from viewaudit.geometry.cameras import orbit_viewmats, pinhole
from viewaudit.geometry.meshes import Mesh, merge
from viewaudit.geometry.raycast import RayCaster
from viewaudit.geometry.rays import pixel_rays
from viewaudit.geometry.shapes import box, ellipsoid, tube

FOCAL_PER_WIDTH = 0.95
FAMILIES = (objects.creature,) * 3 + (objects.carton, objects.bottle, objects.vessel, objects.shoe)
MAX_DISTRACTORS = 12
APART = 0.45  # radians between two things round the table


class Part(NamedTuple):
    mesh: Mesh
    mark: int  # its value in the true mask


Maker = Callable[[Generator, float, float], list[Part]]  # from a bearing, and a factor on its usual size


def household_thing(rng: Generator, bearing: float, scale: float) -> list[Part]:
    mesh = merge(FAMILIES[rng.integers(len(FAMILIES))](rng))
    size, distance = scale * rng.uniform(0.38, 0.58), rng.uniform(0.76, 0.86)
    return [Part(stood_on_table(mesh, rng, size, distance, bearing), DISTRACTOR)]


def wooden_thing(rng: Generator, bearing: float, scale: float) -> list[Part]:
    """Of the table's colour, with a grain of its own."""
    ((mesh, mark),) = household_thing(rng, bearing, scale)
    return [Part(mesh.textured(wood(rng, TABLE_WOOD, 1, 96)), mark)]


def balloon(rng: Generator, bearing: float, scale: float) -> list[Part]:
    """Its string is about a pixel wide."""
    foot = rng.uniform(0.62, 0.8) * np.array([np.cos(bearing), np.sin(bearing), 0])
    top, radius = foot + np.array([*rng.normal(0, 0.05, 2), rng.uniform(0.35, 0.5)]), scale * rng.uniform(0.11, 0.15)
    body = ellipsoid(radius * np.array([1, 1, 1.15])).moved(top).painted(rng.permutation([0.9, 0.1, rng.random()]))
    return [Part(body, DISTRACTOR), Part(tube([foot, top], 0.006).painted((0.05, 0.05, 0.3)), THIN)]


def beside(rng: Generator, fixed: Mesh, alike: bool) -> list[Part]:
    """Another orange, or a blue carton of about that size, touching it on some side."""
    (low, high), side = fixed.bounds, rng.uniform(0, 2 * np.pi)
    centre = (low + high)[:2] / 2 + (high - low)[0] * np.array([np.cos(side), np.sin(side)])
    twin = orange(rng)  # drawn either way, so that the rest of the two scenes is the same
    carton = box(np.ptp(twin.bounds, axis=0) * (0.8, 0.8, 1)).moved(twin.bounds.mean(axis=0)).painted((0.15, 0.3, 0.8))
    return [Part((twin if alike else carton).moved((*centre, 0)), DISTRACTOR)]


def put_down(rng: Generator, maker: Maker, still: Mesh, orbits: np.ndarray, occlusion: float) -> list[Part]:
    """Things put down one by one, mostly on the cameras' side of the table, until they hide the share asked for."""
    rays = [pixel_rays(viewmat, pinhole(32, 24, FOCAL_PER_WIDTH), 32, 24) for viewmat in orbit_viewmats(orbits)]
    placed: list[Part] = []
    bearings: list[float] = []
    hidden, scale = 0.0, max(1, occlusion / 0.2) ** 0.5  # a crowd needs larger things, or the table runs out of room
    for _ in range(4 * MAX_DISTRACTORS):
        bearing = orbits[:, 1].mean() + rng.normal(0, 1.3)
        if any(np.cos(bearing - other) > np.cos(APART) for other in bearings):
            continue
        parts = [*placed, *maker(rng, bearing, scale)]
        caster = RayCaster(merge([still, *(part.mesh for part in parts)]))
        share = np.mean([caster.first_hits(o, d.reshape(-1, 3)).faces >= len(still.faces) for o, d in rays])
        if share - occlusion < occlusion - hidden:
            placed, bearings, hidden = parts, [*bearings, bearing], float(share)
        if hidden >= 0.95 * occlusion or len(bearings) == MAX_DISTRACTORS:
            break
    return placed
