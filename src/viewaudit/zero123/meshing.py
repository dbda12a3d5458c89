"""From a field to a mesh, by the paper's steps: upsample, smooth, threshold, erode, march cubes."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from skimage.measure import marching_cubes

from viewaudit.geometry.meshes import Mesh
from viewaudit.zero123.field import HALF_SIDE, VoxelField, density

# The paper's box is ±1. Its threshold is a multiple of the mean over that box, most of which is empty.
PAPER_BOX_SHARE = HALF_SIDE**3


@dataclass(frozen=True)
class ExportRule:
    threshold: float  # a density, or if `relative` a multiple of the smoothed volume's mean
    relative: bool = False
    smoothing: float = 0.07  # the mean filter's width, where an object is 1 long
    erosion: float = 0.0  # the minimum filter's width
    fill: bool = True  # fill cavities, which no camera could see into


DEFAULT_RULE = ExportRule(threshold=4.0)
PAPER_RULE = ExportRule(threshold=8, relative=True, smoothing=0.07, erosion=0.05, fill=False)


@torch.no_grad()
def filtered_density(field: VoxelField, rule: ExportRule) -> tuple[np.ndarray, float]:
    """The volume [2R, 2R, 2R] that is cut, and the level at which to cut it."""
    raw = torch.nn.functional.interpolate(field.grid[None, :1], scale_factor=2, mode="trilinear")
    smoothing, erosion = (2 * int(width / field.cell) + 1 for width in (rule.smoothing, rule.erosion))  # odd, in cells
    smoothed = ndimage.uniform_filter(density(raw)[0, 0].cpu().numpy(), smoothing, mode="constant")
    level = rule.threshold * (PAPER_BOX_SHARE * float(smoothed.mean()) if rule.relative else 1)
    return ndimage.minimum_filter(smoothed, erosion), level


def surface(volume: np.ndarray, level: float, fill: bool = False) -> Mesh | None:
    """The closed surface, in world units, round the cells of a volume that exceed `level`. None if there are none."""
    inside = volume > level
    if not inside.any():
        return None
    if fill:
        volume = np.where(ndimage.binary_fill_holes(inside) & ~inside, volume.max(), volume)
    vertices, faces, _, _ = marching_cubes(np.pad(volume, 1), level, gradient_direction="ascent")
    return Mesh(((vertices - 0.5) / len(volume) * 2 - 1) * HALF_SIDE, faces)


@torch.no_grad()
def export_mesh(field: VoxelField, rule: ExportRule = DEFAULT_RULE) -> Mesh | None:
    """With vertex colours, in the field's own frame: z up and full size, unlike the paper's script."""
    mesh = surface(*filtered_density(field, rule), rule.fill)
    return mesh and replace(mesh, colours=_colours_seen_from_outside(field, mesh))


def _colours_seen_from_outside(field: VoxelField, mesh: Mesh) -> np.ndarray:
    """[V, 3], rendered a few cells inwards. The surface itself lies in faint cells, whose colour is barely trained."""
    normals = np.zeros_like(mesh.vertices)
    np.add.at(normals, mesh.faces, mesh.area_normals[:, None])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    step = field.cell / 2
    points = mesh.vertices[:, None] - step * np.arange(10)[:, None] * normals[:, None]
    densities, colours = field.sample(torch.tensor(points).to(field.grid).view(-1, 3))
    thickness = densities.view(len(points), -1, 1) * step
    weights = (1 - torch.exp(-thickness)) * torch.exp(thickness - thickness.cumsum(dim=1)) + 1e-9
    return ((weights * colours.view(len(points), -1, 3)).sum(dim=1) / weights.sum(dim=1)).cpu().numpy()
