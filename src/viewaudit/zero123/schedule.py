"""Noise schedules, and the DDIM step. `alpha_bar` is the share of a noisy latent's variance that is signal."""

import torch
from torch import Tensor

TRAINING_STEPS = 1000


def shifted_cosine_alpha_bars(snr_divisor: float) -> Tensor:
    """[1000]: a cosine schedule with its signal-to-noise ratio divided, to dwell on high noise, where pose decides."""
    angles = (torch.arange(TRAINING_STEPS, dtype=torch.float64) + 0.5) / TRAINING_STEPS * torch.pi / 2
    snr = angles.tan() ** -2 / snr_divisor
    return (snr / (1 + snr)).float()


def stable_diffusion_alpha_bars() -> Tensor:
    """[1000]: the paper's schedule."""
    betas = torch.linspace(0.00085**0.5, 0.012**0.5, TRAINING_STEPS, dtype=torch.float64) ** 2
    return (1 - betas).cumprod(0).float()


def add_noise(clean: Tensor, noise: Tensor, alpha_bar: Tensor) -> Tensor:
    return alpha_bar.sqrt() * clean + (1 - alpha_bar).sqrt() * noise


def implied_noise(noisy: Tensor, clean: Tensor, alpha_bar: Tensor) -> Tensor:
    return (noisy - alpha_bar.sqrt() * clean) / (1 - alpha_bar).sqrt()


def implied_clean(noisy: Tensor, noise: Tensor, alpha_bar: Tensor) -> Tensor:
    return (noisy - (1 - alpha_bar).sqrt() * noise) / alpha_bar.sqrt()


def ddim_timesteps(steps: int, grid: str) -> list[int]:
    """From the noisiest down. The released code drops the top of its grid, so 50 steps are 49, and 75 are 76."""
    if grid == "released":
        return list(range(1, TRAINING_STEPS + 1, TRAINING_STEPS // steps))[-2::-1]
    return [round(TRAINING_STEPS * (1 - index / steps)) - 1 for index in range(steps)]


def ddim_step(
    noisy: Tensor, clean: Tensor, alpha_bar: Tensor, next_alpha_bar: Tensor, eta: float, fresh: Tensor
) -> Tensor:
    """Mix the clean estimate again, at the next level, with the noise that it implies and, by `eta`, `fresh` noise."""
    variance = eta**2 * (1 - next_alpha_bar) / (1 - alpha_bar) * (1 - alpha_bar / next_alpha_bar)
    kept = (1 - next_alpha_bar - variance).clamp(min=0).sqrt() * implied_noise(noisy, clean, alpha_bar)
    return next_alpha_bar.sqrt() * clean + kept + variance.sqrt() * fresh
