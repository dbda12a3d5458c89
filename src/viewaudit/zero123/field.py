"""A voxel radiance field, and its differentiable volume rendering on white."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from viewaudit.geometry.cameras import orbit_viewmats, pinhole
from viewaudit.geometry.rays import pixel_rays

HALF_SIDE = 0.6  # objects lie within ±0.5
BACKGROUND_DEPTH = 3.0
EMPTY_DENSITY = 0.15  # samples among cells fainter than this are skipped; a new field has 0.49 everywhere


class Rendering(NamedTuple):
    images: Tensor  # [B, 3, H, W]
    depths: Tensor  # [B, H, W], along the ray
    alphas: Tensor  # [B, H, W]


def density(raw: Tensor) -> Tensor:
    """Per unit length. The activation comes after interpolation, which lets a surface be sharper than a cell."""
    return 10 * functional.softplus(raw - 3)


class VoxelField(nn.Module):
    """`grid` is [4, R, R, R], indexed by x, y, z: raw density, then the logits of red, green and blue."""

    def __init__(self, resolution: int) -> None:
        super().__init__()
        self.grid = nn.Parameter(torch.zeros(4, resolution, resolution, resolution))

    @classmethod
    def from_grid(cls, grid: np.ndarray) -> Self:
        field = cls(grid.shape[-1])
        field.grid.data = torch.from_numpy(grid)
        return field

    @property
    def cell(self) -> float:
        return 2 * HALF_SIDE / self.grid.shape[-1]

    def sample(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """[S, 3] -> densities [S] and colours [S, 3]."""
        where = (points.flip(-1) / HALF_SIDE).view(1, 1, 1, -1, 3)
        values = functional.grid_sample(self.grid[None], where, align_corners=False, padding_mode="border").view(4, -1)
        return density(values[0]), values[1:].T.sigmoid()

    @torch.no_grad()
    def _worth_sampling(self, points: Tensor) -> Tensor:
        """[..., 3] -> [...] bool: inside the box, and beside a cell that is not empty."""
        filled = functional.max_pool3d(density(self.grid[:1]), 3, 1, 1)[0] > EMPTY_DENSITY
        filled = functional.pad(filled, (1,) * 6)
        side = len(filled)
        cells = (points / self.cell + side / 2).clamp_(0, side - 1).floor_()
        return filled.flatten()[(cells @ cells.new_tensor([side**2, side, 1])).long()]

    def render(self, orbits: np.ndarray, size: int) -> Rendering:
        """From orbits [B, 3], with samples one cell apart."""
        rays = [pixel_rays(viewmat, pinhole(size, size), size, size) for viewmat in orbit_viewmats(orbits)]
        origins, directions = (torch.tensor(np.stack(part)).to(self.grid) for part in zip(*rays, strict=True))
        origins, directions = origins.repeat_interleave(size**2, dim=0), directions.view(-1, 3)  # [R, 3]
        reach = 1.4 * HALF_SIDE  # as far as the box's edges: objects do not fill its corners
        distances = origins.norm(dim=1, keepdim=True) + torch.arange(-reach, reach, self.cell, device=origins.device)
        points = torch.addcmul(origins[:, None], distances[..., None], directions[:, None])  # [R, steps, 3]
        ray, step = self._worth_sampling(points).nonzero(as_tuple=True)

        densities, colours = self.sample(points[ray, step])
        thickness = densities * self.cell
        passed = torch.zeros_like(distances).index_put((ray, step), thickness).cumsum(dim=1)[ray, step] - thickness
        weights = (1 - torch.exp(-thickness)) * torch.exp(-passed)
        terms = torch.cat([colours, distances[ray, step, None], torch.ones_like(colours[:, :1])], dim=1)
        sums = terms.new_zeros(len(origins), 5).index_add(0, ray, weights[:, None] * terms).view(-1, size, size, 5)
        alphas = sums[..., 4]
        images = (sums[..., :3] + (1 - alphas[..., None])).permute(0, 3, 1, 2)
        return Rendering(images, sums[..., 3] + (1 - alphas) * BACKGROUND_DEPTH, alphas)
