"""Built-in objects: households' worth of things, composed from simple solids and a seed.

Each family returns closed parts that may overlap, standing upright along +z at any size.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from viewaudit.data.textures import random_texture
from viewaudit.geometry.meshes import Mesh, merge
from viewaudit.geometry.shapes import box, circle, cylinder, ellipsoid, lathe, skin, torus, tube

TRAINING_SEED, HELD_OUT_SEED = 0, 1  # separate streams, so no held-out object is ever trained on


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _curve(rng: Generator, count: int, low: float, high: float) -> np.ndarray:
    """`count` values along a smooth random curve between the bounds."""
    knots = rng.uniform(low, high, rng.integers(2, 5))
    position = np.linspace(0, len(knots) - 1, count)
    return np.interp(position - np.sin(2 * np.pi * position) / 10, np.arange(len(knots)), knots)


def _waves(rng: Generator, points: np.ndarray, frequency: float) -> np.ndarray:
    """Three smooth random functions [N, 3] of points [N, 3], each between -1 and 1."""
    return np.sin(points @ rng.normal(0, frequency, (3, 3)) + rng.uniform(0, 7, 3))


def _outline(rng: Generator) -> np.ndarray:
    """Mostly round; else oval or a rounded rectangle."""
    if rng.random() < 0.7:
        return circle()
    return circle(24, rng.choice([0.2, 0.4, 0.7, 1.0])) * (1, rng.uniform(0.45, 1))


def _arc(width: float, height: float, points: int = 8) -> np.ndarray:
    """A half ellipse [points, 3] that bulges along +x, from z = -height to +height."""
    angles = np.linspace(-np.pi / 2, np.pi / 2, points)
    return np.stack([width * np.cos(angles), 0 * angles, height * np.sin(angles)], axis=1)


def _dressed(rng: Generator, parts: list[Mesh], printed: bool = False) -> list[Mesh]:
    """The parts in one material."""
    texture = random_texture(rng, printed)
    return [part.textured(texture) for part in parts]


def _two_tone(rng: Generator, body: list[Mesh], trim: list[Mesh], printed: bool = False) -> list[Mesh]:
    if not printed and rng.random() < 0.45:
        return _dressed(rng, body + trim)
    return _dressed(rng, body, printed) + _dressed(rng, trim)


def vessel(rng: Generator) -> list[Mesh]:
    """Hollow things: plates, bowls, baskets, mugs, pans, vases."""
    height = _log_uniform(rng, 0.2, 3.2)
    rise = np.linspace(0, 1, 7)
    foot = rng.uniform(0.4, 1) if height < 1.3 else rng.uniform(0.65, 1)
    radii = foot + (1 - foot) * rise ** rng.uniform(0.35, 1.1) if rng.random() < 0.75 else _curve(rng, 7, 0.5, 1.1)
    wall = rng.uniform(0.04, 0.12)
    outside = np.stack([radii, rise * height], axis=1)
    inside = np.stack([radii - wall, wall + rise * (height - wall)], axis=1)[::-1]
    outline = _outline(rng)
    body = lathe([(0, 0), *outside, *inside, (0, wall)], outline)
    trim, kind = [], rng.random()
    if kind < 0.45 and height > 0.9:
        handle = tube(_arc(rng.uniform(0.5, 0.9), 0.3 * height), rng.uniform(0.07, 0.14))
        trim = [handle.moved((min(radii[1], radii[5]) - wall / 2, 0, 0.52 * height))]
    elif kind < 0.2:
        reach = rng.uniform(2, 3.2)
        trim = [tube([(radii[-1] - wall, 0, 0.9 * height), (reach, 0, height + rng.uniform(0, 0.4))], 0.11)]
    elif 0.45 < kind < 0.53:
        trim = [tube(_arc(rng.uniform(0.6, 1.5), radii[-1]), 0.06).turned("y", -np.pi / 2).moved((0, 0, height))]
    elif 0.53 < kind < 0.6:
        stem = rng.uniform(0.3, 1.8)
        trim = [lathe([(0, -stem), (0.75, -stem), (0.12, 0.15 - stem), (0.12, 0.02), (0, 0.02)])]
    elif 0.6 < kind < 0.7:
        trim = [lathe(circle(6) * 0.08 + (radii[-1], height), outline)]
    return _two_tone(rng, [body], trim, printed=rng.random() < 0.25)


def bottle(rng: Generator) -> list[Mesh]:
    """Cans, jars and bottles, with a label and often a cap."""
    height, outline = _log_uniform(rng, 0.7, 6), _outline(rng)
    radii = np.ones(5) if rng.random() < 0.7 else _curve(rng, 5, 0.7, 1.05)
    side = np.stack([radii, np.linspace(0.06, height, 5)], axis=1)
    label = lathe([(0, 0), (0.92 * radii[0], 0), *side, (0, height)], outline)
    if rng.random() < 0.3:
        return _dressed(rng, [label], printed=True) + _dressed(
            rng, [cylinder(radii[-1] * 1.03, rng.uniform(0.04, 0.35), outline).moved((0, 0, height))]
        )
    neck, shoulder, cap = rng.uniform(0.25, 0.85), _log_uniform(rng, 0.15, 1.8), rng.uniform(0.25, 0.9)
    bulge = radii[-1] + (neck - radii[-1]) * rng.uniform(0.15, 0.6)
    top = lathe([(0, 0), (radii[-1], 0), (bulge, shoulder / 2), (neck * 0.9, shoulder), (0, shoulder)], outline)
    lid = cylinder(neck, cap, taper=rng.choice([1, 1, 0.9, 0.4])).moved((0, 0, height + shoulder))
    return _dressed(rng, [label], printed=True) + _two_tone(rng, [top.moved((0, 0, height))], [lid])


def carton(rng: Generator) -> list[Mesh]:
    """Boxes, books and cushions, standing or lying."""
    sides = rng.permutation([1, rng.uniform(0.4, 1), _log_uniform(rng, 0.08, 0.9)])
    if rng.random() < 0.3:
        return _dressed(rng, [ellipsoid(sides, rng.uniform(0.15, 0.6), 24)], printed=rng.random() < 0.5)
    parts = _dressed(rng, [box(sides)], printed=True)
    if rng.random() < 0.6:
        # A second box, just proud of two opposite faces, gives those faces their own print.
        stretch = np.where(np.arange(3) == rng.choice([2, int(sides.argmin())]), 1.004, 0.996)
        parts += _dressed(rng, [box(sides * stretch)], printed=rng.random() < 0.7)
    return parts


def turned(rng: Generator) -> list[Mesh]:
    """Solids of revolution: bells, lamps, hats, teapots, chess pieces."""
    height = _log_uniform(rng, 0.6, 4)
    radii = _curve(rng, 10, 0.1, 1) * (np.linspace(1, 0.25, 10) if rng.random() < 0.4 else 1)
    radii /= radii.max()
    body = lathe([(0, 0), *zip(radii, np.linspace(0, height, 10), strict=True), (0, 1.03 * height)], _outline(rng))
    trim, kind = [], rng.random()
    if kind < 0.25:
        spout = [(0, 0, 0.3 * height), (1.2, 0, 0.45 * height), (1.6, 0, 0.9 * height)]
        trim = [tube(spout, [0.25, 0.17, 0.1]), tube(_arc(1.6, 0.33 * height) * (-1, 1, 1) + (0, 0, height / 2), 0.08)]
    elif kind < 0.45:
        trim = [cylinder(rng.uniform(1.1, 1.9), rng.uniform(0.04, 0.2))]
    elif kind < 0.7:
        trim = [ellipsoid(rng.uniform(0.15, 0.6) * np.array([1, 1, rng.uniform(0.7, 3)])).moved((0, 0, height))]
    return _two_tone(rng, [body], trim)


def shoe(rng: Generator) -> list[Mesh]:
    """Long, low things that rise at one end."""
    along = np.linspace(0, 1, 12)
    stations = [0, 0.06, 0.35, 0.5, 0.75, 0.93, 1]
    ankle, width = _log_uniform(rng, 0.2, 0.9), rng.uniform(0.15, 0.22)
    heights = np.interp(along, stations, [0.7 * ankle, ankle, ankle, rng.uniform(0.2, 0.32), 0.18, 0.14, 0.08])
    widths = width * np.interp(along, stations, [0.4, 0.75, 0.8, 0.9, 1, 0.75, 0.3])

    def sweep(half_widths: np.ndarray, tops: np.ndarray, roundness: float) -> Mesh:
        across, up = circle(16, roundness).T
        rings = np.stack(
            np.broadcast_arrays(along[:, None], half_widths[:, None] * across, tops[:, None] * (up + 1) / 2), axis=-1
        )
        ends = np.broadcast_to(rings[[0, -1]].mean(axis=1, keepdims=True), (2, 17, 3))
        return skin(np.concatenate([ends[:1], rings, ends[1:]]))

    upper = _dressed(rng, [sweep(widths, heights, 0.7)], printed=rng.random() < 0.5)
    sole = sweep(widths * 1.07, np.full(12, rng.uniform(0.03, 0.09)), 0.3).moved((0, 0, -0.01))
    opening = ellipsoid((0.13, 0.5 * width, 0.03)).moved((0.21, 0, ankle - 0.015))
    return upper + _dressed(rng, [sole]) + _dressed(rng, [opening])


def furniture(rng: Generator) -> list[Mesh]:
    """Tables, chairs and racks."""
    depth, height, thickness = rng.uniform(0.4, 1), rng.uniform(0.25, 1.1), _log_uniform(rng, 0.04, 0.3)
    slab = box((1, depth, thickness))
    boards = [slab.moved((0, 0, height))]
    leg, splay = rng.uniform(0.025, 0.07), rng.uniform(1, 1.25)
    corners = [(x * (0.5 - leg), y * (depth / 2 - leg)) for x in (-1, 1) for y in (-1, 1)]
    legs = [tube([(x * splay, y * splay, 0), (x, y, height)], leg, 6) for x, y in corners]
    kind = rng.random()
    if kind < 0.4:
        back = rng.uniform(0.3, 1)
        boards.append(box((1, rng.uniform(0.05, 0.15), back)).moved((0, depth / 2, height + back / 2)))
    elif kind < 0.65:
        boards += [slab.moved((0, 0, level * height)) for level in (0.15, 0.57)[: rng.integers(1, 3)]]
    elif kind < 0.8:
        boards = [cylinder(0.55, thickness).moved((0, 0, height))]
        legs = [cylinder(1.5 * leg, height), cylinder(0.3, 0.05)]
    return _two_tone(rng, boards, legs)


def creature(rng: Generator) -> list[Mesh]:
    """Toys on four legs or two, with a head, ears and a tail."""
    roundness, limb, leg = rng.choice([1, 1, 0.7, 0.35]), rng.uniform(0.08, 0.22), rng.uniform(0.15, 0.8)
    head_radius = rng.uniform(0.2, 0.5)
    if rng.random() < 0.5:
        length, girth = rng.uniform(0.5, 0.95), rng.uniform(0.25, 0.45)
        torso = ellipsoid((length, girth, girth * rng.uniform(0.9, 1.3)), roundness)
        head = np.array([length + rng.uniform(-0.1, 0.3), 0, rng.uniform(0.1, 0.9)])
        hips = [(x * length * 0.6, y * girth * 0.55) for x in (-1, 1) for y in (-1, 1)]
        limbs = [tube([(x, y, 0), (x * rng.uniform(0.8, 1.4), y * 1.2, -girth - leg)], limb) for x, y in hips]
        tail = [(-0.8 * length, 0, 0), (-length - rng.uniform(0.1, 0.9), 0, rng.uniform(-0.4, 0.5))]
        limbs += [tube(tail, [limb, 0.03]), tube([(0.6 * length, 0, 0), head], 0.6 * min(girth, head_radius))]
    else:
        length, girth = rng.uniform(0.4, 0.7), rng.uniform(0.3, 0.55)
        torso = ellipsoid((girth * rng.uniform(0.6, 1), girth, length), roundness)
        head = np.array([rng.uniform(0, 0.15), 0, length + 0.6 * head_radius])
        foot = (rng.uniform(0.5, 0.9), 0.9, -0.8 * length) if rng.random() < 0.35 else (0, 0.55, -length - leg)
        hand = (rng.uniform(0, 0.5), girth + rng.uniform(0.1, 0.6), rng.uniform(-0.5, 0.7))
        limbs = []
        for side in (-1, 1):
            limbs.append(tube([(0, side * girth * 0.45, -0.6 * length), np.multiply(foot, (1, side * girth, 1))], limb))
            limbs.append(tube([(0, side * girth * 0.75, 0.5 * length), np.multiply(hand, (1, side, 1))], 0.8 * limb))
    skull = ellipsoid(head_radius * rng.uniform(0.8, 1.25, 3), roundness).moved(head)
    ear = ellipsoid(head_radius * np.array([0.15, rng.uniform(0.1, 0.4), _log_uniform(rng, 0.2, 1)]), sides=8)
    details = [ear.moved(head + head_radius * np.array([0, side * 0.65, 0.85])) for side in (-1, 1)]
    details.append(
        ellipsoid(head_radius * rng.uniform(0.2, 0.6, 3), sides=8).moved(head).moved((head_radius, 0, -0.05))
    )
    if rng.random() < 0.55:
        return _dressed(rng, [torso, skull, *limbs]) + _dressed(rng, details)
    return _dressed(rng, [torso], printed=True) + _two_tone(rng, [skull, *details], limbs)


def vehicle(rng: Generator) -> list[Mesh]:
    """Cars, trucks and aeroplanes."""
    width, height = rng.uniform(0.25, 0.55), rng.uniform(0.14, 0.4)
    if rng.random() < 0.25:
        span = rng.uniform(0.6, 1.2)
        wings = [
            ellipsoid((rng.uniform(0.15, 0.35), span, 0.035), 0.5).moved((0.15, 0, 0)),
            ellipsoid((0.12, 0.35 * span, 0.025), 0.5).moved((-0.85, 0, 0)),
            ellipsoid((0.13, 0.025, 0.22), 0.5).moved((-0.85, 0, 0.17)),
        ]
        return _two_tone(rng, [ellipsoid((1, width / 2, width / 2))], wings)
    roundness, radius = rng.uniform(0.15, 0.6), rng.uniform(0.14, 0.33)
    cabin = ellipsoid((rng.uniform(0.25, 0.7), 0.9 * width, rng.uniform(0.15, 0.4)), roundness)
    wheel = cylinder(radius, 0.14, circle(12)).moved((0, 0, -0.07)).turned("x", np.pi / 2)
    wheels = [wheel.moved((x, y, -height)) for x in (-0.6, 0.6) for y in (-width, width)]
    body = ellipsoid((1, width, height), roundness)
    top = cabin.moved((rng.uniform(-0.4, 0.4), 0, height))
    return _two_tone(rng, [body], [top], printed=rng.random() < 0.4) + _dressed(rng, wheels)


def tool(rng: Generator) -> list[Mesh]:
    """Thin things, mostly lying down: hammers, spoons, pens, pliers, headphones."""
    thickness, kind = _log_uniform(rng, 0.035, 0.16), rng.random()
    along = np.linspace(-1, 0.3, 6)
    path = np.stack([along, rng.normal(0, 0.12) * along**2, 0 * along], axis=1)
    grips = [tube(path, thickness * _curve(rng, 6, 0.7, 1.3))]
    heads = [tube([(0.2, 0, 0), (1, 0, 0)], thickness * rng.uniform(0.3, 0.9, 2))]
    if kind < 0.25:
        heads.append(box((rng.uniform(0.15, 0.5), rng.uniform(0.4, 1.2), 2.2 * thickness)).moved((0.9, 0, 0)))
    elif kind < 0.55:
        blade = (rng.uniform(0.25, 0.6), rng.uniform(0.1, 0.4), _log_uniform(rng, 0.02, 0.2))
        heads.append(ellipsoid(blade, rng.uniform(0.3, 1)).moved((0.75, 0, 0)))
    elif kind < 0.7:
        if rng.random() < 0.5:
            grips.append(torus(0.2, 0.05).moved((-1.1, 0, 0)))
        angle = rng.uniform(0.1, 0.3)
        grips, heads = (
            [part.moved((-0.3, 0, 0)).turned("z", side * angle) for part in parts for side in (-1, 1)]
            for parts in (grips, heads)
        )
    elif kind < 0.82:
        grips = [tube(_arc(rng.uniform(0.5, 1.5), 0.7, 10), thickness).turned("x", np.pi / 2)]
        heads = [ellipsoid(rng.uniform(0.1, 0.35, 3)).moved((0, side * 0.7, 0)) for side in (-1, 1)]
    tilt = -np.pi / 2 if rng.random() < 0.25 else 0
    return [part.turned("y", tilt) for part in _two_tone(rng, grips, heads)]


def _lobed_outline(rng: Generator) -> np.ndarray:
    if rng.random() < 0.4:
        return circle(int(rng.integers(3, 9)))
    angles = np.linspace(0, 2 * np.pi, 37)
    waves = sum(rng.uniform(0, 0.22) * np.cos(rng.integers(1, 7) * angles + rng.uniform(0, 7)) for _ in range(2))
    return circle(36) * np.reshape(1 + waves, (-1, 1))


def extruded(rng: Generator) -> list[Mesh]:
    """Prisms, rolls and frames."""
    height, outline = _log_uniform(rng, 0.12, 2.5), _lobed_outline(rng) if rng.random() < 0.6 else _outline(rng)
    if rng.random() < 0.45:
        hole = rng.uniform(0.3, 0.88)
        part = lathe([(hole, 0), (1, 0), (1, height), (hole, height), (hole, 0)], outline)
    else:
        part = cylinder(1, height, outline, taper=rng.choice([1, 1, 0.7, 0.1]))
    return _dressed(rng, [part.turned("x", np.pi / 2 * (rng.random() < 0.35))], printed=rng.random() < 0.3)


def lump(rng: Generator) -> list[Mesh]:
    """Fruit, balls, bags and stones."""
    ball = ellipsoid((1, 1, 1), rng.choice([1, 1, 0.6]), 24)
    waves = _waves(rng, ball.vertices, 1.8).mean(axis=1, keepdims=True)
    radii = rng.uniform(0.85, 1, 3) if rng.random() < 0.5 else rng.uniform(0.3, 1, 3)
    body = ball.scaled(1 + rng.uniform(0, 0.4) * waves).scaled(radii)
    trim = []
    if rng.random() < 0.3:
        strap = tube(_arc(radii[2] * rng.uniform(0.8, 1.3), 0.5 * radii[0]), 0.04)
        trim = [strap.turned("y", -np.pi / 2).moved((0, 0, 0.5 * radii[2]))]
    return _two_tone(rng, [body], trim, printed=rng.random() < 0.3)


def _solid(rng: Generator, size: float) -> Mesh:
    sides, kind = size * rng.uniform(0.25, 1, 3), rng.random()
    if kind < 0.35:
        return box(2 * sides)
    if kind < 0.6:
        return ellipsoid(sides, rng.choice([1, 1, 0.4]))
    if kind < 0.9:
        part = cylinder(sides[0], 2 * sides[2], taper=rng.choice([1, 1, 0.6, 0.05])).moved((0, 0, -sides[2]))
    else:
        part = torus(size * 0.8, sides[0] * 0.3)
    return part.turned("x", np.pi / 2 * (rng.random() < 0.35))


def assembly(rng: Generator) -> list[Mesh]:
    """Gadgets and building blocks: solids fixed to one another, or standing on a board."""
    on_board = rng.random() < 0.3
    parts = [box((2.2, rng.uniform(0.7, 2.2), rng.uniform(0.08, 0.4))) if on_board else _solid(rng, 1)]
    for _ in range(rng.integers(1, 6)):
        part = _solid(rng, rng.uniform(0.25, 0.8))
        if on_board:
            low, high = parts[0].bounds
            offset = np.append(0.7 * rng.uniform(low[:2], high[:2]), high[2] - part.bounds[0, 2] - 0.02)
        else:
            anchor = parts[rng.integers(len(parts))].vertices
            offset = anchor[rng.integers(len(anchor))] * rng.uniform(0.6, 1, 3) * (1, rng.random() < 0.5, 1)
            part = part.turned("y", rng.normal(0, 0.6) * (rng.random() < 0.25))
        parts.append(part.moved(offset))
    if rng.random() < 0.5:
        return _two_tone(rng, parts[:1], parts[1:], printed=rng.random() < 0.2)
    return [part.textured(random_texture(rng)) for part in parts]


FAMILIES: dict[Callable[[Generator], list[Mesh]], float] = {
    vessel: 0.16,
    bottle: 0.12,
    carton: 0.13,
    turned: 0.05,
    shoe: 0.06,
    furniture: 0.05,
    creature: 0.11,
    vehicle: 0.05,
    tool: 0.08,
    extruded: 0.05,
    lump: 0.05,
    assembly: 0.09,
}


def random_object(rng: Generator) -> Mesh:
    """An upright object in the unit cube."""
    family = list(FAMILIES)[rng.choice(len(FAMILIES), p=list(FAMILIES.values()))]
    mesh = merge(family(rng)).in_unit_cube()
    # Real things are dented, and scans carry the shadows that they were made under.
    if rng.random() < 0.25:
        mesh = mesh.moved(rng.uniform(0, 0.03) * _waves(rng, mesh.vertices, 4))
    stains = (1 + _waves(rng, mesh.vertices, rng.uniform(2, 14)).mean(axis=1, keepdims=True)) / 2
    mesh = mesh.painted(1 - rng.uniform(0, 0.7) ** 2 * stains)
    if rng.random() < 0.05:
        mesh = mesh.turned("y", np.pi / 2)
    # Scans are usually stored square to the axes, which decides how large they look inside the unit cube.
    return mesh.turned("z", rng.uniform(0, 2 * np.pi) if rng.random() < 0.4 else 0).in_unit_cube()


def builtin_object(index: int, seed: int = HELD_OUT_SEED) -> Mesh:
    return random_object(np.random.default_rng([seed, index]))
