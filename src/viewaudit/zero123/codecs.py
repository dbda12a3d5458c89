"""Between images [B, 3, H, W] in [0, 1] and the latents [B, C, h, w] that are denoised."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from viewaudit.zero123.config import Arguments


class PixelCodec(nn.Module):
    """A lossless stand-in for the VAE: each 4×4 patch becomes 48 channels, and white becomes zero."""

    patch = 4
    channels = 3 * patch**2

    def encode(self, images: Tensor, draw: Tensor | None = None) -> Tensor:
        """In [-2, 0]. Nothing is random, so `draw` has no effect."""
        return functional.pixel_unshuffle(2 * (images - 1), self.patch)

    def encode_source(self, images: Tensor) -> Tensor:
        return self.encode(images)

    def decode(self, latents: Tensor) -> Tensor:
        return functional.pixel_shuffle(latents, self.patch) / 2 + 1

    def clamp(self, latents: Tensor) -> Tensor:
        """The nearest latent that is an image."""
        return latents.clamp(-2, 0)


class VaeCodec(nn.Module):
    """Stable Diffusion's autoencoder, frozen."""

    def __init__(self, arguments: Arguments) -> None:
        from diffusers import AutoencoderKL

        super().__init__()
        self.vae = AutoencoderKL(**arguments).requires_grad_(False)
        self.patch = 2 ** (len(self.vae.config.block_out_channels) - 1)
        self.channels = self.vae.config.latent_channels

    def posterior(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Its mean and deviation, each [B, C, h, w]."""
        posterior = self.vae.encode(2 * images - 1).latent_dist
        return posterior.mean, posterior.std

    def scaled(self, mean: Tensor, deviation: Tensor, draw: Tensor | None) -> Tensor:
        return self.vae.config.scaling_factor * (mean if draw is None else torch.addcmul(mean, deviation, draw))

    def encode(self, images: Tensor, draw: Tensor | None = None) -> Tensor:
        """Scaled: the posterior's mean, or given standard normal `draw` [B, C, h, w] a sample of it."""
        return self.scaled(*self.posterior(images), draw)

    def encode_source(self, images: Tensor) -> Tensor:
        """The mean, and *not* scaled: the released weights expect a source 5.5 times larger than the target."""
        return self.posterior(images)[0]

    def decode(self, latents: Tensor) -> Tensor:
        """Not clamped, so that a loss on it keeps its gradient."""
        return (self.vae.decode(latents / self.vae.config.scaling_factor).sample + 1) / 2

    def clamp(self, latents: Tensor) -> Tensor:
        return latents
