"""The objects or scenes that a model is tested on, and their test views."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from viewaudit.data.heaps import OBJECTS_PER_HEAP, heap
from viewaudit.data.mesh_files import find_meshes, read_mesh
from viewaudit.data.objects import builtin_object, random_object
from viewaudit.data.render_folders import RenderedObject, find_rendered_objects
from viewaudit.data.views import random_light, render_orbits
from viewaudit.errors import UserError, require_folder
from viewaudit.geometry.cameras import CameraBand
from viewaudit.geometry.meshes import Mesh
from viewaudit.zero123.fitting import Known
from viewaudit.zero123.pictures import to_tensor

VIEW_SEEDS = 10**9  # past every seed that training views use


@dataclass(frozen=True)
class ObjectSet:
    indices: tuple[int, ...]  # among the folder's objects sorted by name, or among the held-out built-in ones
    targets: int
    cameras: CameraBand
    folder: Path | None = None  # of meshes, or of renders with their cameras
    up: str = "z"
    heaped: bool = False  # each index is a heap of those objects, drawn at random

    @cached_property
    def renders(self) -> list[RenderedObject]:
        return find_rendered_objects(require_folder(self.folder, "object")) if self.folder else []

    @cached_property
    def _files(self) -> list[Path]:
        """One for each of the folder's objects."""
        return [own.folder for own in self.renders] or (find_meshes(self.folder) if self.folder else [])

    @property
    def has_meshes(self) -> bool:
        return all(own.has_mesh for own in self.renders)

    @property
    def label(self) -> str:
        if not self.renders or self.folder is None:
            kind = f"meshes from {self.folder.name}" if self.folder else "held-out built-in objects"
            return f"{len(self.indices)} {f'heaps of {OBJECTS_PER_HEAP} ' * self.heaped}{kind}"
        orbits = [self.renders[index].locate(view)[1] for index in self.indices for view in range(1 + self.targets)]
        outside = int((~self.cameras.holds(np.stack(orbits))).sum())
        caution = f" ({outside} of their {len(orbits)} cameras are outside the model's range)" * bool(outside)
        return f"{len(self.indices)} sets of {self.renders[0].layout} renders from {self.folder.name}{caution}"

    def only(self, *indices: int) -> Self:
        return replace(self, indices=indices)

    def whole_folder(self) -> Self:
        return self.only(*range(len(self._files)))

    def name(self, index: int) -> str:
        if self.heaped or self.folder is None:
            return f"{'heap' if self.heaped else 'built-in'} {index}"
        return self._files[index].relative_to(self.folder).as_posix() if self._files[index] != self.folder else "object"

    def stem(self, index: int) -> str:
        """What other methods' output files are named after."""
        is_file = self.folder and not (self.renders or self.heaped)
        return self.name(index).removesuffix(self._files[index].suffix if is_file else "")

    def _single(self, index: int) -> Mesh:
        if self.renders:
            return read_mesh(self.renders[index].mesh_file, self.up, textured=False).in_unit_cube()
        return read_mesh(self._files[index], self.up).in_unit_cube() if self.folder else builtin_object(index)

    def mesh(self, index: int) -> Mesh:
        if not self.heaped:
            return self._single(index)
        return heap(
            (lambda rng: self._single(int(rng.integers(len(self._files))))) if self.folder else random_object, index
        )

    def views(self, index: int, size: int, orbits: np.ndarray | None = None) -> Known:
        """The input view and then the targets, or the views from other `orbits` [V, 3] under the same light."""
        if self.renders:
            if orbits is not None:
                raise UserError(f"{self.folder} holds finished renders, so it cannot be seen from other cameras.")
            images, own = zip(*(self.renders[index].view(view, size) for view in range(1 + self.targets)), strict=True)
            return Known(to_tensor(np.stack(images)), np.stack(own))
        rng = np.random.default_rng(VIEW_SEEDS + index)
        usual, light = self.cameras.sample(rng, 1 + self.targets), random_light(rng)
        orbits = usual if orbits is None else orbits
        return Known(to_tensor(render_orbits(self.mesh(index), orbits, size, light)), orbits)
