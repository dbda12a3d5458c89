"""The terms that keep a field plausible. B is views, and all are means, whereas the paper's score term is a sum."""

import torch
from torch import Tensor

from viewaudit.zero123.field import BACKGROUND_DEPTH, Rendering

BORDER = 7  # pixels, for `centre_depth`


def total_variation(values: Tensor) -> Tensor:
    """The mean absolute difference between neighbours, along all axes but the first: a grid's, or depth maps'."""
    return torch.stack([values.diff(dim=axis).abs().mean() for axis in range(1, values.ndim)]).mean()


def near_view_change(rendering: Rendering, nearby: Rendering) -> Tensor:
    """What a small step of the camera changes, pixel for pixel, with no warping."""
    return (nearby.features - rendering.features).abs().mean() + (nearby.depths - rendering.depths).abs().mean()


def silhouette_errors(alphas: Tensor, images: Tensor) -> Tensor:
    """[B]: the squared error of opacities [B, H, W], against the part of each image [B, 3, H, W] that is not white.

    This term is ours. Against white, colour alone cannot tell white fog from nothing, or a faint dark shell from a
    solid grey one, and the mesh is cut from the density.
    """
    silhouettes = ((1 - images.amin(dim=1) - 0.04) / 0.16).clamp(0, 1)
    return (alphas - silhouettes).square().mean(dim=(1, 2))


def original_emptiness(weights: Tensor) -> Tensor:
    """SJC's, which clears fog. Zero-1-to-3 removes it."""
    return torch.log1p(10 * weights).mean()


def released_emptiness(weights: Tensor) -> Tensor:
    """What Zero-1-to-3's script leaves in its place, at weight 0. Its sign is the opposite, so it rewards opacity."""
    return (-0.5 * weights * torch.log1p(10 * weights)).mean()


def centre_depth(rendering: Rendering) -> Tensor:
    """SJC's pull of matter to the middle of the frame, which Zero-1-to-3 removes. Here the background has no depth."""
    depths = rendering.depths - (1 - rendering.alphas) * BACKGROUND_DEPTH
    centre = depths[:, BORDER:-BORDER, BORDER:-BORDER]
    border = (depths.sum() - centre.sum()) / (depths.numel() - centre.numel())
    return -torch.log((centre.mean() - border).clamp(min=1e-12))
