"""Scores that need true masks: how well a mask finds distractors, and how much of them leaks into renders."""

import numpy as np

from viewaudit.data.captures import MARKS, SHADOW, is_distractor

_LEVELS = np.arange(256)
_DISTRACTORS = is_distractor(_LEVELS)


def _by_level(truth: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
    return np.bincount(truth.ravel(), None if values is None else values.ravel(), len(_LEVELS))


class MaskScores:
    """Pooled over the pixels of all views. Shadows count neither for nor against precision, recall and IoU."""

    def __init__(self) -> None:
        self.masked, self.pixels = np.zeros((2, len(_LEVELS)))

    def add(self, masked: np.ndarray, truth: np.ndarray) -> None:
        """Both [H, W]. `masked` is True where a pixel is left out of training."""
        self.masked += _by_level(truth, masked)
        self.pixels += _by_level(truth)

    def values(self) -> dict[str, float]:
        """Also the share that is masked of each kind of pixel. Empty if there is no true distractor."""
        both, true = self.masked[_DISTRACTORS].sum(), self.pixels[_DISTRACTORS].sum()
        if not true:
            return {}
        found = self.masked.sum() - self.masked[SHADOW]
        kinds = {name: self.masked[mark] / self.pixels[mark] for name, mark in MARKS.items() if self.pixels[mark]}
        return {"iou": both / (found + true - both), "precision": both / max(found, 1), "recall": both / true} | kinds


class Leakage:
    """The least-squares slope of (render - clean) on (photo - clean), over the pixels that truly show a distractor.

    It is 0 if the renders show the clean scene there, 1 if they show the distractors, and a half if those are drawn
    half transparent. Floaters are where the training cameras saw them, so test views may not show them at all.
    """

    def __init__(self) -> None:
        self.products, self.squares = np.zeros((2, len(_LEVELS)))

    def add(self, render: np.ndarray, photo: np.ndarray, clean: np.ndarray, truth: np.ndarray) -> None:
        """Three images [H, W, 3] on one scale, and the true mask [H, W]."""
        drawn, there = (np.subtract(image, clean, dtype=np.float32) for image in (render, photo))
        self.products += _by_level(truth, np.einsum("hwc,hwc->hw", drawn, there))
        self.squares += _by_level(truth, np.einsum("hwc,hwc->hw", there, there))

    def values(self) -> dict[str, float]:
        """For all distractors, and for shadows and each kind of distractor apart."""
        groups = {"all": _DISTRACTORS} | {name: mark == _LEVELS for name, mark in MARKS.items() if mark >= SHADOW}
        sums = {name: (self.products[group].sum(), self.squares[group].sum()) for name, group in groups.items()}
        return {name: product / square for name, (product, square) in sums.items() if square}
