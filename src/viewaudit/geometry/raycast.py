"""Casting rays at a mesh, with Embree."""

from typing import NamedTuple

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene

from viewaudit.geometry.meshes import Mesh


class Hits(NamedTuple):
    faces: np.ndarray  # [R]: -1 where the ray hit nothing
    weights: np.ndarray  # [R, 3]: of the face's corners
    points: np.ndarray  # [R, 3]


class RayCaster:
    """Origins are [3] or [R, 3], and directions [R, 3]."""

    def __init__(self, mesh: Mesh) -> None:
        self.scene = EmbreeScene()
        TriangleMesh(self.scene, mesh.vertices.astype(np.float32), mesh.faces.astype(np.int32))

    @staticmethod
    def _rays(origins: np.ndarray, directions: np.ndarray) -> list[np.ndarray]:
        return [np.array(part, np.float32, order="C") for part in np.broadcast_arrays(origins, directions)]

    def first_hits(self, origins: np.ndarray, directions: np.ndarray) -> Hits:
        origins, directions = self._rays(origins, directions)
        found = self.scene.run(origins, directions, output=1)
        weights = np.stack([1 - found["u"] - found["v"], found["u"], found["v"]], axis=1)
        distances = np.where(found["primID"] >= 0, found["tfar"], 0)
        return Hits(found["primID"], weights, origins + distances[:, None] * directions)

    def blocked(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """[R] bool."""
        return self.scene.run(*self._rays(origins, directions), query="OCCLUDED") != -1
