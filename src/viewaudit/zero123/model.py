"""The view-conditioned diffusion model: conditioning, loss, guidance and sampling.

B is the batch. Images are [B, 3, H, W] in [0, 1]. A move is (polar, azimuth, radius), target minus source, in radians.
"""

import copy
from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from viewaudit.devices import mixed_precision, upload
from viewaudit.errors import UserError
from viewaudit.half_copies import HalfCopy, forget_copies, half_copy, require_no_overflow
from viewaudit.zero123 import schedule
from viewaudit.zero123.codecs import PixelCodec, VaeCodec
from viewaudit.zero123.config import ModelConfig
from viewaudit.zero123.encoders import ClipEncoder, SmallEncoder
from viewaudit.zero123.half_decoder import cast_and_decode, half_codec
from viewaudit.zero123.unet import conditional_unet, run_unet

DROPOUT_BAND = 0.05
SAMPLING_PIXELS = 64**3  # in one batch


class Source(NamedTuple):
    embedding: Tensor  # [B, D]
    latent: Tensor  # [B, C, h, w]; C is 0 in the base model


class Condition(NamedTuple):
    token: Tensor  # [B, D]: the source's embedding and the pose, projected
    latent: Tensor  # [B, C, h, w]: the source itself, to stack on the noisy target


class Denoised(NamedTuple):
    expected: Tensor  # the clean latent that a step expects to end with
    reached: Tensor  # the latent after the step


def pose_vectors(moves: Tensor) -> Tensor:
    """[B, 3] -> [B, 4]: (Δpolar, sin Δazimuth, cos Δazimuth, Δradius)."""
    polar, azimuth, radius = moves.unbind(-1)
    return torch.stack([polar, azimuth.sin(), azimuth.cos(), radius], dim=-1)


def raw_pose_vectors(moves: Tensor) -> Tensor:
    """[B, 3] -> [B, 4]: (Δpolar, Δazimuth within ±π, 0, Δradius)."""
    polar, sine, cosine, radius = pose_vectors(moves).unbind(-1)
    return torch.stack([polar, sine.atan2(cosine), torch.zeros_like(polar), radius], dim=-1)


def kept_conditions(draws: Tensor) -> tuple[Tensor, Tensor]:
    """Uniform draws [B] -> keep the embedding? keep the source latent? Each is dropped alone, and both together."""
    band = (draws / DROPOUT_BAND).floor()
    return band >= 2, (band < 1) | (band >= 3)


