"""A DietNeRF-style baseline: our voxel field, where every view must have the embedding of the known one."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from viewaudit.devices import mixed_precision
from viewaudit.files import read_json
from viewaudit.networks import CLIP_BASE, DINOV2, hub_file, hub_weights
from viewaudit.weight_files import load_strictly, load_transformer, standardised
from viewaudit.zero123.diffusers_layout import TRANSFORMERS, clip_arguments, read_part
from viewaudit.zero123.encoders import ClipEncoder
from viewaudit.zero123.field import Rendering
from viewaudit.zero123.fitting import Prior

DINOV2_SIDE = 112
SEMANTIC_WEIGHT = 0.01

Embed = Callable[[Tensor], Tensor]  # images [B, 3, H, W] in [0, 1] -> [B, D], with gradients


def _dinov2(config: Path, weights: Path, device: torch.device) -> Embed:
    from transformers import Dinov2Model

    network = load_transformer(Dinov2Model, config, weights).requires_grad_(False).to(device)

    def embed(images: Tensor) -> Tensor:
        resized = functional.interpolate(images, DINOV2_SIDE, mode="bilinear", antialias=True)
        with mixed_precision(device):
            return network(standardised(resized)).pooler_output.float()

    return embed


def _clip(config: Path, weights: Path, device: torch.device) -> Embed:
    encoder = ClipEncoder(clip_arguments(read_json(config)))
    load_strictly(encoder.clip, read_part(weights), weights)
    return encoder.to(device)


class SemanticEncoder(NamedTuple):
    label: str
    network: str
    load: Callable[[Path, Path, torch.device], Embed]

    def files(self) -> tuple[Path, Path]:
        return hub_file(self.network, "config.json"), hub_weights(self.network, *TRANSFORMERS)


ENCODERS = {
    "dinov2": SemanticEncoder("DINOv2-small", DINOV2, _dinov2),
    "clip": SemanticEncoder("CLIP ViT-B/32", CLIP_BASE, _clip),  # DietNeRF's
}


def semantic_prior(embed: Embed, image: Tensor, weight: float = SEMANTIC_WEIGHT) -> Prior:
    """Minus the cosine similarity to the known `image` [3, H, W]."""
    with torch.no_grad():
        known = embed(image[None])

    def loss(rendering: Rendering, _orbits: np.ndarray, _rng: np.random.Generator, _share: float) -> Tensor:
        return -weight * functional.cosine_similarity(embed(rendering.features), known).mean()

    return loss
