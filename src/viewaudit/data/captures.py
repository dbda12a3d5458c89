"""A posed capture in memory."""

from dataclasses import dataclass

import numpy as np

# The values of a true mask. A twin is static, but looks like a distractor that is put down near it or far from it.
STATIC, FAR_TWIN, NEAR_TWIN, SHADOW, TRANSPARENT, THIN, DISTRACTOR = 0, 32, 64, 128, 192, 224, 255
MARKS = {
    "static": STATIC,
    "far_twin": FAR_TWIN,
    "near_twin": NEAR_TWIN,
    "shadow": SHADOW,
    "transparent": TRANSPARENT,
    "thin": THIN,
    "solid": DISTRACTOR,
}


def is_distractor(truth: np.ndarray) -> np.ndarray:
    return truth > SHADOW


@dataclass(frozen=True)
class View:
    name: str  # the image's path within its folder, without the suffix
    image: np.ndarray  # [H, W, 3] uint8, undistorted
    viewmat: np.ndarray  # [4, 4]
    K: np.ndarray  # [3, 3]
    truth: np.ndarray | None = None  # [H, W] uint8, where it is known


@dataclass(frozen=True)
class Capture:
    train: list[View]
    test: list[View]
    clean: list[View]  # training views without distractors, if the capture has them
    points: np.ndarray  # [P, 3], from structure from motion
    point_colours: np.ndarray  # [P, 3] in [0, 1]
    split: str  # how the views were divided, in words

    @property
    def occlusion(self) -> float | None:
        """The share of training pixels that show a distractor, if true masks are known."""
        shares = [is_distractor(view.truth).mean() for view in self.train if view.truth is not None]
        return float(np.mean(shares)) if shares else None
