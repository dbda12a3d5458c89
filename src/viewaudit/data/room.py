"""The fixed parts of the built-in scene: a room, a wooden table, and a still life on it. The table top is z = 0."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from viewaudit.data import objects
from viewaudit.data.textures import photo
from viewaudit.geometry.meshes import Mesh, merge
from viewaudit.geometry.shapes import box, ellipsoid

TABLE_SIDE = 2.1
STILL_LIFE_RADIUS = 0.58
TABLE_WOOD = 190, 140, 92
FLOOR, WALL = -0.9, 2.6


def wood(rng: Generator, colour: tuple[int, int, int], planks: int, size: int = 384) -> np.ndarray:
    def noise(blur: tuple[float, float]) -> np.ndarray:
        field = ndimage.gaussian_filter(rng.normal(size=(size, size)), blur, mode="wrap")
        return field / field.std()

    plank, within = np.divmod(np.arange(size) * planks / size, 1)
    tone = (rng.uniform(0.82, 1.1, planks)[plank.astype(int)] * np.where(within < planks * 1.5 / size, 0.6, 1))[:, None]
    grain = 0.07 * np.sin(5 * noise((7, 50))) + 0.04 * noise((0.7, 10))
    return (np.array(colour) * (tone + grain)[..., None]).clip(0, 255).astype(np.uint8)


def _picture(name: str, side: int = 192) -> np.ndarray:
    return np.array(photo(name).resize((side, side)))


def room(rng: Generator) -> Mesh:
    """The floor and walls, which cast no shadows."""
    bricks = (np.tile(_picture("brick", 96).swapaxes(0, 1), (2, 4, 1)) * (1.15, 0.9, 0.75) + 45).clip(0, 255)
    wall = box((2 * WALL, 0.02, 3)).textured(bricks.astype(np.uint8)).moved((0, WALL, FLOOR + 1.5))
    floor = box((2 * WALL, 2 * WALL, 0.02)).textured(wood(rng, (128, 122, 116), 14)).moved((0, 0, FLOOR))
    parts = [floor]
    for quarter, name in enumerate(("coffee", "rocket", "chelsea", "astronaut")):
        poster = box((1.2, 0.04, 0.9)).textured(_picture(name)).moved((rng.uniform(-1.2, 1.2), WALL - 0.03, -0.25))
        parts += [part.turned("z", quarter * np.pi / 2) for part in (wall, poster)]
    return merge(parts)


def stood_on_table(mesh: Mesh, rng: Generator, size: float, distance: float, bearing: float) -> Mesh:
    """Scaled so that its longest side is `size`, turned at random, and placed by its distance from the centre."""
    mesh = mesh.in_unit_cube().scaled(size).turned("z", rng.uniform(0, 2 * np.pi))
    return mesh.moved((distance * np.cos(bearing), distance * np.sin(bearing), -mesh.bounds[0, 2]))


def orange(rng: Generator, radius: float = 0.13) -> Mesh:
    """Standing on the origin."""
    peel = np.array([235, 125, 20]) * rng.uniform(0.85, 1.05, (24, 24, 1))
    return ellipsoid(radius).textured(peel.astype(np.uint8)).moved((0, 0, radius))


def laid_table(rng: Generator) -> Mesh:
    top = box((TABLE_SIDE, TABLE_SIDE, 0.06)).textured(wood(rng, TABLE_WOOD, 8)).moved((0, 0, -0.034))
    corner = TABLE_SIDE / 2 - 0.12
    leg = box((0.1, 0.1, -FLOOR - 0.06)).textured(top.texture)
    legs = [leg.moved((x, y, FLOOR / 2 - 0.03)) for x in (-corner, corner) for y in (-corner, corner)]
    magazines = [
        box((0.42, 0.3, 0.006)).textured(_picture(name)).moved((0, 0.72, -0.003)).turned("z", rng.uniform(0, 2) + turn)
        for name, turn in (("coffee", 0), ("chelsea", np.pi))
    ]
    families = [objects.vessel, objects.carton, objects.lump, objects.creature, objects.vessel, objects.turned]
    slenderest = min((merge(objects.bottle(rng)).in_unit_cube() for _ in range(6)), key=lambda mesh: mesh.bounds[1, 0])
    things = [stood_on_table(slenderest, rng, 0.55, 0, 0)]
    for index, family in enumerate(families):
        size, bearing = rng.uniform(0.28, 0.36), 2 * np.pi * index / len(families)
        things.append(stood_on_table(merge(family(rng)), rng, size, STILL_LIFE_RADIUS - 0.17, bearing))
    return merge([top, *legs, *magazines, *things])
