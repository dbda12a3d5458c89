"""Training views as the frozen VAE and CLIP see them, so that neither runs during training.

The file is a `.npy` array [objects, views] of records, so one view is one read. A record is the view's orbit and its
code: the posterior's mean, its deviation and CLIP's embedding, end to end. E is a code's length.
"""

from collections.abc import Sequence
from math import prod
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from viewaudit.data.views import ObjectViews
from viewaudit.errors import UserError
from viewaudit.zero123.codecs import VaeCodec
from viewaudit.zero123.config import ModelConfig
from viewaudit.zero123.model import Source, ViewModel

ENCODING_BATCH = 32


def is_cacheable(config: ModelConfig) -> bool:
    return bool(config.vae and config.clip)


def record_type(config: ModelConfig) -> np.dtype:
    """For fine-tuning this model. A base model is fine-tuned at another image size than its own."""
    assert config.vae
    size = (config if config.posed else config.with_camera_control()).image_size
    side = size // 2 ** (len(config.vae["block_out_channels"]) - 1)
    length = 2 * config.vae.get("latent_channels", 4) * side**2 + config.token_size
    return np.dtype([("orbit", "<f4", 3), ("code", "<f2", length)])


def cached_view_bytes(config: ModelConfig) -> int:
    """On disk, for each view that this model or base is fine-tuned on. Zero if it trains on the images."""
    return record_type(config).itemsize if is_cacheable(config) else 0


@torch.no_grad()
def encode_views(model: ViewModel, views: ObjectViews) -> np.ndarray:
    """Records [objects, views]."""
    assert isinstance(model.codec, VaeCodec)
    codes = []
    for pictures in torch.from_numpy(views.images).flatten(0, 1).split(ENCODING_BATCH):
        images = pictures.to(model.device).permute(0, 3, 1, 2) / 255
        parts = *model.codec.posterior(images), model.encoder(images)
        codes.append(torch.cat([part.flatten(1) for part in parts], dim=1).half())
    records = np.empty(views.counts, record_type(model.config))
    records["orbit"], records["code"] = views.orbits, torch.cat(codes).unflatten(0, views.counts).cpu().numpy()
    return records


def cached_loss(
    model: ViewModel, sources: Tensor, targets: Tensor, moves: Tensor, timesteps: Tensor, noise: Tensor, draws: Tensor
) -> Tensor:
    """`ViewModel.loss`, with codes [B, E] in place of images."""
    assert isinstance(model.codec, VaeCodec)

    def unpacked(codes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mean, deviation, embedding = codes.float().split([prod(model.latent_shape)] * 2 + [model.config.token_size], 1)
        return mean.unflatten(1, model.latent_shape), deviation.unflatten(1, model.latent_shape), embedding

    (latent, _, embedding), (mean, deviation, _) = unpacked(sources), unpacked(targets)
    clean = model.codec.scaled(mean, deviation, noise[:, 1])
    return model.latent_loss(Source(embedding, latent), clean, moves, timesteps, noise[:, 0], draws)


class CachedViews:
    """The first so many `objects` of a file, mapped into memory."""

    def __init__(self, path: Path, objects: int, config: ModelConfig) -> None:
        self.records = np.load(path, mmap_mode="r")[:objects]
        if len(self.records) < objects or self.records.dtype != record_type(config):
            raise UserError(f"{path} does not hold {objects:,} objects at this model's sizes.")

    @property
    def counts(self) -> tuple[int, int]:
        return len(self.records), self.records.shape[1]

    def read(self, objects: Sequence[int], views: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Codes [B, E] float16 and orbits [B, 3]."""
        # As plain bytes, since numpy holds the GIL while it gathers records, and the disk may keep it waiting.
        found = self.records[..., None].view(np.uint8)[objects, views].view(self.records.dtype)[:, 0]
        return found["code"].copy(), found["orbit"].copy()