class ViewModel(nn.Module):
    alpha_bars: Tensor
    half_unet: HalfCopy | None = None  # only in what `frozen` returns

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.codec = VaeCodec(config.vae) if config.vae else PixelCodec()
        size, token = config.image_size, config.token_size
        self.encoder = ClipEncoder(config.clip) if config.clip else SmallEncoder(size, config.encoder_widths, token)
        self.projection = nn.Linear(token + 4, token) if config.posed else None
        self.unet = conditional_unet(config, self.codec.channels)
        divisor = config.snr_divisor
        levels = schedule.shifted_cosine_alpha_bars(divisor) if divisor else schedule.stable_diffusion_alpha_bars()
        self.register_buffer("alpha_bars", levels, persistent=False)

    @property
    def device(self) -> torch.device:
        return self.alpha_bars.device

    @property
    def latent_shape(self) -> tuple[int, int, int]:
        side = self.config.image_size // self.codec.patch
        return self.codec.channels, side, side

    def frozen(self) -> Self:
        """For many passes with the weights as they are now. On a GPU, a float16 UNet is replayed as a graph."""
        frozen = copy.copy(self)
        frozen.half_unet = half_copy(self.unet)
        return frozen

    def _apply(self, *arguments: Any, **options: Any) -> Self:
        """Every move comes through here. A model that leaves a GPU must not hold memory there."""
        forget_copies(self.unet, self.codec)
        return super()._apply(*arguments, **options)

    def read(self, sources: Tensor) -> Source:
        """Both of the paper's branches."""
        latent = self.codec.encode_source(sources)
        return Source(self.encoder(sources), latent if self.config.posed else latent[:, :0])

    def condition(self, source: Source, moves: Tensor, keep_embedding: Tensor, keep_latent: Tensor) -> Condition:
        """The keep flags [B] apply condition dropout. The pose is never dropped."""
        embedding = source.embedding * (keep_embedding & self.config.embedding_branch)[:, None]
        latent = source.latent * (keep_latent & self.config.latent_branch)[:, None, None, None]
        if self.projection is None:
            return Condition(embedding, latent)
        pose = self.config.pose_scale * (raw_pose_vectors if self.config.raw_azimuth else pose_vectors)(moves)
        return Condition(self.projection(torch.cat([embedding, pose], dim=1)), latent)

    def predict(self, noisy: Tensor, timesteps: Tensor, condition: Condition) -> Tensor:
        """The noise or the clean latent, as `config.predicts` says."""
        stacked = torch.cat([noisy, condition.latent], dim=1).contiguous(memory_format=torch.channels_last)
        if self.half_unet:
            return self.half_unet.replay(run_unet, stacked, timesteps, condition.token)
        mixed = torch.is_grad_enabled() if self.device.type == "cuda" else self.config.bfloat16
        with mixed_precision(self.device) if mixed else nullcontext():
            return run_unet(self.unet, stacked, timesteps, condition.token).float()

    def loss(
        self, sources: Tensor, targets: Tensor, moves: Tensor, timesteps: Tensor, noise: Tensor, draws: Tensor
    ) -> Tensor:
        """`noise` [B, 1 or 2, C, h, w] is the diffusion's, then the VAE's. `draws` [B] decide condition dropout."""
        clean = self.codec.encode(targets, noise[:, -1])
        return self.latent_loss(self.read(sources), clean, moves, timesteps, noise[:, 0], draws)

    def latent_loss(
        self, source: Source, clean: Tensor, moves: Tensor, timesteps: Tensor, noise: Tensor, draws: Tensor
    ) -> Tensor:
        """For the targets' latents `clean` and `noise`, both [B, C, h, w]."""
        alpha_bar = self.alpha_bars[timesteps, None, None, None]
        condition = self.condition(source, moves, *kept_conditions(draws))
        predicted = self.predict(schedule.add_noise(clean, noise, alpha_bar), timesteps, condition)
        if self.config.predicts == "noise":
            return ((predicted - noise) ** 2).mean()
        return ((predicted - clean) ** 2 / (1 - alpha_bar).clamp(min=0.1)).mean()

    def guidance_conditions(self, source: Source, moves: Tensor) -> Condition:
        """[2B]: with the source, then without it."""
        keep = torch.arange(2 * len(moves), device=self.device) < len(moves)
        twice = Source(*(torch.cat([part, part]) for part in source))
        token, latent = self.condition(twice, moves.repeat(2, 1), keep, keep)
        return Condition(token * keep[:, None] if self.config.zero_token else token, latent)

    def guided_denoise(self, noisy: Tensor, timesteps: Tensor, conditions: Condition, guidance: float) -> Tensor:
        """The clean latent, by classifier-free guidance: pushed away from what the model draws without the source."""
        if guidance == 1:
            predicted = self.predict(noisy, timesteps, Condition(*(part[: len(noisy)] for part in conditions)))
        else:
            with_source, without = self.predict(noisy.repeat(2, 1, 1, 1), timesteps.repeat(2), conditions).chunk(2)
            predicted = without + guidance * (with_source - without)
        if self.config.predicts == "noise":
            predicted = schedule.implied_clean(noisy, predicted, self.alpha_bars[timesteps, None, None, None])
        return self.codec.clamp(predicted)

    @torch.no_grad()
    def denoising(
        self, sources: Tensor, moves: Tensor, generator: torch.Generator, steps: int, guidance: float
    ) -> Iterator[Denoised]:
        """Guided DDIM. The `generator` is the CPU's, so that a seed gives the same noise on every device."""

        def noise() -> Tensor:
            return upload(torch.randn(len(sources), *self.latent_shape, generator=generator), self.device)

        conditions, eta = self.guidance_conditions(self.read(sources), moves), self.config.eta
        frozen, noisy, timesteps = self.frozen(), noise(), schedule.ddim_timesteps(steps, self.config.ddim_grid)
        last = self.alpha_bars[0] if self.config.ddim_grid == "released" else self.alpha_bars.new_ones(())
        for timestep, following in zip(timesteps, [*(self.alpha_bars[t] for t in timesteps[1:]), last], strict=True):
            batch = torch.full((len(noisy),), timestep, device=self.device)
            clean = frozen.guided_denoise(noisy, batch, conditions, guidance)
            fresh = noise() if eta else clean.new_zeros(())
            noisy = schedule.ddim_step(noisy, clean, self.alpha_bars[timestep], following, eta, fresh)
            yield Denoised(clean, noisy)

    @torch.no_grad()
    def generate(
        self, images: Tensor, moves: Tensor, seed: int = 0, steps: int | None = None, guidance: float | None = None
    ) -> Tensor:
        """One sampled view [B, 3, H, W] for each image and move, on the images' device."""
        moves = torch.as_tensor(moves, dtype=torch.float32)
        steps = self.config.sampling_steps if steps is None else steps
        guidance = self.config.guidance if guidance is None else guidance
        self._check_request(images, moves, steps)
        generator, views = torch.Generator().manual_seed(seed), []
        size = max(1, SAMPLING_PIXELS // self.config.image_size**2)
        for batch in zip(images.float().split(size), moves.split(size), strict=True):
            sources, batch_moves = (part.to(self.device) for part in batch)
            (last,) = deque(self.denoising(sources, batch_moves, generator, steps, guidance), maxlen=1)
            views.append(require_no_overflow(self._decoded(last.reached)).clamp(0, 1).to(images.device))
        return torch.cat(views)

    def _decoded(self, latents: Tensor) -> Tensor:
        half = half_codec(self.codec)
        return cast_and_decode(half.network, latents) if half else self.codec.decode(latents)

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
        fewest = 2 if self.config.ddim_grid == "released" else 1
        if not fewest <= steps <= schedule.TRAINING_STEPS:
            raise UserError(f"steps must be between {fewest} and {schedule.TRAINING_STEPS}, not {steps}.")


@torch.no_grad()
def add_camera_control(base: ViewModel, **changes: Any) -> ViewModel:
    """The paper's surgery on an image-conditioned model: a wider first convolution, and a projection for the pose."""
    if base.config.posed:
        raise UserError("This model has a camera control already. Start from a base model, such as 'small-base'.")
    model = ViewModel(replace(base.config.with_camera_control(), **changes)).to(base.device)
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
