"""The denoising network: diffusers' conditional UNet, at either size."""

from typing import Any

import torch
from torch import Tensor

from viewaudit.zero123.config import Arguments, ModelConfig


class OneTokenAttention:
    """Cross-attention to a single token. Its softmax is always 1, so queries and keys need not be computed."""

    def __call__(self, attention: Any, hidden_states: Tensor, encoder_hidden_states: Tensor, **_: Any) -> Tensor:
        return attention.to_out[0](attention.to_v(encoder_hidden_states)).expand_as(hidden_states)


def _small_unet(config: ModelConfig) -> Arguments:
    """Attention on all but the finest level. The token also scales and shifts every residual block."""
    coarse_levels = len(config.widths) - 1
    return {
        "block_out_channels": config.widths,
        "down_block_types": ("DownBlock2D", *["CrossAttnDownBlock2D"] * coarse_levels),
        "up_block_types": (*["CrossAttnUpBlock2D"] * coarse_levels, "UpBlock2D"),
        "layers_per_block": 1,
        "transformer_layers_per_block": config.transformer_depth,
        "attention_head_dim": 4,
        "use_linear_projection": True,
        "norm_num_groups": 8,
        "time_embedding_dim": 2 * config.token_size,
        "class_embed_type": "simple_projection",
        "projection_class_embeddings_input_dim": config.token_size,
        "resnet_time_scale_shift": "scale_shift",
    }


def run_unet(unet: Any, stacked: Tensor, timesteps: Tensor, token: Tensor) -> Tensor:
    """[B, C or 2C, h, w], [B] and [B, D] -> [B, C, h, w]. Inputs take the type of the weights."""
    stacked, token = (part.to(unet.conv_in.weight.dtype) for part in (stacked, token))
    return unet(stacked, timesteps, token[:, None], class_labels=token).sample


def conditional_unet(config: ModelConfig, channels: int) -> Any:
    """For latents of so many `channels`. A posed model takes the source's latent as well."""
    from diffusers import UNet2DConditionModel

    sizes = {"in_channels": channels * (1 + config.posed), "out_channels": channels}
    unet = UNet2DConditionModel(
        **(config.unet or _small_unet(config)) | sizes | {"cross_attention_dim": config.token_size}
    )
    for name, module in unet.named_modules():
        if name.endswith("attn2"):
            module.set_processor(OneTokenAttention())
    with torch.no_grad():  # an untrained small model draws white
        unet.conv_out.weight.zero_()
        unet.conv_out.bias.zero_()
    return unet
