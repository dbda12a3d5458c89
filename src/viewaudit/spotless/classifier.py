"""SLS-mlp's classifier: from a pixel's features and position to the probability that it is an inlier."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

FREQUENCIES = 20
HIDDEN = 16


@cache
def positional_code(length: int, device: torch.device) -> Tensor:
    """[length, 40]: sines, then cosines, of 2ᵏπ times the position along one axis."""
    angles = torch.linspace(0, torch.pi, length, dtype=torch.float64)[:, None] * 2 ** torch.arange(FREQUENCIES)
    return torch.cat([angles.sin(), angles.cos()], dim=1).float().to(device)


@cache
def upsampling_matrix(coarse: int, fine: int, device: torch.device) -> Tensor:
    """[fine, coarse]: linear interpolation along one axis."""
    return functional.interpolate(torch.eye(coarse, device=device)[None], fine, mode="linear")[0].T.contiguous()


class _RectifiedSum(torch.autograd.Function):
    """Σₖ weightsₖ · relu(hidden + row terms)ₖ, for [H, 16, W], [H, 16] and [16] -> [H, W].

    Autograd's own backward pass transposes the large tensor, and takes as long as rendering.
    """

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, row_terms: Tensor, weights: Tensor) -> Tensor:
        active = (hidden + row_terms[..., None]).relu_()
        ctx.save_for_backward(active, weights)
        return torch.bmm(weights.expand(len(active), 1, HIDDEN), active).squeeze(1)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        active, weights = ctx.saved_tensors
        d_weights = torch.bmm(upstream[:, None], active.mT).sum(dim=(0, 1))
        d_hidden = active.sign().mul_(upstream[:, None]).mul_(weights[:, None])
        return d_hidden, d_hidden.sum(dim=-1), d_weights


class PixelClassifier(nn.Module):
    """Linear, ReLU, linear, sigmoid, on the upsampled features and the two positional codes.

    The first layer commutes with upsampling, so it is applied at the features' own resolution and only its 16 outputs
    are upsampled. The result is the same, for a small fraction of the time and memory.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Linear(channels + 4 * FREQUENCIES, HIDDEN)
        self.second = nn.Linear(HIDDEN, 1)

    def forward(self, features: Tensor, height: int, width: int) -> Tensor:
        """[h, w, C] -> the probability's logits [H, W]."""
        (rows, columns, channels), device = features.shape, features.device
        on_features, on_rows, on_columns = self.first.weight.split([channels, 2 * FREQUENCIES, 2 * FREQUENCIES], dim=1)
        coarse = functional.linear(features, on_features, self.first.bias).mT  # [h, 16, w]
        wide = coarse @ upsampling_matrix(columns, width, device).T + on_columns @ positional_code(width, device).T
        hidden = (upsampling_matrix(rows, height, device) @ wide.flatten(1)).view(height, HIDDEN, width)
        row_terms = positional_code(height, device) @ on_rows.T
        return _RectifiedSum.apply(hidden, row_terms, self.second.weight[0]) + self.second.bias

    def lipschitz_term(self) -> Tensor:
        """The released code's product of the largest weights, but with its gradient."""
        return self.first.weight.abs().max() * self.second.weight.abs().max()


def hinge_loss(logits: Tensor, sure_inliers: Tensor, possible_inliers: Tensor) -> Tensor:
    """The paper's: push up on the sure inliers, down on the sure outliers, and leave the pixels between alone."""
    probability = logits.sigmoid()
    return ((sure_inliers.float() - probability).relu() + (probability - possible_inliers.float()).relu()).mean()


def cross_entropy_loss(logits: Tensor, sure_inliers: Tensor, possible_inliers: Tensor) -> Tensor:
    """Ours, on the same labels. The hinge's gradient vanishes once the sigmoid saturates, even where it is wrong."""
    labelled = sure_inliers | ~possible_inliers
    return functional.binary_cross_entropy_with_logits(logits, sure_inliers.float(), labelled.float())


LABEL_LOSSES = {"hinge": hinge_loss, "cross-entropy": cross_entropy_loss}
