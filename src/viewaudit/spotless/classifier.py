"""SLS-mlp's classifiers: from a pixel's features and position to the probability that it is an inlier."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from viewaudit.spotless.lipschitz import LIPSCHITZ_TERMS
from viewaudit.spotless.upsampling import rectified_sum, upsampling_matrix

FREQUENCIES = 20
HIDDEN = 16


@cache
def positional_code(length: int, device: torch.device) -> Tensor:
    """[length, 40]: sines, then cosines, of 2ᵏπ times the position along one axis."""
    angles = torch.linspace(0, torch.pi, length, dtype=torch.float64)[:, None] * 2 ** torch.arange(FREQUENCIES)
    return torch.cat([angles.sin(), angles.cos()], dim=1).float().to(device)


class PixelClassifier(nn.Module):
    """Linear, ReLU, linear, sigmoid, on the upsampled features and the two positional codes.

    The first layer commutes with upsampling, so it is applied at the features' own resolution and only its 16 outputs
    are upsampled. The result is the same, for a small fraction of the time and memory.
    """

    def __init__(self, channels: int, lipschitz: str = "entries") -> None:
        super().__init__()
        self.first = nn.Linear(channels + 4 * FREQUENCIES, HIDDEN)
        self.second = nn.Linear(HIDDEN, 1)
        self.lipschitz_term = LIPSCHITZ_TERMS[lipschitz]([self.first, self.second])

    def forward(self, features: Tensor, height: int, width: int) -> Tensor:
        """[h, w, C] -> the probability's logits [H, W]."""
        (_, columns, channels), device = features.shape, features.device
        on_features, on_rows, on_columns = self.first.weight.split([channels, 2 * FREQUENCIES, 2 * FREQUENCIES], dim=1)
        coarse = functional.linear(features, on_features, self.first.bias).mT.contiguous()  # [h, 16, w]
        wide = coarse @ upsampling_matrix(columns, width, device).T + on_columns @ positional_code(width, device).T
        row_terms = positional_code(height, device) @ on_rows.T
        return rectified_sum(wide, row_terms, self.second.weight[0]) + self.second.bias


class PatchClassifier(nn.Module):
    """The CNN of Fig. 9, which also sees neighbouring cells. Only its size and two non-linearities are published."""

    def __init__(self, channels: int, lipschitz: str = "entries") -> None:
        super().__init__()
        self.first = nn.Linear(channels + 4 * FREQUENCIES, HIDDEN)
        self.second = nn.Conv2d(HIDDEN, HIDDEN, 5, padding=2)
        self.third = nn.Conv2d(HIDDEN, 1, 3, padding=1)
        self.lipschitz_term = LIPSCHITZ_TERMS[lipschitz]([self.first, self.second, self.third])

    def forward(self, features: Tensor, height: int, width: int) -> Tensor:
        """[h, w, C] -> the probability's logits [H, W]."""
        (rows, columns, _), device = features.shape, features.device
        codes = torch.broadcast_tensors(positional_code(rows, device)[:, None], positional_code(columns, device))
        hidden = self.first(torch.cat([features, *codes], dim=-1)).relu().permute(2, 0, 1)
        logits = self.third(self.second(hidden).relu())[0]
        return upsampling_matrix(rows, height, device) @ logits @ upsampling_matrix(columns, width, device).T


CLASSIFIERS: dict[str, Any] = {"mlp": PixelClassifier, "cnn": PatchClassifier}


def hinge_gradient(probability: Tensor, sure_inliers: Tensor, possible_inliers: Tensor) -> Tensor:
    """Of the paper's loss, by the logits: up on the sure inliers, down on the sure outliers, and nothing between."""
    return (1 - possible_inliers - sure_inliers) * probability * (1 - probability) / probability.numel()


def cross_entropy_gradient(probability: Tensor, sure_inliers: Tensor, possible_inliers: Tensor) -> Tensor:
    """Ours, on the same labels. The hinge's gradient vanishes once the sigmoid saturates, even where it is wrong."""
    return ((1 - possible_inliers + sure_inliers) * probability - sure_inliers) / probability.numel()


LABEL_LOSSES = {"hinge": hinge_gradient, "cross-entropy": cross_entropy_gradient}
