"""Twelve textured 64 px views of each object, against Embree only finding the hits of the same rays."""

import sys
from pathlib import Path

import numpy as np
from timing import heading, median_milliseconds

from viewaudit.data.mesh_files import find_meshes, read_mesh
from viewaudit.data.objects import builtin_object
from viewaudit.data.views import render_orbits
from viewaudit.geometry.cameras import CameraBand, orbit_viewmats, pinhole
from viewaudit.geometry.meshes import Mesh
from viewaudit.geometry.raycast import RayCaster
from viewaudit.geometry.rays import pixel_rays
from viewaudit.geometry.shapes import ellipsoid

ORBITS = CameraBand().sample(np.random.default_rng(0), 12)
RAYS = [pixel_rays(viewmat, pinhole(128, 128), 128, 128) for viewmat in orbit_viewmats(ORBITS)]


def compare(name: str, meshes: list[Mesh]) -> None:
    def ours() -> None:
        for mesh in meshes:
            render_orbits(mesh, ORBITS, 64)

    def embree() -> None:
        for caster in map(RayCaster, meshes):
            for origin, directions in RAYS:
                caster.first_hits(origin, directions.reshape(-1, 3))

    own, baseline = (1000 * len(meshes) * len(ORBITS) / ms for ms in median_milliseconds(ours, embree, rounds=3))
    faces = np.mean([len(mesh.faces) for mesh in meshes])
    print(f"{name:16} ({faces:7,.0f} faces): {own:6,.0f} views/s against {baseline:4,.0f}, ratio {own / baseline:.1f}")


if __name__ == "__main__":
    heading(__doc__)
    compare("built-in objects", [builtin_object(index) for index in range(40)])
    compare("a dense ball", [ellipsoid((0.5, 0.5, 0.5), sides=316)] * 3)
    for folder in map(Path, sys.argv[1:]):
        compare(folder.name, [read_mesh(file).in_unit_cube() for file in find_meshes(folder)])
