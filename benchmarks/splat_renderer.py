"""The CPU renderer's whole forward and backward pass, against gsplat's PyTorch projection and SH alone."""

import math

import torch
from gsplat.cuda._torch_impl import _fully_fused_projection, _quat_scale_to_covar_preci, _spherical_harmonics
from timing import heading, median_milliseconds

from viewaudit.geometry.cameras import pinhole
from viewaudit.splatting import rasterization

TARGETS = {20_000: 0.9, 300_000: 0.6}


def compare(count: int, width: int, height: int) -> None:
    torch.manual_seed(0)
    means = (torch.rand(count, 3) - 0.5) * torch.tensor([2.6, 2, 1]) + torch.tensor([0, 0, 2.5])
    scales = (math.log(0.6 / count ** (1 / 3)) + 0.5 * torch.randn(count, 3)).exp()
    inputs = [means, torch.randn(count, 4), scales, torch.randn(count).sigmoid(), 0.2 * torch.randn(count, 16, 3)]
    _, quats, _, _, coefficients = (tensor.requires_grad_() for tensor in inputs)
    camera = torch.eye(4)[None], torch.tensor(pinhole(width, height, 0.9)).float()[None], width, height
    weights = torch.randn(1, height, width, 3)

    def ours() -> None:
        torch.autograd.grad((rasterization(*inputs, *camera, sh_degree=3)[0] * weights).sum(), inputs)

    def gsplat_without_compositing() -> None:
        covariances, _ = _quat_scale_to_covar_preci(quats, scales, compute_preci=False)
        _, means2d, _, conics, _ = _fully_fused_projection(means, covariances, *camera)
        loss = means2d.sum() + conics.sum() + _spherical_harmonics(3, means, coefficients).sum()
        torch.autograd.grad(loss, [means, quats, scales, coefficients])

    own, baseline = median_milliseconds(ours, gsplat_without_compositing)
    ratio = f"ratio {own / baseline:.2f}" + (f" (target {TARGETS[count]})" if count in TARGETS else "")
    print(f"{count:>9,} at {width}×{height}: {own:6.1f} ms against {baseline:6.1f} ms, {ratio}")


if __name__ == "__main__":
    heading(__doc__)
    for scene in [(2_000, 128, 96), (20_000, 256, 192), (300_000, 504, 378), (1_000_000, 1008, 756)]:
        compare(*scene)
