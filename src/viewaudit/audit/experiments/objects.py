"""The objects that a model is tested on, and their test views."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from viewaudit.data.mesh_files import find_meshes, read_mesh
from viewaudit.data.objects import builtin_object
from viewaudit.data.views import ObjectViews, random_views
from viewaudit.geometry.cameras import CameraBand
from viewaudit.geometry.meshes import Mesh

VIEW_SEEDS = 10**9  # past every seed that training views use


@dataclass(frozen=True)
class ObjectSet:
    indices: tuple[int, ...]  # among the folder's meshes sorted by name, or among the held-out built-in objects
    folder: Path | None = None
    up: str = "z"

    @property
    def label(self) -> str:
        return f"meshes from {self.folder.name}" if self.folder else "held-out built-in objects"

    @cached_property
    def _files(self) -> list[Path]:
        return find_meshes(self.folder) if self.folder else []

    def only(self, *indices: int) -> Self:
        return replace(self, indices=indices)

    def name(self, index: int) -> str:
        return self._files[index].relative_to(self.folder).as_posix() if self.folder else f"built-in {index}"

    def mesh(self, index: int) -> Mesh:
        return read_mesh(self._files[index], self.up).in_unit_cube() if self.folder else builtin_object(index)

    def views(self, index: int, targets: int, size: int, band: CameraBand) -> ObjectViews:
        """One object's input view, and then its targets."""
        return random_views([self.mesh(index)], 1 + targets, size, band, VIEW_SEEDS + index)
