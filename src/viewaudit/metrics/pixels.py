"""PSNR and SSIM, with every choice in the open. Images are [H, W, 3]."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage

from viewaudit.errors import UserError


def mean_squared_error(prediction: np.ndarray, reference: np.ndarray) -> float:
    return float(np.square(prediction - reference, dtype=np.float64).mean())


def psnr_from_error(error: float) -> float:
    """For images in [0, 1]. Identical images give infinity."""
    return math.inf if error == 0 else -10 * math.log10(error)


@dataclass(frozen=True)
class SsimRule:
    """The defaults are Wang et al.'s."""

    window: Literal["gaussian", "uniform"] = "gaussian"  # 11 wide with σ = 1.5, or 7 wide
    border: Literal["valid", "zero", "reflect"] = "valid"
    sample_covariance: bool = False
    data_range: float | None = 1.0  # None: the larger of the two images' max - min

    @property
    def taps(self) -> np.ndarray:
        taps = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2)) if self.window == "gaussian" else np.ones(7)
        return taps / taps.sum()


def ssim(prediction: np.ndarray, reference: np.ndarray, rule: SsimRule = SsimRule()) -> float:
    taps, margin = rule.taps, len(rule.taps) // 2
    if min(reference.shape[:2]) < len(taps):
        raise UserError(f"SSIM needs images of at least {len(taps)}×{len(taps)} pixels.")
    data_range = rule.data_range or float(max(np.ptp(prediction), np.ptp(reference))) or 1.0
    c1, c2 = (0.01 * data_range) ** 2, (0.03 * data_range) ** 2
    correction = len(taps) ** 2 / (len(taps) ** 2 - 1) if rule.sample_covariance else 1

    def local_mean(plane: np.ndarray) -> np.ndarray:
        for axis in (0, 1):
            plane = ndimage.correlate1d(plane, taps, axis, mode="constant" if rule.border == "zero" else "mirror")
        return plane[margin:-margin, margin:-margin] if rule.border == "valid" else plane

    def one_channel(x: np.ndarray, y: np.ndarray) -> float:
        mean_x, mean_y = local_mean(x), local_mean(y)
        product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
        covariance = correction * (local_mean(x * y) - product)
        variances = correction * (local_mean(x * x + y * y) - squares)
        return ((2 * product + c1) * (2 * covariance + c2) / ((squares + c1) * (variances + c2))).mean()

    planes = (np.ascontiguousarray(np.moveaxis(image, -1, 0), np.float64) for image in (prediction, reference))
    return float(np.mean([one_channel(x, y) for x, y in zip(*planes, strict=True)]))
