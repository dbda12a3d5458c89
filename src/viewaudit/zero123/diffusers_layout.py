"""Zero-1-to-3 and Image Variations as diffusers folders. Their index may name custom code, so it is never read."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import Tensor

from viewaudit.errors import UserError, require_file
from viewaudit.files import read_json
from viewaudit.networks import hub_file, hub_weights
from viewaudit.weight_files import read_weights
from viewaudit.zero123.config import Arguments, ModelConfig, latent_model

_DIFFUSERS = "diffusion_pytorch_model.safetensors", "diffusion_pytorch_model.bin"
TRANSFORMERS = "model.safetensors", "pytorch_model.bin"
WEIGHT_FILES = {"unet": _DIFFUSERS, "vae": _DIFFUSERS, "image_encoder": TRANSFORMERS, "cc_projection": _DIFFUSERS}
_PREFIXES = {"unet": "unet.", "vae": "codec.vae.", "image_encoder": "encoder.clip.", "cc_projection": ""}
_OLD_ATTENTION = {".query.": ".to_q.", ".key.": ".to_k.", ".value.": ".to_v.", ".proj_attn.": ".to_out.0."}
_NOT_CLIPS_IMAGE_TOWER = "text_model.", "text_projection.", "logit_scale", "vision_model.embeddings.position_ids"


def _parts(posed: bool) -> list[str]:
    return [part for part in WEIGHT_FILES if posed or part != "cc_projection"]


def download(name: str) -> Path:
    """Fetches only the files that are read, and returns their folder."""
    for part in _parts(posed=False):
        folder = hub_file(name, f"{part}/config.json").parents[1]
    for part in _parts(read_config(folder).posed):
        hub_weights(name, *(f"{part}/{file}" for file in WEIGHT_FILES[part]))
    return folder


def _arguments(folder: Path, part: str, accepted: Callable[[str], bool]) -> Arguments:
    stored = read_json(require_file(folder / part / "config.json", "model configuration"))
    return {key: value for key, value in stored.items() if accepted(key)}


def clip_arguments(stored: Arguments) -> Arguments:
    """From the configuration of an image tower, or of a whole CLIP."""
    from transformers import CLIPVisionConfig

    tower = CLIPVisionConfig(**stored.get("vision_config", stored)).to_dict() | stored
    sizes = "hidden_size intermediate_size num_attention_heads num_hidden_layers patch_size image_size projection_dim"
    return {key: tower[key] for key in (*sizes.split(), "hidden_act", "layer_norm_eps")}


def read_part(path: Path) -> dict[str, Tensor]:
    """One network's weights, under today's names."""
    weights = {key: value for key, value in read_weights(path).items() if not key.startswith(_NOT_CLIPS_IMAGE_TOWER)}
    for old, new in _OLD_ATTENTION.items():
        weights = {key.replace(old, new): value for key, value in weights.items()}
    return weights


def read_config(folder: Path) -> ModelConfig:
    from diffusers import AutoencoderKL, UNet2DConditionModel

    def arguments_of(kind: Any, part: str) -> Arguments:
        return _arguments(folder, part, inspect.signature(kind.__init__).parameters.__contains__)

    unet, vae = arguments_of(UNet2DConditionModel, "unet"), arguments_of(AutoencoderKL, "vae")
    clip = clip_arguments(_arguments(folder, "image_encoder", bool))
    try:
        posed = unet["in_channels"] == 2 * unet["out_channels"]
        # A conversion may keep Stable Diffusion's sample_size, though Zero-1-to-3 was trained on 32.
        return latent_model(unet, vae, clip, posed, min(unet.get("sample_size") or 64, 32 if posed else 64))
    except KeyError as error:
        raise UserError(f"A config.json in {folder} lacks the key {error}.") from error


def read_state(folder: Path, config: ModelConfig) -> dict[str, Tensor]:
    """Under `ViewModel`'s names."""
    state: dict[str, Tensor] = {}
    for part in _parts(config.posed):
        files = [path for file in WEIGHT_FILES[part] if (path := folder / part / file).is_file()]
        if not files:
            raise UserError(f"{folder / part} holds neither {' nor '.join(WEIGHT_FILES[part])}.")
        state |= {_PREFIXES[part] + key: value for key, value in read_part(files[0]).items()}
    return state
