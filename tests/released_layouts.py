"""Tiny networks with random weights, saved as the papers' were released. Nothing here uses viewaudit."""

import json
import re
import sys
import types
from unittest import mock

import numpy as np
import torch
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel
from safetensors.torch import save_file
from transformers import CLIPTextConfig, CLIPTextModel, CLIPVisionConfig, CLIPVisionModelWithProjection

TOKEN = 16
_OLD_VAE_NAMES = ("to_q", "query"), ("to_k", "key"), ("to_v", "value"), ("to_out.0", "proj_attn")


def tiny_networks(posed=True, widths=(32, 64), layers=1):
    torch.manual_seed(0)
    levels = len(widths)
    unet = UNet2DConditionModel(
        sample_size=32 if posed else 64,
        in_channels=8 if posed else 4,
        block_out_channels=widths,
        down_block_types=("CrossAttnDownBlock2D",) * (levels - 1) + ("DownBlock2D",),
        up_block_types=("UpBlock2D",) + ("CrossAttnUpBlock2D",) * (levels - 1),
        layers_per_block=layers,
        cross_attention_dim=TOKEN,
    )
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * levels, "up_block_types": ("UpDecoderBlock2D",) * levels}
    vae = AutoencoderKL(block_out_channels=widths, layers_per_block=layers, **blocks)
    sizes = {"hidden_size": 128, "intermediate_size": 512, "num_hidden_layers": 2, "num_attention_heads": 2}
    clip = CLIPVisionModelWithProjection(CLIPVisionConfig(**sizes, image_size=28, patch_size=14, projection_dim=TOKEN))
    networks = {"unet": unet, "vae": vae, "image_encoder": clip.eval()}
    for weight in (weight for network in networks.values() for weight in network.parameters() if weight.ndim == 1):
        weight.data += 0.05 * torch.randn_like(weight)  # or swapped norms and biases would go unseen
    return networks | ({"cc_projection": torch.nn.Linear(TOKEN + 4, TOKEN)} if posed else {})


def _renamed(weights, *rules):
    for old, new in rules:
        weights = {re.sub(old, new, key): value for key, value in weights.items()}
    return weights


def save_folder(networks, folder, safetensors=True):
    """As the 2023 conversion wrote it: old names in the VAE, CLIP's list of positions, and a custom module."""
    for name, network in networks.items():
        (folder / name).mkdir(parents=True)
        weights = dict(network.state_dict())
        if name == "cc_projection":
            weights = {f"projection.{key}": value for key, value in weights.items()}
        elif name == "image_encoder":
            network.config.save_pretrained(folder / name)
            weights["vision_model.embeddings.position_ids"] = torch.arange(5)[None]
        else:
            network.save_config(folder / name)
        if name == "vae":
            weights = _renamed(weights, *_OLD_VAE_NAMES)
        stem = "diffusion_pytorch_model" if name != "image_encoder" else "model" if safetensors else "pytorch_model"
        if safetensors:
            save_file(weights, folder / name / f"{stem}.safetensors")
        else:
            torch.save(weights, folder / name / f"{stem}.bin")
    (folder / "pipeline_zero1to3.py").write_text("raise SystemExit('remote code ran')")
    (folder / "model_index.json").write_text(json.dumps({"cc_projection": ["pipeline_zero1to3", "CCProjection"]}))
    return folder


def _ldm_unet(unet):
    period = unet.config.layers_per_block + 1

    def block(kind, offset):
        return lambda m: f"{kind}_blocks.{offset + int(m[1]) * period + int(m[3])}.{int(m[2] == 'attentions')}"

    inside = {"norm1": "in_layers.0", "conv1": "in_layers.2", "time_emb_proj": "emb_layers.1"}
    inside |= {"norm2": "out_layers.0", "conv2": "out_layers.3", "conv_shortcut": "skip_connection"}
    return _renamed(
        unet.state_dict(),
        (r"(resnets\.\d\.)(\w+)", lambda m: m[1] + inside[m[2]]),
        (r"down_blocks\.(\d)\.(resnets|attentions)\.(\d)", block("input", 1)),
        (r"up_blocks\.(\d)\.(resnets|attentions)\.(\d)", block("output", 0)),
        (r"down_blocks.(\d).downsamplers.0.conv", lambda m: f"input_blocks.{(int(m[1]) + 1) * period}.0.op"),
        (r"up_blocks.(\d).upsamplers.0", lambda m: f"output_blocks.{(int(m[1]) + 1) * period - 1}.{1 + (m[1] != '0')}"),
        (r"mid_block.resnets.(\d)", lambda m: f"middle_block.{2 * int(m[1])}"),
        ("mid_block.attentions.0", "middle_block.1"),
        (r"time_embedding.linear_(\d)", lambda m: f"time_embed.{2 * int(m[1]) - 2}"),
        *{"^conv_in": "input_blocks.0.0", "^conv_norm_out": "out.0", "^conv_out": "out.2"}.items(),
    )


