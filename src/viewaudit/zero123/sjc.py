"""Score Jacobian Chaining: a frozen view model's denoising direction, pushed back through the renderer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from viewaudit.devices import keep_freed_memory
from viewaudit.errors import require_positive
from viewaudit.geometry.cameras import moves_between
from viewaudit.progress import progress
from viewaudit.zero123.field import Rendering, VoxelField
from viewaudit.zero123.model import ViewModel
from viewaudit.zero123.schedule import add_noise


@dataclass(frozen=True)
class SjcConfig:
    steps: int = 200
    resolution: int = 32
    views_per_step: int = 2
    seed: int = 0
    guidance: float = 2.0
    noise_start: tuple[int, int] = (300, 970)  # the range of timesteps drawn, at the first step
    noise_end: tuple[int, int] = (50, 500)  # and at the last
    rate: float = 1.0
    final_rate: float = 0.2  # as a share of the first
    prior: bool = True  # False: fit the input view alone
    input_weight: float = 0.3
    silhouette_weight: float = 1.0
    grid_smoothness: float = 3e-3

    def __post_init__(self) -> None:
        require_positive(steps=self.steps, resolution=self.resolution, views_per_step=self.views_per_step)


@torch.no_grad()
def denoised_renders(
    model: ViewModel, renders: Tensor, source: Tensor, moves: Tensor, timesteps: Tensor, noise: Tensor, guidance: float
) -> Tensor:
    """D(y + σn): perturb the renders y [B, 3, H, W], and ask the model what clean views they came from.

    D - y is the direction of SJC's perturb-and-average score. It is also minus the gradient of ½|y - D|² with D held
    fixed, so a plain squared error against D chains the score through the renderer's Jacobian.
    """
    noisy = add_noise(model.codec.encode(renders), noise, model.alpha_bars[timesteps, None, None, None])
    conditions = model.guidance_conditions(source.expand_as(renders), moves)
    return model.codec.decode(model.guided_denoise(noisy, timesteps, conditions, guidance))


def view_errors(rendering: Rendering, targets: Tensor, silhouette_weight: float) -> Tensor:
    """[B]: the squared error in colour, and in opacity against the part of each target that is not white.

    The second term is ours. Against white, colour alone cannot tell white fog from nothing, or a faint dark shell
    from a solid grey one, and the mesh is cut from the density.
    """
    silhouettes = ((1 - targets.amin(dim=1) - 0.04) / 0.16).clamp(0, 1)
    colour = (rendering.images - targets).square().mean(dim=(1, 2, 3))
    return colour + silhouette_weight * (rendering.alphas - silhouettes).square().mean(dim=(1, 2))


def total_variation(grid: Tensor) -> Tensor:
    """The mean absolute difference between neighbouring cells of [C, R, R, R]."""
    return torch.stack([grid.diff(dim=axis).abs().mean() for axis in (1, 2, 3)]).mean()


def reconstruct(
    model: ViewModel,
    source: Tensor,
    orbit: np.ndarray,
    config: SjcConfig = SjcConfig(),
    watch: Callable[[int, VoxelField], None] | None = None,
) -> VoxelField:
    """The field behind one image [3, H, W] taken from `orbit` [3]. `watch` is called after each step."""
    keep_freed_memory()
    rng, source = np.random.default_rng(config.seed), source.to(model.device)
    field = VoxelField(config.resolution).to(model.device)
    optimiser = torch.optim.Adamax(field.parameters())
    views = config.views_per_step if config.prior else 0

    def tensor(array: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.tensor(array, dtype=dtype, device=model.device)

    for step in progress(range(config.steps), "reconstructing"):
        share, cameras = step / config.steps, model.config.cameras.sample(rng, views)
        rendering = field.render(np.concatenate([orbit[None], cameras]), source.shape[-1])
        targets = source[None]
        if views:
            renders = rendering.images[1:]
            low, high = (1 - share) * np.array(config.noise_start) + share * np.array(config.noise_end)
            timesteps, noise = (
                tensor(rng.uniform(low, high, views), torch.long),
                tensor(rng.normal(size=model.codec.encode(renders).shape)),
            )
            moves = tensor(moves_between(orbit, cameras))
            denoised = denoised_renders(model, renders, source, moves, timesteps, noise, config.guidance)
            targets = torch.cat([targets, denoised])
        errors = view_errors(rendering, targets, config.silhouette_weight)
        loss = config.input_weight * errors[0] + errors[1:].sum() / config.views_per_step
        loss = loss + config.grid_smoothness * total_variation(field.grid)
        optimiser.param_groups[0]["lr"] = config.rate * config.final_rate**share
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if watch:
            watch(step, field)
    return field
