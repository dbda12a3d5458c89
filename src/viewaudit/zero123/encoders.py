"""Networks that turn images [B, 3, H, W] in [0, 1] into one embedding each [B, D]."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from viewaudit.weight_files import standardised
from viewaudit.zero123.config import Arguments

CLIP_STATISTICS = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)


class SmallEncoder(nn.Sequential):
    """A stand-in for CLIP, trained with the UNet."""

    def __init__(self, image_size: int, widths: Sequence[int], embedding_size: int) -> None:
        layers: list[nn.Module] = [nn.Conv2d(3, widths[0], 4, stride=4)]
        for inputs, outputs in pairwise(widths):
            layers += [nn.SiLU(), nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), nn.GroupNorm(8, outputs)]
        side = image_size // 4 // 2 ** (len(widths) - 1)
        head = nn.Linear(widths[-1] * side**2, embedding_size)
        super().__init__(*layers, nn.SiLU(), nn.Flatten(), head, nn.LayerNorm(embedding_size))

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(2 * (images - 1))


class ClipEncoder(nn.Module):
    """CLIP's image tower, frozen. Its embedding is projected, and not normalised."""

    def __init__(self, arguments: Arguments) -> None:
        from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection

        super().__init__()
        self.clip = CLIPVisionModelWithProjection(CLIPVisionConfig(**arguments)).requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        # As in training: corners aligned, no anti-aliasing and no clamp. CLIPImageProcessor differs in all three.
        resized = functional.interpolate(images, self.clip.config.image_size, mode="bicubic", align_corners=True)
        return self.clip(standardised(resized, CLIP_STATISTICS)).image_embeds
