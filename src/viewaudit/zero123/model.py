"""The view-conditioned diffusion model: conditioning, loss, guidance and sampling.

B is the batch. Images are [B, 3, H, W] in [0, 1]. A move is (polar, azimuth, radius), target minus source, in radians.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from viewaudit.devices import mixed_precision
from viewaudit.errors import UserError
from viewaudit.geometry.cameras import CameraBand
from viewaudit.zero123.networks import PixelCodec, conditional_unet, image_encoder
from viewaudit.zero123.schedule import TRAINING_STEPS, add_noise, ddim_step, ddim_timesteps, shifted_cosine_alpha_bars

DROPOUT_BAND = 0.05
SAMPLING_BATCH = 64


@dataclass(frozen=True)
class ModelConfig:
    posed: bool = True  # False: the base model, which sees the source's embedding alone
    image_size: int = 64
    widths: tuple[int, ...] = (96, 128)
    transformer_depth: int = 2
    encoder_widths: tuple[int, ...] = (64, 96, 128, 160)
    token_size: int = 128
    pose_scale: float = 3.0
    snr_divisor: float = 36.0
    sampling_steps: int = 8
    guidance: float = 1.5
    cameras: CameraBand = CameraBand()  # noqa: RUF009  (frozen)

    def require_posed(self) -> None:
        if not self.posed:
            raise UserError("This is a base model, which has no camera input. Use a fine-tuned one, such as 'small'.")


class Condition(NamedTuple):
    token: Tensor  # [B, D]: the source's embedding and the pose, projected
    latent: Tensor  # [B, C, h, w]: the source itself, to stack on the noisy target; C is 0 in the base model


def pose_vectors(moves: Tensor) -> Tensor:
    """[B, 3] -> [B, 4]: (Δpolar, sin Δazimuth, cos Δazimuth, Δradius)."""
    polar, azimuth, radius = moves.unbind(-1)
    return torch.stack([polar, azimuth.sin(), azimuth.cos(), radius], dim=-1)


def kept_conditions(draws: Tensor) -> tuple[Tensor, Tensor]:
    """Uniform draws [B] -> keep the embedding? keep the source latent? Each is dropped alone, and both together."""
    band = (draws / DROPOUT_BAND).floor()
    return band >= 2, (band < 1) | (band >= 3)


class ViewModel(nn.Module):
    alpha_bars: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.codec = PixelCodec()
        self.encoder = image_encoder(config.image_size, config.encoder_widths, config.token_size)
        self.projection = nn.Linear(config.token_size + 4, config.token_size) if config.posed else None
        in_channels = self.codec.channels * (2 if config.posed else 1)
        self.unet = conditional_unet(in_channels, config.widths, config.transformer_depth, config.token_size)
        self.register_buffer("alpha_bars", shifted_cosine_alpha_bars(config.snr_divisor), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.alpha_bars.device

    def condition(self, sources: Tensor, moves: Tensor, keep_embedding: Tensor, keep_latent: Tensor) -> Condition:
        """Both of the paper's branches. The keep flags [B] apply condition dropout; the pose is never dropped."""
        embedding = self.encoder(2 * (sources - 1)) * keep_embedding[:, None]
        latent = self.codec.encode(sources) * keep_latent[:, None, None, None]
        if self.projection is None:
            return Condition(embedding, latent[:, :0])
        pose = self.config.pose_scale * pose_vectors(moves)
        return Condition(self.projection(torch.cat([embedding, pose], dim=1)), latent)

    def denoise(self, noisy: Tensor, timesteps: Tensor, condition: Condition) -> Tensor:
        """The estimate of the clean latent."""
        stacked = torch.cat([noisy, condition.latent], dim=1).contiguous(memory_format=torch.channels_last)
        with mixed_precision(self.device):
            clean = self.unet(stacked, timesteps, condition.token[:, None], class_labels=condition.token).sample
        return clean.float()

    def loss(
        self, sources: Tensor, targets: Tensor, moves: Tensor, timesteps: Tensor, noise: Tensor, draws: Tensor
    ) -> Tensor:
        """The denoising loss. `noise` has the latents' shape, and `draws` [B] decide condition dropout."""
        clean = self.codec.encode(targets)
        alpha_bar = self.alpha_bars[timesteps, None, None, None]
        condition = self.condition(sources, moves, *kept_conditions(draws))
        estimate = self.denoise(add_noise(clean, noise, alpha_bar), timesteps, condition)
        return ((estimate - clean) ** 2 / (1 - alpha_bar).clamp(min=0.1)).mean()

    def guidance_conditions(self, sources: Tensor, moves: Tensor) -> Condition:
        """[2B]: with the source, then without it."""
        keep = torch.arange(2 * len(sources), device=self.device) < len(sources)
        return self.condition(sources.repeat(2, 1, 1, 1), moves.repeat(2, 1), keep, keep)

    def guided_denoise(self, noisy: Tensor, timesteps: Tensor, conditions: Condition, guidance: float) -> Tensor:
        """Classifier-free guidance: push the estimate away from what the model draws without the source."""
        if guidance == 1:
            return self.codec.clamp(self.denoise(noisy, timesteps, Condition(*(c[: len(noisy)] for c in conditions))))
        with_source, without = self.denoise(noisy.repeat(2, 1, 1, 1), timesteps.repeat(2), conditions).chunk(2)
        return self.codec.clamp(without + guidance * (with_source - without))

    @torch.no_grad()
    def denoising(self, sources: Tensor, moves: Tensor, noise: Tensor, steps: int, guidance: float) -> Iterator[Tensor]:
        """Guided DDIM from `noise`. Yields the image that each step expects to end with."""
        conditions = self.guidance_conditions(sources, moves)
        noisy, timesteps = noise, ddim_timesteps(steps)
        for timestep, following in zip(timesteps, [*timesteps[1:], 0], strict=True):
            batch = torch.full((len(noisy),), timestep, device=self.device)
            clean = self.guided_denoise(noisy, batch, conditions, guidance)
            noisy = ddim_step(noisy, clean, self.alpha_bars[timestep], self.alpha_bars[following])
            yield self.codec.decode(clean)

    def generate(
        self, images: Tensor, moves: Tensor, seed: int = 0, steps: int | None = None, guidance: float | None = None
    ) -> Tensor:
        """One sampled view [B, 3, H, W] for each image and move, on the images' device."""
        moves = torch.as_tensor(moves, dtype=torch.float32)
        steps = self.config.sampling_steps if steps is None else steps
        guidance = self.config.guidance if guidance is None else guidance
        self._check_request(images, moves, steps)
        noise = torch.randn(self.codec.encode(images).shape, generator=torch.Generator().manual_seed(seed))
        views = []
        for batch in zip(*(part.split(SAMPLING_BATCH) for part in (images.float(), moves, noise)), strict=True):
            sources, batch_moves, batch_noise = (part.to(self.device) for part in batch)
            *_, view = self.denoising(sources, batch_moves, batch_noise, steps, guidance)
            views.append(view.to(images.device))
        return torch.cat(views)

    def _check_request(self, images: Tensor, moves: Tensor, steps: int) -> None:
        size = self.config.image_size
        if images.shape[1:] != (3, size, size) or moves.shape != (len(images), 3) or not len(images):
            found = f"{list(images.shape)} and {list(moves.shape)}"
            raise UserError(f"This model takes images [B, 3, {size}, {size}] and moves [B, 3], not {found}.")
        if not (images.is_floating_point() and images.min() >= -1e-3 and images.max() <= 1 + 1e-3):
            raise UserError("Images must be floats in [0, 1].")
        if not (moves.isfinite().all() and moves[:, 0].abs().max() <= torch.pi and moves[:, 1].abs().max() <= 13):
            raise UserError(
                "Moves are (polar, azimuth, radius) in radians. These are not finite, or look like degrees."
            )
        if not 1 <= steps <= TRAINING_STEPS:
            raise UserError(f"steps must be between 1 and {TRAINING_STEPS}, not {steps}.")


@torch.no_grad()
def add_camera_control(base: ViewModel) -> ViewModel:
    """The paper's surgery on an image-conditioned model: a wider first convolution, and a projection for the pose."""
    model = ViewModel(replace(base.config, posed=True)).to(base.device)
    assert model.projection is not None
    state = base.state_dict()
    first = state["unet.conv_in.weight"]
    state["unet.conv_in.weight"] = torch.cat([first, torch.zeros_like(first)], dim=1)
    size = base.config.token_size
    pose_columns = model.projection.weight[:, size:]  # left at PyTorch's random default
    state["projection.weight"] = torch.cat([torch.eye(size, device=base.device), pose_columns], dim=1)
    state["projection.bias"] = torch.zeros(size)
    model.load_state_dict(state)
    return model
