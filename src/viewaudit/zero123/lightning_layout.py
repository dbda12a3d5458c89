"""Zero-1-to-3 and Image Variations as the authors' `.ckpt` files, which hold weights and no configuration."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from viewaudit.errors import UserError
from viewaudit.weight_files import below, read_weights, require_none
from viewaudit.zero123.config import ModelConfig, clip_vision, latent_model, stable_diffusion_unet, stable_diffusion_vae

LIVE, EMA, VAE, CLIP = "model.diffusion_model.", "model_ema.", "first_stage_model.", "cond_stage_model.model.visual."
PROJECTION = "cc_projection."
# OpenAI's names for CLIP's image tower, and transformers'.
_CLIP_NAMES = {
    "^class_embedding": "embeddings.class_embedding",
    "^conv1": "embeddings.patch_embedding",
    "^positional_embedding": "embeddings.position_embedding.weight",
    "^ln_pre": "pre_layrnorm",
    "^ln_post": "post_layernorm",
    "^transformer.resblocks": "encoder.layers",
    r"\.ln_(\d)": r".layer_norm\1",
    r"\.attn\.": ".self_attn.",
    "c_fc": "fc1",
    "c_proj": "fc2",
}


def _indices(weights: Mapping[str, Tensor], pattern: str) -> list[int]:
    return sorted({int(match[1]) for key in weights if (match := re.match(pattern, key))})


def read_config(path: Path) -> ModelConfig:
    """The sizes come from the tensors' shapes, and all else is as in Stable Diffusion 1."""
    weights = read_weights(path)
    unet, vae, clip = (below(prefix, weights) for prefix in (LIVE, VAE, CLIP))
    try:
        period = _indices(unet, r"input_blocks\.(\d+)\.0\.op\.")[0]  # a level's residual blocks, then a downsampler
        firsts = _indices(unet, r"input_blocks\.(\d+)\.")[1::period]
        widths = tuple(len(unet[f"input_blocks.{index}.0.out_layers.3.bias"]) for index in firsts)
        levels, blocks = (_indices(vae, rf"encoder\.down\.{own}(\d+)\.") for own in ("", r"0\.block\."))
        vae_widths = tuple(len(vae[f"encoder.down.{level}.block.0.conv1.bias"]) for level in levels)
        (width, _, patch, _), layers = clip["conv1.weight"].shape, _indices(clip, r"transformer\.resblocks\.(\d+)\.")
        side = patch * round((len(clip["positional_embedding"]) - 1) ** 0.5)
        return latent_model(
            stable_diffusion_unet(widths, period - 1),
            stable_diffusion_vae(vae_widths, len(blocks)),
            clip_vision(width, len(layers), patch, side, clip["proj"].shape[1]),
            posed=unet["input_blocks.0.0.weight"].shape[1] == 8,
        )
    except (KeyError, IndexError) as error:
        raise UserError(
            f"{path} is not Zero-1-to-3 or Image Variations: it lacks their UNet, VAE or image encoder."
        ) from error


def _averaged_unet(weights: dict[str, Tensor], path: Path) -> dict[str, Tensor]:
    """The released demo samples with the moving average, whose names have lost their dots."""
    live = [key for key in weights if key.startswith(LIVE)]
    if not below(EMA, weights):
        return {key: weights[key] for key in live}
    names = {key: EMA + key.removeprefix("model.").replace(".", "") for key in live}
    require_none([name for name in names.values() if name not in weights], path, "lacks the averaged weight")
    return {key: weights[name] for key, name in names.items()}


def _converted(convert: Any, weights: dict[str, Tensor], arguments: Any, path: Path) -> dict[str, Tensor]:
    """diffusers' converters pass over what they do not know, so see that each tensor came through."""
    try:
        converted = {key: value for key, value in convert(weights, arguments).items() if value is not None}
    except KeyError as error:
        raise UserError(f"{path} lacks the weight {error}.") from error
    used = {value.data_ptr() for value in converted.values()}
    require_none([key for key in weights if weights[key].data_ptr() not in used], path, "has the unexpected weight")
    return converted


def _clip_tower(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    tower = {"visual_projection.weight": weights.pop("proj").T}
    for key, value in weights.items():
        for old, new in _CLIP_NAMES.items():
            key = re.sub(old, new, key)
        if "in_proj_" in key:
            for name, third in zip("qkv", value.chunk(3), strict=True):
                tower["vision_model." + key.replace("in_proj_", f"{name}_proj.")] = third
        else:
            tower[f"vision_model.{key}"] = value
    return tower


def read_state(path: Path, config: ModelConfig) -> dict[str, Tensor]:
    """Under `ViewModel`'s names. Left out: the schedule's buffers and CLIP's text tower, which nothing reads."""
    from diffusers.loaders.single_file_utils import convert_ldm_unet_checkpoint, convert_ldm_vae_checkpoint

    weights = read_weights(path)
    vae = {key: value for key, value in weights.items() if key.startswith(VAE)}
    parts = {
        "unet.": _converted(convert_ldm_unet_checkpoint, _averaged_unet(weights, path), config.unet, path),
        "codec.vae.": _converted(convert_ldm_vae_checkpoint, vae, config.vae, path),
        "encoder.clip.": _clip_tower(below(CLIP, weights)),
        "projection.": below(PROJECTION, weights),
    }
    return {prefix + key: value for prefix, part in parts.items() for key, value in part.items()}
