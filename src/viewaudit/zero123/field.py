"""A voxel radiance field, and its differentiable volume rendering."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from viewaudit.devices import fast_gpu, upload
from viewaudit.errors import UserError, require_file
from viewaudit.files import atomic_write
from viewaudit.geometry.cameras import orbit_viewmats, pinhole
from viewaudit.geometry.rays import pixel_rays
from viewaudit.zero123.marching import March, marched_sums

BACKGROUND_DEPTH = 10.0


@dataclass(frozen=True)
class FieldKind:
    channels: int
    half_side: float  # of the box. Objects lie within ±0.5
    density_scale: float
    density_shift: float
    samples_per_cell: int
    first_sample: float  # how far inside the box, in steps
    outside: str  # what lies past the outermost cells' centres, as grid_sample names it
    empty_density: float  # samples among cells no denser than this are skipped
    faintest_weight: float  # a sample that weighs no more adds to opacity and depth, but not to the picture


COLOURS = FieldKind(3, 0.6, 10, -3, 1, 0.5, "border", 0.15, 0)
LATENTS = FieldKind(4, 1.0, 1, -1, 2, 0, "zeros", -1, 1e-4)  # the paper's
KINDS = {kind.channels: kind for kind in (COLOURS, LATENTS)}
MAX_RESOLUTION = 512  # of a stored field


class Rendering(NamedTuple):
    features: Tensor  # [B, C, H, W]: colours, or latents
    depths: Tensor  # [B, H, W], along the ray
    alphas: Tensor  # [B, H, W]
    weights: Tensor  # [B, H, W, steps]: of each sample, if asked for

    def views(self, which: slice) -> "Rendering":
        return Rendering(*(part[which] for part in self))


def sample_weights(thickness: Tensor) -> Tensor:
    """Density times step [rays, steps, ...] -> each sample's opacity, times the light that reaches it."""
    return (1 - torch.exp(-thickness)) * torch.exp(thickness - thickness.cumsum(dim=1))


