"""The small model's codec, image encoder and UNet."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class PixelCodec(nn.Module):
    """A lossless stand-in for the VAE: each 4×4 patch becomes 48 channels, and white becomes zero."""

    patch = 4
    channels = 3 * patch**2

    def encode(self, images: Tensor) -> Tensor:
        """[B, 3, H, W] in [0, 1] -> [B, 48, H/4, W/4] in [-2, 0]."""
        return functional.pixel_unshuffle(2 * (images - 1), self.patch)

    def decode(self, latents: Tensor) -> Tensor:
        return functional.pixel_shuffle(latents, self.patch) / 2 + 1

    def clamp(self, latents: Tensor) -> Tensor:
        """The nearest latent that is an image."""
        return latents.clamp(-2, 0)


def image_encoder(image_size: int, widths: Sequence[int], embedding_size: int) -> nn.Sequential:
    """A stand-in for CLIP, trained with the UNet: [B, 3, H, W] -> [B, embedding_size]."""
    layers: list[nn.Module] = [nn.Conv2d(3, widths[0], 4, stride=4)]
    for inputs, outputs in pairwise(widths):
        layers += [nn.SiLU(), nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), nn.GroupNorm(8, outputs)]
    side = image_size // 4 // 2 ** (len(widths) - 1)
    head = nn.Linear(widths[-1] * side**2, embedding_size)
    return nn.Sequential(*layers, nn.SiLU(), nn.Flatten(), head, nn.LayerNorm(embedding_size))


class OneTokenAttention:
    """Cross-attention to a single token. Its softmax is always 1, so queries and keys need not be computed."""

    def __call__(self, attention: Any, hidden_states: Tensor, encoder_hidden_states: Tensor, **_: Any) -> Tensor:
        return attention.to_out[0](attention.to_v(encoder_hidden_states)).expand_as(hidden_states)


def conditional_unet(in_channels: int, widths: Sequence[int], depth: int, token_size: int) -> nn.Module:
    """Attention on all but the finest level. The token also scales and shifts every residual block."""
    from diffusers import UNet2DConditionModel

    coarse_levels = len(widths) - 1
    unet = UNet2DConditionModel(
        in_channels=in_channels,
        out_channels=PixelCodec.channels,
        block_out_channels=tuple(widths),
        down_block_types=("DownBlock2D", *["CrossAttnDownBlock2D"] * coarse_levels),
        up_block_types=(*["CrossAttnUpBlock2D"] * coarse_levels, "UpBlock2D"),
        layers_per_block=1,
        transformer_layers_per_block=depth,
        attention_head_dim=4,  # diffusers' name for the number of heads
        use_linear_projection=True,
        norm_num_groups=8,
        cross_attention_dim=token_size,
        time_embedding_dim=2 * token_size,
        class_embed_type="simple_projection",
        projection_class_embeddings_input_dim=token_size,
        resnet_time_scale_shift="scale_shift",
    )
    for name, module in unet.named_modules():
        if name.endswith("attn2"):
            module.set_processor(OneTokenAttention())
    with torch.no_grad():  # an untrained network draws white
        unet.conv_out.weight.zero_()
        unet.conv_out.bias.zero_()
    return unet
