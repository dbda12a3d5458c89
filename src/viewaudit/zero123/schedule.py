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


def ddim_timesteps(steps: int) -> list[int]:
    """Evenly spaced from the noisiest down. The last one's clean estimate is the sample."""
    return [round(TRAINING_STEPS * (1 - index / steps)) - 1 for index in range(steps)]


def ddim_step(noisy: Tensor, clean: Tensor, alpha_bar: Tensor, next_alpha_bar: Tensor) -> Tensor:
    """Deterministic DDIM: mix the clean estimate again with the noise that it implies, at the next level."""
    implied_noise = (noisy - alpha_bar.sqrt() * clean) / (1 - alpha_bar).sqrt()
    return add_noise(clean, implied_noise, next_alpha_bar)
