"""Named image protocols: the choices that each codebase makes before and inside PSNR, SSIM and LPIPS."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from viewaudit.data.images import over
from viewaudit.metrics.pixels import SsimRule

BACKGROUNDS = {"white": (1.0, 1.0, 1.0), "black": (0.0, 0.0, 0.0), "nerfstudio": (0.149, 0.165, 0.216)}

Quantisation = Literal["none", "round", "truncate"]


@dataclass(frozen=True)
class ImageProtocol:
    name: str
    prediction_bits: Quantisation = "none"
    reference_bits: Quantisation = "none"
    background: str | None = None  # None: a setting of the run, so the colour that the predictions were drawn on
    alpha: Literal["blend", "replace"] = "blend"  # replace: only pixels with no alpha at all become background
    pooled_psnr: bool = False  # the PSNR of the mean error, not the mean of the PSNRs
    ssim: SsimRule = SsimRule()  # noqa: RUF009  (frozen)
    lpips: Literal["vgg", "alex"] | None = "vgg"
    lpips_scaled: bool = True  # False: [0, 1] is fed where the network expects [-1, 1]


_REFLECTED, _INFERRED = SsimRule(border="reflect"), SsimRule(border="reflect", data_range=None)
_SCIKIT = SsimRule(window="uniform", sample_covariance=True)
_GSPLAT = ImageProtocol("gsplat", ssim=_REFLECTED, lpips="alex")

DEFAULT_PROTOCOL = ImageProtocol("viewaudit")
PROTOCOLS = {
    protocol.name: protocol
    for protocol in [
        DEFAULT_PROTOCOL,
        ImageProtocol("3dgs", "round", "round", ssim=SsimRule(border="zero"), lpips_scaled=False),
        _GSPLAT,
        replace(_GSPLAT, name="spotless"),
        ImageProtocol("nerfstudio", lpips="alex"),
        ImageProtocol("multinerf", "round", lpips=None),
        ImageProtocol("nerfbaselines", "truncate", "truncate", lpips="alex"),
        ImageProtocol("scikit-image", ssim=_SCIKIT, lpips=None),
        ImageProtocol("torchmetrics", pooled_psnr=True, ssim=_INFERRED, lpips="alex"),
        ImageProtocol("syncdreamer", "round", background="white", ssim=_INFERRED),
        ImageProtocol("eschernet", "round", "round", "white", "replace", ssim=_SCIKIT, lpips="alex"),
    ]
}


def prepare(image: np.ndarray, bits: Quantisation, background: str, alpha: str) -> np.ndarray:
    """[H, W, 3 or 4], as uint8 or floats -> [H, W, 3] float32 in [0, 1], as a protocol scores it."""
    image = image.astype(np.float32) / 255 if image.dtype == np.uint8 else image.astype(np.float32).clip(0, 1)
    if image.shape[-1] == 4:
        if alpha == "replace":
            image[..., 3] = image[..., 3] > 0
        image = over(image, BACKGROUNDS[background])
    if bits == "none":
        return image
    # The small allowance keeps a value that is already a whole level from dropping to the one below.
    return np.floor(255 * image + (0.5 if bits == "round" else 1e-4)) / 255


def drawn_background(prediction: np.ndarray, reference: np.ndarray) -> str | None:
    """The named colour nearest to one image where the other is transparent, or None if neither is anywhere."""
    for cutout, drawn in ((reference, prediction), (prediction, reference)):
        if cutout.shape[-1] == 4 and (clear := cutout[..., 3] == 0).any():
            colour = np.median(prepare(drawn, "none", "white", "blend")[clear], axis=0)
            return min(BACKGROUNDS, key=lambda name: np.abs(colour - BACKGROUNDS[name]).sum())
    return None