def _ldm_vae(vae):
    weights, levels = vae.state_dict(), len(vae.config.block_out_channels)
    weights = {k: v[..., None, None] if "attentions" in k and v.ndim == 2 else v for k, v in weights.items()}
    return _renamed(
        weights,
        (r"up_blocks.(\d)", lambda m: f"up.{levels - 1 - int(m[1])}"),
        (r"mid_block.resnets.(\d)", lambda m: f"mid.block_{int(m[1]) + 1}"),
        *{"down_blocks": "down", "resnets": "block", r"samplers\.0": "sample", "conv_shortcut": "nin_shortcut"}.items(),
        *{"mid_block.attentions.0": "mid.attn_1", "group_norm": "norm", "to_out.0": "proj_out", "to_": ""}.items(),
        ("conv_norm_out", "norm_out"),
    )


def _openai_clip(clip):
    tower = clip.vision_model
    parts = {"conv1": tower.embeddings.patch_embedding, "ln_pre": tower.pre_layrnorm, "ln_post": tower.post_layernorm}
    weights = {"proj": clip.visual_projection.weight.T, "class_embedding": tower.embeddings.class_embedding}
    weights["positional_embedding"] = tower.embeddings.position_embedding.weight
    for number, layer in enumerate(tower.encoder.layers):
        name, attention = f"transformer.resblocks.{number}.", layer.self_attn
        own = {"ln_1": layer.layer_norm1, "ln_2": layer.layer_norm2, "attn.out_proj": attention.out_proj}
        own |= {"mlp.c_fc": layer.mlp.fc1, "mlp.c_proj": layer.mlp.fc2}
        parts |= {name + key: module for key, module in own.items()}
        for kind in ("weight", "bias"):
            thirds = [getattr(module, kind) for module in (attention.q_proj, attention.k_proj, attention.v_proj)]
            weights[f"{name}attn.in_proj_{kind}"] = torch.cat(thirds)
    weights |= {f"{name}.{key}": value for name, module in parts.items() for key, value in module.state_dict().items()}
    return {key: value.detach().clone() for key, value in weights.items()}


def checkpoint_weights(networks):
    """The networks' UNet is the moving average. The live one is something else."""
    unet, weights = _ldm_unet(networks["unet"]), {"betas": torch.zeros(1000)}
    weights |= {f"model.diffusion_model.{key}": value + 1 for key, value in unet.items()}
    weights |= {f"model_ema.diffusion_model{key.replace('.', '')}": value for key, value in unet.items()}
    weights |= {"model_ema.decay": torch.tensor(0.9999), "cond_stage_model.model.logit_scale": torch.ones(())}
    weights |= {f"first_stage_model.{key}": value for key, value in _ldm_vae(networks["vae"]).items()}
    weights |= {f"cond_stage_model.model.visual.{k}": v for k, v in _openai_clip(networks["image_encoder"]).items()}
    if "cc_projection" in networks:
        weights |= {f"cc_projection.{key}": value for key, value in networks["cc_projection"].state_dict().items()}
    return weights


def save_checkpoint(weights, path):
    """Lightning names a class of its own in the file, and is not installed where that is read."""
    name = "pytorch_lightning.callbacks.model_checkpoint"
    module = types.ModuleType(name)
    module.ModelCheckpoint = type("ModelCheckpoint", (), {"__module__": name})
    with mock.patch.dict(sys.modules, {name: module, "pytorch_lightning": module}):
        training = {"callbacks": {module.ModelCheckpoint: {}}, "lr_schedulers": [{"_last_lr": [np.float64(1e-4)]}]}
        torch.save({"state_dict": weights, "global_step": 105000, **training}, path)
    return path


def save_diffusion(folder):
    """Stable Diffusion 2.1's layout, with the names that its files have. Attention at 100² would take too long."""
    torch.manual_seed(0)
    small = {"block_out_channels": (8,) * 4, "layers_per_block": 1, "norm_num_groups": 4}
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
    down = ("DownBlock2D", "DownBlock2D", "CrossAttnDownBlock2D", "DownBlock2D")
    attention = {"cross_attention_dim": 16, "attention_head_dim": 2, "use_linear_projection": True}
    text = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    parts = {
        "vae": AutoencoderKL(**small, **blocks),
        "unet": UNet2DConditionModel(**small, **attention, down_block_types=down),
        "text_encoder": CLIPTextModel(CLIPTextConfig(**text)),
        "scheduler": DDIMScheduler(beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear"),
    }
    for name, part in parts.items():
        part.save_pretrained(folder / name)
    save_file(
        _renamed(parts["vae"].state_dict(), *_OLD_VAE_NAMES), folder / "vae" / "diffusion_pytorch_model.safetensors"
    )
    weights = _renamed(parts["text_encoder"].state_dict(), (r"^(text_model\.)?", "text_model."))
    weights["text_model.embeddings.position_ids"] = torch.arange(77)[None]
    save_file(weights, folder / "text_encoder" / "model.safetensors")
    return parts
