"""The renderer in plain PyTorch, for reading and for checking the kernels: every Gaussian against every pixel.

One camera. N is the number of Gaussians. Memory grows as N × H × W, so keep both small.
"""

import torch
from torch import Tensor

from viewaudit.splatting.limits import FRUSTUM_MARGIN, MAX_ALPHA, MIN_ALPHA, MIN_TRANSMITTANCE


def rotation_matrices(quats: Tensor) -> Tensor:
    """[N, 4] as (w, x, y, z) -> [N, 3, 3]."""
    w, x, y, z = torch.nn.functional.normalize(quats, dim=-1).unbind(-1)
    cross = torch.stack([0 * w, -z, y, z, 0 * w, -x, -y, x, 0 * w], dim=-1).reshape(-1, 3, 3)
    return torch.eye(3).to(quats) + 2 * w[:, None, None] * cross + 2 * cross @ cross


def project(
    means: Tensor, quats: Tensor, scales: Tensor, viewmat: Tensor, K: Tensor, width: int, height: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Centres on screen [N, 2], covariances on screen [N, 2, 2] and depths [N]."""
    points = means @ viewmat[:3, :3].T + viewmat[:3, 3]
    focal, principal, size = K.diagonal()[:2], K[:2, 2], K.new_tensor([width, height])
    slopes, depths = points[:, :2] / points[:, 2:], points[:, 2]
    margin = FRUSTUM_MARGIN * size
    clamped = slopes.clamp((-principal - margin) / focal, (size - principal + margin) / focal)
    jacobians = torch.cat([torch.eye(2).to(K).expand(len(means), 2, 2), -clamped[..., None]], dim=2)
    jacobians = jacobians * focal[:, None] / depths[:, None, None]  # [N, 2, 3]
    axes = jacobians @ viewmat[:3, :3] @ (rotation_matrices(quats) * scales[:, None])
    return slopes * focal + principal, axes @ axes.mT + 0.3 * torch.eye(2).to(K), depths


def composite(
    means2d: Tensor, covariances: Tensor, opacities: Tensor, colours: Tensor, width: int, height: int
) -> tuple[Tensor, Tensor]:
    """Gaussians in order, nearest first -> the image [H, W, D] and its alpha [H, W, 1]."""
    pixels = torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), dim=-1) + 0.5
    offsets = means2d - pixels[:, :, None].to(means2d)  # [H, W, N, 2]
    distances = torch.einsum("hwni,nij,hwnj->hwn", offsets, torch.linalg.inv(covariances), offsets)
    alphas = (opacities * torch.exp(-distances / 2)).clamp(max=MAX_ALPHA)
    alphas = alphas * (alphas >= MIN_ALPHA)
    after = torch.cumprod(1 - alphas, dim=-1)  # the light that passes each Gaussian and all before it
    weights = alphas * after / (1 - alphas) * (after > MIN_TRANSMITTANCE)
    return weights @ colours, weights.sum(dim=-1, keepdim=True)


def render(
    means: Tensor,
    quats: Tensor,
    scales: Tensor,
    opacities: Tensor,
    colours: Tensor,
    viewmat: Tensor,
    K: Tensor,
    width: int,
    height: int,
) -> tuple[Tensor, Tensor]:
    """Plain colours [N, D] on black -> the image [H, W, D] and its alpha [H, W, 1]."""
    means2d, covariances, depths = project(means, quats, scales, viewmat, K, width, height)
    order = depths.argsort(stable=True)
    order = order[depths[order] >= 0.01]
    return composite(means2d[order], covariances[order], opacities[order], colours[order], width, height)
