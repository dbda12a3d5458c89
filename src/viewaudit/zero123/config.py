"""What a view model is made of. The defaults are the small model, and `PAPER_MODEL` is the paper's."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from viewaudit.errors import UserError
from viewaudit.geometry.cameras import CameraBand

Arguments = dict[str, Any]  # of a diffusers or transformers class


@dataclass(frozen=True)
class ModelConfig:
    posed: bool = True  # False: the base model, which sees the source's embedding alone
    image_size: int = 64
    token_size: int = 128
    cameras: CameraBand = CameraBand()  # noqa: RUF009  (frozen)

    vae: Arguments | None = None  # None: the lossless pixel codec
    clip: Arguments | None = None  # None: a small encoder of `encoder_widths`, trained with the UNet
    unet: Arguments | None = None  # None: the small one, of `widths` and `transformer_depth`
    encoder_widths: tuple[int, ...] = (64, 96, 128, 160)
    widths: tuple[int, ...] = (96, 128)
    transformer_depth: int = 2
    bfloat16: bool = True  # on a CPU that has it. A GPU trains any model in bfloat16, and samples in float16

    pose_scale: float = 3.0
    raw_azimuth: bool = False  # this and the next two are ablations
    embedding_branch: bool = True
    latent_branch: bool = True

    snr_divisor: float | None = 36.0  # of a cosine schedule. None: Stable Diffusion's schedule
    predicts: Literal["clean", "noise"] = "clean"
    ddim_grid: Literal["trailing", "released"] = "trailing"
    sampling_steps: int = 8
    eta: float = 0.0
    guidance: float = 1.5
    zero_token: bool = False  # guide away from a token of zeros, not from the one that condition dropout trained

    def require_posed(self) -> None:
        if not self.posed:
            raise UserError("This is a base model, which has no camera input. Use a fine-tuned one, such as 'small'.")

    def with_camera_control(self) -> Self:
        """The paper fine-tunes Stable Diffusion at half the side that it was made for, and samples in its own way."""
        if self.vae is None:
            return replace(self, posed=True)
        return replace(self, posed=True, image_size=self.image_size // 2, **_POSED_SAMPLING)


_POSED_SAMPLING: Arguments = {"ddim_grid": "released", "eta": 1.0, "guidance": 3.0}


def stable_diffusion_unet(widths: tuple[int, ...] = (320, 640, 1280, 1280), layers: int = 2) -> Arguments:
    attended = len(widths) - 1
    return {
        "block_out_channels": list(widths),
        "down_block_types": [*["CrossAttnDownBlock2D"] * attended, "DownBlock2D"],
        "up_block_types": ["UpBlock2D", *["CrossAttnUpBlock2D"] * attended],
        "layers_per_block": layers,
        "attention_head_dim": 8,  # diffusers' name for the number of heads
    }


def stable_diffusion_vae(widths: tuple[int, ...] = (128, 256, 512, 512), layers: int = 2) -> Arguments:
    return {
        "block_out_channels": list(widths),
        "down_block_types": ["DownEncoderBlock2D"] * len(widths),
        "up_block_types": ["UpDecoderBlock2D"] * len(widths),
        "layers_per_block": layers,
        "latent_channels": 4,
        "scaling_factor": 0.18215,
    }


def clip_vision(width: int = 1024, layers: int = 24, patch: int = 14, side: int = 224, output: int = 768) -> Arguments:
    """The defaults are ViT-L/14."""
    return {
        "hidden_size": width,
        "intermediate_size": 4 * width,
        "num_attention_heads": width // 64,
        "num_hidden_layers": layers,
        "patch_size": patch,
        "image_size": side,
        "projection_dim": output,
        "hidden_act": "quick_gelu",
    }


def latent_model(unet: Arguments, vae: Arguments, clip: Arguments, posed: bool, side: int | None = None) -> ModelConfig:
    """Zero-1-to-3, or if not `posed` Image Variations, on networks of any size. `side` is the latent's."""
    base = ModelConfig(
        posed=False,
        token_size=clip["projection_dim"],
        cameras=CameraBand(elevation=(-90.0, 90.0)),
        vae=vae,
        clip=clip,
        unet=unet,
        bfloat16=False,
        pose_scale=1.0,
        snr_divisor=None,
        predicts="noise",
        sampling_steps=50,
        guidance=7.5,
        zero_token=True,
    )
    image_size = (side or (32 if posed else 64)) * 2 ** (len(vae["block_out_channels"]) - 1)
    return replace(base.with_camera_control() if posed else base, image_size=image_size)


PAPER_MODEL = latent_model(stable_diffusion_unet(), stable_diffusion_vae(), clip_vision(), posed=True)