class VoxelField(nn.Module):
    """`grid` is [1 + C, R, R, R], indexed by x, y, z: raw density, then the logits of a colour, or a latent."""

    def __init__(self, resolution: int, kind: FieldKind = COLOURS, seed: int = 0) -> None:
        super().__init__()
        self.kind = kind
        grid = torch.zeros(1 + kind.channels, resolution, resolution, resolution)
        if kind is LATENTS:
            grid[1:].normal_(generator=torch.Generator().manual_seed(seed))
        self.grid = nn.Parameter(grid)
        self.log_gain = nn.Parameter(torch.zeros(()), requires_grad=kind is LATENTS)  # of the raw density

    @classmethod
    def from_grid(cls, grid: np.ndarray) -> Self:
        field = cls(1, KINDS[len(grid) - 1])
        field.grid.data = torch.from_numpy(grid).float()
        return field

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            grid = np.lib.format.open_memmap(require_file(path, "field"), "r")
            if grid.ndim != 4 or len(set(grid.shape[1:])) > 1 or len(grid) - 1 not in KINDS:
                raise ValueError(grid.shape)
            if grid.shape[1] <= MAX_RESOLUTION:
                return cls.from_grid(np.asarray_chkfinite(np.array(grid)))
        except (OSError, EOFError, KeyError, TypeError, AttributeError, ValueError) as error:
            raise UserError(f"No field that viewaudit saved can be read from {path}.") from error
        raise UserError(f"{path} has {grid.shape[1]:,} cells on a side, and the limit is {MAX_RESOLUTION}.")

    def save(self, path: Path) -> None:
        grid = torch.cat([self.grid[:1] * self.log_gain.exp(), self.grid[1:]]).detach().cpu().numpy()
        np.save(stored := io.BytesIO(), grid)  # straight to a full disk, numpy would drop the last bytes in silence
        with atomic_write(path) as draft:
            draft.write_bytes(stored.getvalue())

    @property
    def cell(self) -> float:
        return 2 * self.kind.half_side / self.grid.shape[-1]

    def density(self, raw: Tensor) -> Tensor:
        """Per unit length. The activation comes after interpolation, which lets a surface be sharper than a cell."""
        return self.kind.density_scale * functional.softplus(self.log_gain.exp() * raw + self.kind.density_shift)

    def sample(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """[S, 3] -> densities [S] and features [S, C]."""
        where = (points.flip(-1) / self.kind.half_side).view(1, 1, 1, -1, 3)
        values = functional.grid_sample(self.grid[None], where, align_corners=False, padding_mode=self.kind.outside)
        raw, features = values[0, 0, 0, 0], values[0, 1:, 0, 0].T
        return self.density(raw), features.sigmoid() if self.kind is COLOURS else features

    @torch.no_grad()
    def _worth_sampling(self) -> Tensor:
        """[R, R, R] bool: is the cell, or one beside it, not empty?"""
        filled = functional.pad(self.density(self.grid[0]) > self.kind.empty_density, (1,) * 6)
        for _ in range(3):
            filled = (filled[:-2] | filled[1:-1] | filled[2:]).permute(1, 2, 0)
        return filled.contiguous()

    def _march(self, orbits: np.ndarray, size: int) -> March:
        """The rays of orbits [B, 3], clipped to the box. The host finds them, so it need not ask a GPU their length."""
        rays = [pixel_rays(viewmat, pinhole(size, size), size, size) for viewmat in orbit_viewmats(orbits)]
        origins, directions = (torch.tensor(np.stack(part), dtype=self.grid.dtype) for part in zip(*rays, strict=True))
        origins, directions = origins.repeat_interleave(size**2, dim=0), directions.view(-1, 3)
        to_middles, reach = -origins / (directions + 1e-20), self.kind.half_side / (directions.abs() + 1e-20)
        step = self.cell / self.kind.samples_per_cell
        starts = (to_middles - reach).amax(dim=1).clamp(0, BACKGROUND_DEPTH) + self.kind.first_sample * step
        counts = (((to_middles + reach).amin(dim=1) - starts) / step).ceil().clamp(min=0).long()
        origins, directions, starts = (upload(part, self.grid.device) for part in (origins, directions, starts))
        longest, counts = int(counts.max()), upload(counts, self.grid.device)
        return March(origins, directions, starts, counts, longest, step, self.cell, self._worth_sampling())

    def _samples(self, march: March) -> tuple[Tensor, Tensor, Tensor]:
        """Their distances [rays, steps], their points [rays, steps, 3], and which of them count [rays, steps]."""
        numbers = torch.arange(march.longest, device=self.grid.device)
        distances = march.starts[:, None] + march.step * numbers
        points = torch.addcmul(march.origins[:, None], distances[..., None], march.directions[:, None])
        cells = (points / self.cell + len(march.filled) / 2).clamp(0, len(march.filled) - 1).long()
        return distances, points, (numbers < march.counts[:, None]) & march.filled[cells.unbind(-1)]

    def _weighted(self, weights: Tensor, features: Tensor, distances: Tensor) -> Tensor:
        """[..., 1], [..., C] and [..., 1] -> what each sample adds to its ray's sums [..., C + 2]."""
        shown = features * (weights > self.kind.faintest_weight)
        return weights * torch.cat([shown, distances, torch.ones_like(weights)], dim=-1)

    def _composite(self, march: March) -> tuple[Tensor, Tensor]:
        """Each ray's weighted sums of features, distance and 1 [rays, C + 2], and its weights [rays, steps]."""
        distances, points, counted = self._samples(march)
        ray, step = counted.nonzero(as_tuple=True)
        densities, features = self.sample(points[ray, step])
        weights = sample_weights(torch.zeros_like(distances).index_put((ray, step), densities * march.step))
        terms = self._weighted(weights[ray, step, None], features, distances[ray, step, None])
        return terms.new_zeros(len(points), terms.shape[1]).index_add(0, ray, terms), weights

    def _composite_densely(self, march: March) -> tuple[Tensor, Tensor]:
        """The same from every sample, masked. To pick some out, the host would have to wait for the GPU."""
        distances, points, counted = self._samples(march)
        densities, features = self.sample(points.flatten(0, 1))
        weights = sample_weights(densities.view_as(counted) * march.step * counted)
        terms = self._weighted(weights[..., None], features.unflatten(0, counted.shape), distances[..., None])
        return terms.sum(dim=1), weights

    def render(self, orbits: np.ndarray, size: int, background: Tensor | float = 1, weights: bool = False) -> Rendering:
        """From orbits [B, 3], over a `background` [C, size, size]."""
        march, kind = self._march(orbits, size), self.kind
        if fast_gpu(self.grid.device):
            sums, each = self._composite_densely(march)
        elif kind is COLOURS and self.grid.is_cpu and not weights:
            sums = marched_sums(self.grid, march, kind.density_scale, kind.density_shift)
            each = sums[:, :0]
        else:
            sums, each = self._composite(march)
        sums, each = (part.unflatten(0, (-1, size, size)) for part in (sums, each))
        alphas = sums[..., -1]
        features = sums[..., :-2].permute(0, 3, 1, 2) + (1 - alphas[:, None]) * background
        return Rendering(features, sums[..., -2] + (1 - alphas) * BACKGROUND_DEPTH, alphas, each)
