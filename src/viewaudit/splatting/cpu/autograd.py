"""The kernels as differentiable torch functions. C is the number of cameras, N of Gaussians, and D of channels."""

import weakref
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from viewaudit.splatting.cpu import compositing, harmonics, projection
from viewaudit.splatting.cpu.binning import COLOUR, Bins, bin_gaussians


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


def _empty(*shape: int) -> Tensor:
    # NumPy asks for huge pages, so its large arrays are several times cheaper to touch than torch's.
    return torch.from_numpy(np.empty(shape, np.float32))


def _zeros(*shape: int, dtype: type = np.float32) -> Tensor:
    return torch.from_numpy(np.zeros(shape, dtype))


class Project(torch.autograd.Function):
    """-> radii [C, N, 2], means2d [C, N, 2], depths [C, N], conics [C, N, 3] and compensations [C, N]."""

    @staticmethod
    def forward(
        ctx: Any, means: Tensor, quats: Tensor, scales: Tensor, viewmats: Tensor, *constants: Any
    ) -> tuple[Tensor, ...]:
        opacities, Ks, width, height, near, far, radius_clip, blur, antialiased = constants
        shape = len(viewmats), len(means)
        radii = _zeros(*shape, 2, dtype=np.int32)
        outputs = radii, _zeros(*shape, 2), _zeros(*shape), _zeros(*shape, 3), _zeros(*shape)
        options = width, height, float(near), float(far), float(radius_clip), float(blur), antialiased
        for viewmat, K, *own in zip(*_arrays(viewmats, Ks, *outputs), strict=True):
            projection.project(*_arrays(means, quats, scales, opacities), viewmat, K, *options, *own)
        ctx.save_for_backward(means, quats, scales, viewmats, Ks, radii, outputs[-1])
        ctx.options, ctx.constant_count = (width, height, float(blur)), len(constants)
        ctx.mark_non_differentiable(radii)
        return outputs

    @staticmethod
    def backward(ctx: Any, _: Tensor, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        means, quats, scales, *per_camera = ctx.saved_tensors
        gradients = [_zeros(*tensor.shape) for tensor in (means, quats, scales)]
        chunks = -(-len(means) // projection.CHUNK) * ctx.needs_input_grad[3]
        d_viewmats = _zeros(len(per_camera[0]), chunks, 4, 4)
        for viewmat, K, *own, d_viewmat in zip(*_arrays(*per_camera, *upstream, d_viewmats), strict=True):
            projection.project_gradients(
                *_arrays(means, quats, scales), viewmat, K, *ctx.options, *own, *_arrays(*gradients), d_viewmat
            )
        return *gradients, d_viewmats.sum(dim=1), *[None] * ctx.constant_count


class Shade(torch.autograd.Function):
    """One camera: offsets from it [N, 3] and coefficients [N, K, 3] -> colours [N, 3]."""

    @staticmethod
    def forward(ctx: Any, offsets: Tensor, coefficients: Tensor, radii: Tensor, degree: int) -> Tensor:
        colours, ctx.terms = _empty(*offsets.shape), (0,) * (degree + 1) ** 2
        harmonics.shade(*_arrays(offsets, coefficients.flatten(0, 1), radii), ctx.terms, colours.numpy())
        ctx.save_for_backward(offsets, coefficients, colours)
        return colours

    @staticmethod
    def backward(ctx: Any, d_colours: Tensor) -> tuple[Tensor | None, ...]:
        offsets, coefficients, colours = ctx.saved_tensors
        d_offsets, d_coefficients = _empty(*offsets.shape), _empty(*coefficients.shape)
        inputs = _arrays(offsets, coefficients.flatten(0, 1), colours)
        harmonics.shade_gradients(*inputs, ctx.terms, *_arrays(d_colours, d_offsets, d_coefficients.flatten(0, 1)))
        return d_offsets, d_coefficients, None, None


class Composite(torch.autograd.Function):
    """-> images [C, H, W, D], alphas [C, H, W, 1], and each camera's `Bins`.

    On request, each backward pass also sets gsplat's `means2d.absgrad` [C, N, 2].
    """

    @staticmethod
    def forward(
        ctx: Any, means2d: Tensor, conics: Tensor, opacities: Tensor, colours: Tensor, *constants: Any
    ) -> tuple[Tensor, Tensor, list[Bins]]:
        depths, radii, width, height, absgrad = constants
        cameras, ctx.count, channels = colours.shape
        images, alphas = _empty(cameras, height, width, channels), _empty(cameras, height, width, 1)
        ctx.lengths, ctx.bins, ctx.means2d = ((0,) * channels, (0, 0) * absgrad), [], weakref.ref(means2d)
        inputs = _arrays(means2d, conics, opacities, colours, depths, radii, images, alphas)
        for *gaussians, image, alpha in zip(*inputs, strict=True):
            ctx.bins.append(bin_gaussians(*gaussians, width, height))  # type: ignore[call-arg]
            compositing.composite(*ctx.bins[-1][1:], image, alpha, ctx.lengths[0], numba.get_num_threads())
        ctx.save_for_backward(images, alphas)
        return images, alphas, ctx.bins

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        channels, absolutes = ctx.lengths
        columns, extra = (0,) * COLOUR + channels + absolutes, COLOUR + len(channels)
        sums = _zeros(len(ctx.bins), ctx.count, len(columns))
        for bins, *pixels, own in zip(ctx.bins, *_arrays(*ctx.saved_tensors, *upstream[:2], sums), strict=True):
            rows = np.empty((len(bins.pairs), len(columns)), np.float32)
            lists = bins.starts, bins.pairs, bins.changed
            compositing.composite_gradients(bins.splats, *lists, *pixels, *ctx.lengths, numba.get_num_threads(), rows)
            compositing.sum_pairs(rows, bins.order, bins.pairs, bins.changed, columns, own)
        if absolutes and (means2d := ctx.means2d()) is not None:
            means2d.absgrad = sums[..., extra:]
        return sums[..., :2], sums[..., 2:5], sums[..., 5], sums[..., COLOUR:extra], *[None] * 5
