"""A mesh whose every side is known, for checking cameras."""

import numpy as np

from viewaudit.geometry.meshes import Mesh, merge
from viewaudit.geometry.shapes import box, cylinder

# Colour-blind-safe: vermilion, green and blue.
AXIS_COLOURS = {"x": (0.84, 0.37, 0.0), "y": (0.0, 0.62, 0.45), "z": (0.0, 0.45, 0.70)}


def marked_mesh() -> Mesh:
    """A grey cube with an arrow along each of +x, +y and +z. Each arrow's tip is 0.55 from the origin."""
    arrow = merge([cylinder(0.045, 0.36), cylinder(0.12, 0.2, taper=0).moved((0, 0, 0.35))])
    arrows = {"x": arrow.turned("y", np.pi / 2), "y": arrow.turned("x", -np.pi / 2), "z": arrow}
    return merge([box((0.3, 0.3, 0.3)).painted(0.7), *(arrows[axis].painted(AXIS_COLOURS[axis]) for axis in arrows)])
