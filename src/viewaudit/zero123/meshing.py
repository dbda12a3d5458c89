"""From a field to a mesh, by the paper's steps: upsample, smooth, threshold, erode, march cubes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import TypeVar

import numpy as np
import torch
from scipy import ndimage

from viewaudit.geometry.isosurfaces import Isosurfaces
from viewaudit.geometry.meshes import Mesh
from viewaudit.threads import ordered_map
from viewaudit.zero123.field import LATENTS, FieldKind, VoxelField

T = TypeVar("T")


@dataclass(frozen=True)
class ExportRule:
    threshold: float  # a density, or if `relative` a multiple of the smoothed volume's mean
    relative: bool = False
    smoothing: float = 0.07  # the mean filter's width, where an object is 1 long
    erosion: float = 0.0  # the minimum filter's width
    fill: bool = True  # fill cavities, which no camera could see into
    ceiling: float | None = None  # the level is at most this share of the highest density, so a surface exists


DEFAULT_RULE = ExportRule(threshold=4.0, ceiling=0.5)
PAPER_RULE = ExportRule(threshold=8, relative=True, smoothing=0.07, erosion=0.05, fill=False)
PAPER_SCENE_RULE = replace(PAPER_RULE, threshold=4)


def default_rule(kind: FieldKind) -> ExportRule:
    """Ours was chosen for densities of our own scale. The paper's field gets the paper's rule, kept from emptiness."""
    return replace(PAPER_RULE, ceiling=DEFAULT_RULE.ceiling) if kind is LATENTS else DEFAULT_RULE


@dataclass(frozen=True)
class Volume:
    densities: np.ndarray  # [2R, 2R, 2R]
    half_side: float
    mean: float  # before erosion, and over the paper's box of ±1, most of which is empty

    @cached_property
    def _surfaces(self) -> Isosurfaces:
        return Isosurfaces(self.densities)

    def level(self, rule: ExportRule) -> float:
        level = rule.threshold * (self.mean if rule.relative else 1)
        return min(level, rule.ceiling * self._surfaces.highest) if rule.ceiling else level

    def surface(self, rule: ExportRule) -> Mesh | None:
        """Closed, in the field's own frame: z up and full size, unlike the paper's script. None if there is none."""
        mesh = self._surfaces.at(self.level(rule), rule.fill)
        return mesh and Mesh(((mesh.vertices - 0.5) / len(self.densities) * 2 - 1) * self.half_side, mesh.faces)


@torch.no_grad()
def filtered_density(field: VoxelField, rule: ExportRule) -> Volume:
    """What is cut. It is the same for every threshold."""
    raw = torch.nn.functional.interpolate(field.grid[None, :1], scale_factor=2, mode="trilinear")
    smoothing, erosion = (2 * int(width / field.cell) + 1 for width in (rule.smoothing, rule.erosion))  # odd, in cells
    smoothed = ndimage.uniform_filter(field.density(raw)[0, 0].cpu().numpy(), smoothing, mode="constant")
    half_side = field.kind.half_side
    return Volume(ndimage.minimum_filter(smoothed, erosion), half_side, half_side**3 * float(smoothed.mean()))


def export_mesh(field: VoxelField, rule: ExportRule | None = None) -> Mesh | None:
    """Without colours, which `colouring.py` adds."""
    rule = rule or default_rule(field.kind)
    return filtered_density(field, rule).surface(rule)


def swept(field: VoxelField, rules: Iterable[ExportRule], measure: Callable[[Mesh | None], T]) -> Iterator[T]:
    """Measures each rule's mesh, on several threads. Neighbouring rules with the same filters share one volume."""

    def cuts() -> Iterator[tuple[Volume, ExportRule]]:
        for _, (first, *others) in groupby(rules, lambda rule: (rule.smoothing, rule.erosion)):
            volume = filtered_density(field, first)
            yield from ((volume, rule) for rule in (first, *others))

    return ordered_map(lambda cut: measure(Volume.surface(*cut)), cuts())
