"""The pretrained networks that turn a uint8 photo [H, W, 3] into features [C, h, w]."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from viewaudit.devices import default_device, mixed_precision
from viewaudit.networks import DINOV2, STABLE_DIFFUSION
from viewaudit.weight_files import load_transformer, standardised

PATCH = 14
SD_SIDE, SD_TIMESTEP, SD_DRAWS, SD_BLOCK = 800, 261, 4, 1

Files = dict[str, Path]  # by their names within the model


@torch.no_grad()
def dinov2_features(images: Iterable[np.ndarray], files: Files, side: int) -> Iterator[np.ndarray]:
    """Patch tokens, as float16, of each image resized so that its longer side is about `side`."""
    from transformers import Dinov2Model

    device = default_device()
    network = load_transformer(Dinov2Model, files["config.json"], files["model.safetensors"]).to(device)
    for image in images:
        rows, columns = (max(1, round(length * side / max(image.shape) / PATCH)) for length in image.shape[:2])
        pixels = torch.from_numpy(image).to(device).permute(2, 0, 1)[None] / 255
        pixels = functional.interpolate(pixels, (rows * PATCH, columns * PATCH), mode="bicubic", antialias=True)
        with mixed_precision(device):
            tokens = network(standardised(pixels)).last_hidden_state[0, 1:]
        yield tokens.T.reshape(-1, rows, columns).half().contiguous().cpu().numpy()


class _Reached(Exception):
    """Carries a block's output out of the UNet, so that the later blocks never run."""


def _leave_with_output(_block: Any, _inputs: Any, output: Tensor) -> None:
    raise _Reached(output)


def _diffusion_part(kind: Any, files: Files, part: str) -> Any:
    from safetensors.torch import load_file

    network = kind.from_config(kind.load_config(files[f"{part}/config.json"]))
    weights = load_file(files[f"{part}/diffusion_pytorch_model.safetensors"])
    network._fix_state_dict_keys_on_load(weights)  # the released VAE has the old names for its attention
    network.load_state_dict(weights)
    return network.eval()


def _empty_prompt(files: Files) -> Tensor:
    """[1, 77, D]: start, end, and then Stable Diffusion 2's padding, which is token 0."""
    from transformers import CLIPTextModel

    encoder = load_transformer(
        CLIPTextModel, files["text_encoder/config.json"], files["text_encoder/model.safetensors"]
    )
    tokens = torch.zeros(1, encoder.config.max_position_embeddings, dtype=torch.long)
    tokens[0, :2] = encoder.config.vocab_size - torch.tensor([2, 1])
    return encoder(tokens).last_hidden_state


@torch.no_grad()
def diffusion_features(images: Iterable[np.ndarray], files: Files, side: int) -> Iterator[np.ndarray]:
    """The paper's, in float32: the UNet's second upsampling block on the noised photo, averaged over four draws."""
    from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel

    device = default_device()
    prompt = _empty_prompt(files).to(device)
    vae = _diffusion_part(AutoencoderKL, files, "vae").to(device)
    unet = _diffusion_part(UNet2DConditionModel, files, "unet").to(device)
    unet.up_blocks[SD_BLOCK].register_forward_hook(_leave_with_output)
    schedule = DDIMScheduler.from_config(DDIMScheduler.load_config(files["scheduler/scheduler_config.json"]))
    timestep, generator = torch.tensor([SD_TIMESTEP], device=device), torch.Generator().manual_seed(0)
    for image in images:
        pixels = torch.from_numpy(np.array(Image.fromarray(image).resize((side, side)))).to(device)
        posterior = vae.encode(pixels.permute(2, 0, 1)[None] / 127.5 - 1).latent_dist
        draws = []
        for _ in range(SD_DRAWS):
            latents = posterior.sample(generator) * vae.config.scaling_factor
            noise = torch.randn(latents.shape, generator=generator).to(device)
            try:
                unet(schedule.add_noise(latents, noise, timestep), timestep, prompt)
            except _Reached as reached:
                draws.append(reached.args[0])
        yield torch.cat(draws).mean(dim=0).cpu().numpy()


class Extractor(NamedTuple):
    label: str
    network: str
    files: tuple[str, ...]
    extract: Callable[[Iterable[np.ndarray], Files, int], Iterator[np.ndarray]]
    standardise: bool
    side: int | None  # at which it must see the photos, if the user has no choice


_SD_FILES = (
    "scheduler/scheduler_config.json",
    "text_encoder/config.json",
    "text_encoder/model.safetensors",
    *(f"{part}/{file}" for part in ("vae", "unet") for file in ("config.json", "diffusion_pytorch_model.safetensors")),
)
EXTRACTORS = {
    "dinov2": Extractor("DINOv2-small", DINOV2, ("config.json", "model.safetensors"), dinov2_features, True, None),
    "sd21": Extractor("Stable Diffusion 2.1", STABLE_DIFFUSION, _SD_FILES, diffusion_features, False, SD_SIDE),
}
