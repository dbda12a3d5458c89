"""PSNR and SSIM, with every choice in the open. Images are [H, W, 3], as uint8 or in [0, 1]."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from viewaudit.data.images import to_float
from viewaudit.errors import UnavailableError
from viewaudit.metrics.pixel_kernels import squared_errors, ssim_sums

Span = tuple[float, float]  # the values that black and white have when a metric sees them
Window = Literal["gaussian", "uniform"]  # 11 wide with σ = 1.5, or 7 wide
Border = Literal["valid", "zero", "reflect"]

_BELL = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
TAPS = {"gaussian": tuple((_BELL / _BELL.sum()).tolist()), "uniform": (1 / 7,) * 7}


def _rows(prediction: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Both as the kernels take them, and the value of white. Two types of array mean only two compilations."""
    if prediction.shape != reference.shape or reference.shape[2:] != (3,):
        raise ValueError(f"Expected two images [H, W, 3], not {prediction.shape} and {reference.shape}.")
    levels = prediction.dtype == reference.dtype == np.uint8
    x, y = (
        np.ascontiguousarray(image if levels else to_float(image)).reshape(len(image), -1)
        for image in (prediction, reference)
    )
    x.flags.writeable = y.flags.writeable = False
    return x, y, 255 if levels else 1


def channel_errors(prediction: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """[3]: each channel's mean squared error, with white at 1."""
    x, y, white = _rows(prediction, reference)
    return squared_errors(x, y) / (white**2 * x.size / 3)


def mean_squared_error(prediction: np.ndarray, reference: np.ndarray) -> float:
    return float(channel_errors(prediction, reference).mean())


def psnr_from_error(error: Any) -> Any:
    """Of a number or an array, for images in [0, 1]. Identical images give infinity."""
    with np.errstate(divide="ignore"):
        return -10 * np.log10(error)


class SsimRule(NamedTuple):
    """The defaults are Wang et al.'s."""

    window: Window = "gaussian"
    border: Border = "valid"
    sample_covariance: bool = False
    data_range: float | None = 1.0  # None: the larger of the two images' max - min
    values: Span = (0, 1)


WANG = SsimRule()


def _constants(rule: SsimRule, white: float, spread: float) -> tuple[float, float, float]:
    """In the images' own units. Scaling the covariances up is the same as scaling C2 down."""
    unit, area = white / (rule.values[1] - rule.values[0]), len(TAPS[rule.window]) ** 2
    data_range = rule.data_range * unit if rule.data_range else spread or white
    c2 = (0.03 * data_range) ** 2 * ((area - 1) / area if rule.sample_covariance else 1)
    return (0.01 * data_range) ** 2, c2, rule.values[0] * unit


@lru_cache(64)
def _boxes(height: int, width: int, margin: int, borders: tuple[str, ...]) -> np.ndarray:
    """The whole windows, and then for each border the four strips in which windows overhang the image."""
    bottom, right = height - margin, width - margin
    strips = (
        (0, margin, 0, width),
        (bottom, height, 0, width),
        (margin, bottom, 0, margin),
        (margin, bottom, right, width),
    )
    frames = [(*strip, border == "reflect") for border in borders for strip in strips]
    return np.array([(margin, bottom, margin, right, False), *frames])


def ssims(prediction: np.ndarray, reference: np.ndarray, rules: Sequence[SsimRule]) -> list[float]:
    """One value for each rule. Rules with the same window filter the images once."""
    x, y, white = _rows(prediction, reference)
    height, width, _ = reference.shape
    spread = float(max(np.ptp(x), np.ptp(y))) if any(rule.data_range is None for rule in rules) else 0
    found = {}
    for window in {rule.window for rule in rules}:
        if min(height, width) < (size := len(TAPS[window])):
            raise UnavailableError(f"SSIM with a {window} window needs images of at least {size}×{size} pixels.")
        wanted = {rule: _constants(rule, white, spread) for rule in rules if rule.window == window}
        constants = list(set(wanted.values()))
        borders = tuple({rule.border for rule in wanted} - {"valid"})
        sums = ssim_sums(x, y, TAPS[window], np.array(constants), _boxes(height, width, size // 2, borders)).T.tolist()
        for rule, own in wanted.items():
            inside, *strips = sums[constants.index(own)]
            if rule.border == "valid":
                found[rule] = inside / (3 * (height - size + 1) * (width - size + 1))
            else:
                found[rule] = (inside + sum(strips[4 * borders.index(rule.border) :][:4])) / x.size
    return [found[rule] for rule in rules]


def ssim(prediction: np.ndarray, reference: np.ndarray, rule: SsimRule = WANG) -> float:
    return ssims(prediction, reference, [rule])[0]
