"""A textured triangle mesh, and rigid changes to one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)


@dataclass(frozen=True)
class Mesh:
    """A surface point's colour is its texel times its interpolated vertex colour. A point cloud has no faces."""

    vertices: np.ndarray  # [V, 3]
    faces: np.ndarray  # [F, 3], anticlockwise seen from outside
    uvs: np.ndarray | None = None  # [V, 2]; (0, 0) is the texture's top left corner, and it repeats
    texture: np.ndarray = field(default_factory=lambda: np.full((1, 1, 3), 255, np.uint8))  # [H, W, 3] uint8
    colours: np.ndarray | None = None  # [V, 3] in [0, 1]

    @classmethod
    def cloud(cls, points: np.ndarray) -> Self:
        return cls(np.asarray(points, float), np.empty((0, 3), int))

    @property
    def is_cloud(self) -> bool:
        return not len(self.faces)

    @property
    def vertex_uvs(self) -> np.ndarray:
        return np.full((len(self.vertices), 2), 0.5) if self.uvs is None else self.uvs

    @property
    def vertex_colours(self) -> np.ndarray:
        return np.ones((len(self.vertices), 3)) if self.colours is None else self.colours

    @property
    def bounds(self) -> np.ndarray:
        """[2, 3]: the lowest and highest corner."""
        coordinates = np.ascontiguousarray(self.vertices.T)  # NumPy is slow along rows of three
        return np.stack([coordinates.min(axis=1), coordinates.max(axis=1)])

    @property
    def area_normals(self) -> np.ndarray:
        """[F, 3]: each face's outward normal, as long as the face's area."""
        a, b, c = self.vertices.take(self.faces.T, axis=0)
        return np.cross(b - a, c - a) / 2

    @property
    def normals(self) -> np.ndarray:
        """[F, 3]: unit normals, and zero for faces with no area."""
        return _unit(self.area_normals)

    @property
    def vertex_normals(self) -> np.ndarray:
        """[V, 3]: unit normals, averaged by area."""
        normals = np.zeros_like(self.vertices)
        np.add.at(normals, self.faces, self.area_normals[:, None])
        return _unit(normals)

    def surface_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """[count, 3], uniform by area. A cloud gives its own points, and fewer if it has fewer."""
        if self.is_cloud:
            return rng.permutation(self.vertices)[:count]
        x, y, z = self.area_normals.T
        areas = np.sqrt(x * x + y * y + z * z)
        chosen = rng.choice(len(areas), count, p=areas / areas.sum())
        corners = self.vertices.take(self.faces.take(chosen, axis=0), axis=0)
        return np.einsum("nk,nkc->nc", rng.dirichlet((1, 1, 1), count), corners)

    def moved(self, offset: ArrayLike) -> Self:
        return replace(self, vertices=self.vertices + np.asarray(offset))

    def scaled(self, factors: ArrayLike) -> Self:
        return replace(self, vertices=self.vertices * np.asarray(factors))

    def turned(self, axis: str, radians: float) -> Self:
        """Rotate anticlockwise about the world's "x", "y" or "z" axis."""
        first, second = {"x": (1, 2), "y": (2, 0), "z": (0, 1)}[axis]
        rotation = np.eye(3)
        rotation[first, first] = rotation[second, second] = np.cos(radians)
        rotation[second, first], rotation[first, second] = np.sin(radians), -np.sin(radians)
        return self.rotated(rotation)

    def rotated(self, rotation: np.ndarray) -> Self:
        return replace(self, vertices=self.vertices @ rotation.T)

    def painted(self, colour: ArrayLike) -> Self:
        return replace(self, colours=np.broadcast_to(np.asarray(colour, float), self.vertices.shape))

    def textured(self, texture: np.ndarray) -> Self:
        return replace(self, texture=texture)

    def in_unit_cube_of(self, other: "Mesh") -> Self:
        """Apply the shift and scale that centre `other`'s box and make its longest side 1."""
        low, high = other.bounds
        return self.moved(-(low + high) / 2).scaled(1 / (high - low).max())

    def in_unit_cube(self) -> Self:
        return self.in_unit_cube_of(self)


def merge(parts: Sequence[Mesh]) -> Mesh:
    """One mesh, whose texture is the parts' distinct textures stacked top to bottom. Textures no longer repeat."""
    if len(parts) == 1:
        return parts[0]
    textures = {id(part.texture): part.texture for part in parts}
    heights = [len(texture) for texture in textures.values()]
    tops = dict(zip(textures, np.cumsum([0, *heights]), strict=False))
    atlas = np.zeros((sum(heights), max(texture.shape[1] for texture in textures.values()), 3), np.uint8)
    for key, texture in textures.items():
        atlas[tops[key] : tops[key] + len(texture), : texture.shape[1]] = texture

    def atlas_uvs(part: Mesh) -> np.ndarray:
        # Staying between the outermost texel centres keeps the neighbours from bleeding in.
        size = np.array(part.texture.shape[1::-1])
        texels = (part.vertex_uvs * size).clip(0.5, size - 0.5)
        return (texels + np.array([0, tops[id(part.texture)]])) / atlas.shape[1::-1]

    starts = np.cumsum([0] + [len(part.vertices) for part in parts])
    return Mesh(
        vertices=np.concatenate([part.vertices for part in parts]),
        faces=np.concatenate([part.faces + start for part, start in zip(parts, starts, strict=False)]),
        uvs=np.concatenate([atlas_uvs(part) for part in parts]),
        texture=atlas,
        colours=np.concatenate([part.vertex_colours for part in parts]),
    )
