"""What different seeds draw for the same request, and where they part."""

import numpy as np
import torch
from torch import Tensor

from viewaudit.geometry.cameras import moves_between
from viewaudit.zero123.model import ViewModel

SEEDS = 4


def several_samples(model: ViewModel, image: Tensor, orbit: np.ndarray, targets: np.ndarray) -> Tensor:
    """[SEEDS, T, 3, H, W]: the views from `targets` [T, 3], of an image [3, H, W] taken from `orbit` [3]."""
    moves = torch.from_numpy(moves_between(orbit, targets))
    return torch.stack([model.generate(image.expand(len(moves), -1, -1, -1), moves, seed) for seed in range(SEEDS)])


def squared_disagreement(samples: Tensor) -> Tensor:
    """[S, ..., 3, H, W] -> [..., H, W]: the mean squared difference between two different samples."""
    return 2 * samples.var(dim=0).mean(dim=-3)


def most_uncertain(model: ViewModel, image: Tensor, orbit: np.ndarray, candidates: np.ndarray) -> int:
    """Which of the orbits [T, 3] the seeds disagree about most."""
    return int(squared_disagreement(several_samples(model, image, orbit, candidates)).mean(dim=(1, 2)).argmax())
