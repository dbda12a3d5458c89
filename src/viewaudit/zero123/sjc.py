"""Score Jacobian Chaining: a frozen view model's denoising direction, pushed back through the renderer."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from viewaudit.devices import upload
from viewaudit.geometry.cameras import moves_between, orbit_centres
from viewaudit.resume import ResumeFile
from viewaudit.zero123.config import ModelConfig
from viewaudit.zero123.field import LATENTS, Rendering, VoxelField
from viewaudit.zero123.fitting import PAPER_SJC, Canvas, Known, SjcConfig, Watch, fit_field, squared_errors
from viewaudit.zero123.half_decoder import half_codec, replayed_errors
from viewaudit.zero123.model import Source, ViewModel
from viewaudit.zero123.regularisers import silhouette_errors
from viewaudit.zero123.schedule import add_noise


def recipe_for(model: ModelConfig) -> SjcConfig:
    return PAPER_SJC if model.vae else replace(SjcConfig(), cameras=model.cameras)


@torch.no_grad()
def canvas_of(model: ViewModel) -> Canvas:
    """A model with a VAE gets a field of its latents, over the latent of a white image."""
    size = model.config.image_size
    if not model.config.vae:
        return Canvas(size)
    white = model.codec.encode(torch.ones(1, 3, size, size, device=model.device))[0]
    decode, half = model.codec.decode, half_codec(model.codec)
    errors = partial(replayed_errors, half) if half else lambda found, images: squared_errors(decode(found), images)
    return Canvas(white.shape[-1], LATENTS, white, decode, errors)


class ScorePrior:
    """Each random view is judged from the known view nearest to it."""

    def __init__(self, model: ViewModel, known: Known, config: SjcConfig) -> None:
        self.model, self.orbits, self.config = model.frozen(), known.orbits, config
        with torch.no_grad():
            self.sources = model.read(known.images)

    def _tensor(self, array: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
        return upload(torch.tensor(array, dtype=dtype), self.model.device)

    @torch.no_grad()
    def denoised(self, latents: Tensor, orbits: np.ndarray, timesteps: Tensor, noise: Tensor) -> Tensor:
        """D(y + σn): perturb the renders y [B, C, h, w], and ask the model what clean views they came from."""
        directions = orbit_centres(self.orbits) / self.orbits[:, 2:]
        nearest = (orbit_centres(orbits) @ directions.T).argmax(axis=1)
        sources = Source(*(part[self._tensor(nearest, torch.long)] for part in self.sources))
        conditions = self.model.guidance_conditions(sources, self._tensor(moves_between(self.orbits[nearest], orbits)))
        noisy = add_noise(latents, noise, self.model.alpha_bars[timesteps, None, None, None])
        return self.model.guided_denoise(noisy, timesteps, conditions, self.config.guidance)

    def __call__(self, rendering: Rendering, orbits: np.ndarray, rng: np.random.Generator, share: float) -> Tensor:
        """A loss whose gradient at a render y points away from D, so that backpropagation chains the score."""
        model, config, renders = self.model, self.config, rendering.features
        latents = renders if model.config.vae else model.codec.encode(renders)
        low, high = (1 - share) * np.array(config.noise_start) + share * np.array(config.noise_end)
        timesteps = self._tensor(rng.uniform(low, high, len(orbits)), torch.long)
        noise = self._tensor(rng.normal(size=latents.shape))
        denoised = self.denoised(latents, orbits, timesteps, noise)
        if config.score == "images":
            images = model.codec.decode(denoised)
            outlines = config.silhouette_weight * silhouette_errors(rendering.alphas, images)
            return (renders - images).square().mean() + outlines.mean()
        sigma = (1 / model.alpha_bars[timesteps, None, None, None] - 1).sqrt()
        direction = (denoised - latents.detach()) / sigma - noise * (config.score == "plain")
        return -(direction * latents).sum() / len(orbits)


def reconstruct(
    model: ViewModel,
    known: Known,
    config: SjcConfig | None = None,
    watch: Watch | None = None,
    resume: ResumeFile | None = None,
) -> VoxelField:
    """The field behind one or more images. The default recipe is the model's own."""
    config, known = config or recipe_for(model.config), Known(known.images.to(model.device), known.orbits)
    return fit_field(known, ScorePrior(model, known, config), canvas_of(model), config, watch, resume)
