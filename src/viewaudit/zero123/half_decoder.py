"""The VAE's decoder on a GPU: in float16, and with its gradient in one CUDA graph."""

from typing import Any

import torch
from torch import Tensor, nn

from viewaudit.half_copies import HalfCopy, half_copy

_OVER_PIXELS: dict[str, Any] = {"dim": (2, 3), "keepdim": True, "dtype": torch.float32}


class _GroupNorm(torch.autograd.Function):
    """Statistics are float32. Whole feature maps [B, C, H, W] keep their type and their layout."""

    @staticmethod
    def forward(context: Any, maps: Tensor, norm: nn.GroupNorm) -> Tensor:
        sums = torch.stack([maps.sum(**_OVER_PIXELS), torch.linalg.vector_norm(maps, **_OVER_PIXELS).square()])
        mean, mean_square = _group_means(sums, maps, norm)
        scale = ((mean_square - mean.square()).clamp(min=0) + norm.eps).rsqrt()
        standard = torch.addcmul((-mean * scale).to(maps.dtype), maps, scale.to(maps.dtype))
        context.norm = norm
        context.save_for_backward(standard, scale)
        return torch.addcmul(norm.bias[:, None, None], standard, norm.weight[:, None, None])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        (standard, scale), norm = context.saved_tensors, context.norm
        gain = scale * norm.weight[:, None, None]
        sums = torch.stack([part.sum(**_OVER_PIXELS) for part in (gradient, gradient * standard)])
        by_mean, by_variance = _group_means(-gain * sums, gradient, norm).to(gradient.dtype)
        return torch.addcmul(by_mean, gradient, gain.to(gradient.dtype)).addcmul_(standard, by_variance), None


def _group_means(sums: Tensor, maps: Tensor, norm: nn.GroupNorm) -> Tensor:
    """Sums over the maps' pixels [2, B, C, 1, 1] -> for each channel, the mean over its group."""
    grouped = sums.unflatten(2, (norm.num_groups, -1))
    return grouped.mean(dim=3, keepdim=True).expand_as(grouped).flatten(2, 3) / maps[0, 0].numel()


class WideGroupNorm(nn.Module):
    """For large maps, with frozen weights.

    CUDA's own gives a group one block of threads, which at a batch of one leaves most of a GPU idle. It also copies
    the maps out of the convolutions' layout.
    """

    def __init__(self, norm: nn.GroupNorm) -> None:
        super().__init__()
        self.norm = norm

    def forward(self, maps: Tensor) -> Tensor:
        return _GroupNorm.apply(maps, self.norm)


def _widen_norms(codec: Any) -> None:
    decoder = codec.vae.decoder
    decoder.conv_norm_out = WideGroupNorm(decoder.conv_norm_out)
    for block in (block for level in decoder.up_blocks[1:] for block in level.resnets):
        block.norm1, block.norm2 = WideGroupNorm(block.norm1), WideGroupNorm(block.norm2)


def half_codec(codec: nn.Module) -> HalfCopy | None:
    """None for the pixel codec, and where float16 is no faster."""
    return half_copy(codec, _widen_norms)


def cast_and_decode(codec: Any, latents: Tensor) -> Tensor:
    """From and to float32, whatever the type of the weights."""
    return codec.decode(latents.to(codec.vae.post_quant_conv.weight.dtype)).float()


@torch.enable_grad()
def _errors_and_slopes(codec: Any, latents: Tensor, images: Tensor) -> Tensor:
    """[B, 1 + C × h × w]: each view's mean squared error, and then its gradient."""
    latents = latents.detach().requires_grad_()
    sums = (cast_and_decode(codec, latents) - images).square().sum(dim=(1, 2, 3))
    (slopes,) = torch.autograd.grad(sums.sum(), latents)  # that of a mean would underflow to nothing in float16
    return torch.cat([sums.detach()[:, None], slopes.flatten(1)], dim=1) / images[0].numel()


def replayed_errors(codec: HalfCopy, latents: Tensor, images: Tensor) -> Tensor:
    """[B]: mean squared errors of latents, once decoded. The term added is zero, and has the gradient found."""
    found = codec.replay(_errors_and_slopes, latents, images)
    return found[:, 0] + (found[:, 1:] * (latents - latents.detach()).flatten(1)).sum(dim=1)
