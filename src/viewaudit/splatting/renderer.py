"""`rasterization`: gsplat on CUDA, and our kernels on the CPU."""

import shutil
from typing import Any

import torch
from torch import Tensor

from viewaudit.errors import UserError, choose
from viewaudit.splatting.cpu.autograd import Composite, Project, Shade
from viewaudit.splatting.cpu.compositing import MAX_CHANNELS
from viewaudit.splatting.cpu.harmonics import MAX_DEGREE

# For each mode: are there colours, is there depth, and is the depth divided by alpha?
RENDER_MODES = {
    "RGB": (True, False, False),
    "D": (False, True, False),
    "ED": (False, True, True),
    "RGB+D": (True, True, False),
    "RGB+ED": (True, True, True),
}
_TUNING_OPTIONS = {"channel_chunk", "segmented"}  # these change gsplat's speed, not its result
_DEFAULT_OPTIONS = (None, False, "pinhole")


def rasterization(
    means: Tensor,  # [N, 3]
    quats: Tensor,  # [N, 4]: w, x, y, z, of any length
    scales: Tensor,  # [N, 3]
    opacities: Tensor,  # [N]
    colors: Tensor,  # [(C,) N, D], or with sh_degree [(C,) N, K, 3]
    viewmats: Tensor,  # [C, 4, 4]
    Ks: Tensor,  # [C, 3, 3]
    width: int,
    height: int,
    near_plane: float = 0.01,
    far_plane: float = 1e10,
    radius_clip: float = 0.0,
    eps2d: float = 0.3,
    sh_degree: int | None = None,
    packed: bool = False,
    tile_size: int = 16,
    backgrounds: Tensor | None = None,  # [C, D]
    render_mode: str = "RGB",
    sparse_grad: bool = False,
    absgrad: bool = False,
    rasterize_mode: str = "classic",
    **gsplat_options: Any,
) -> tuple[Tensor, Tensor, dict[str, Any]]:
    """gsplat's function, unpacked. Returns images [C, H, W, D], alphas [C, H, W, 1], and `info` for its strategies.

    The CPU has pinhole cameras and SH degrees up to 3, and its `info` has `bins` in place of gsplat's tile lists.
    """
    if means.is_cuda:
        gaussians, clipping = (means, quats, scales, opacities, colors), (near_plane, far_plane, radius_clip, eps2d)
        modes = sh_degree, packed, tile_size, backgrounds, render_mode, sparse_grad, absgrad, rasterize_mode
        return compiled_gsplat().rasterization(
            *gaussians, viewmats, Ks, width, height, *clipping, *modes, **gsplat_options
        )

    for name, value in {"packed": packed, "sparse_grad": sparse_grad, **gsplat_options}.items():
        if name not in _TUNING_OPTIONS and (isinstance(value, Tensor) or value not in _DEFAULT_OPTIONS):
            raise UserError(f"The CPU renderer does not support the option {name!r}.")
    with_colour, with_depth, expected_depth = choose("render_mode", render_mode, RENDER_MODES)
    antialiased = choose("rasterize_mode", rasterize_mode, {"classic": False, "antialiased": True})
    _check_inputs(means, quats, scales, opacities, colors, viewmats, Ks, sh_degree)
    cameras, width, height = len(viewmats), int(width), int(height)

    constants = opacities.detach(), Ks, width, height, near_plane, far_plane, radius_clip, eps2d, antialiased
    radii, means2d, depths, conics, compensations = Project.apply(means, quats, scales, viewmats, *constants)
    opacities = opacities * compensations if antialiased else opacities.expand(cameras, -1)

    channels = []
    if with_colour and sh_degree is not None:
        centres = torch.linalg.inv(viewmats)[:, :3, 3]
        per_camera = zip(centres, colors if colors.ndim == 4 else [colors] * cameras, radii, strict=True)
        channels.append(torch.stack([Shade.apply(means - centre, *own, sh_degree) for centre, *own in per_camera]))
    elif with_colour:
        channels.append(colors.expand(cameras, -1, -1))
    if with_depth:
        channels.append(depths[..., None])
    values = _joined(channels)
    if absgrad and values.shape[-1] > MAX_CHANNELS:
        raise UserError(f"On the CPU, absgrad takes at most {MAX_CHANNELS} channels.")

    chunks = values.split(MAX_CHANNELS, dim=-1) if values.shape[-1] > MAX_CHANNELS else [values]
    layers = [
        Composite.apply(means2d, conics, opacities, c, depths.detach(), radii, width, height, absgrad) for c in chunks
    ]
    images, (_, alphas, bins) = _joined([image for image, *_ in layers]), layers[0]
    if backgrounds is not None and with_colour:
        images = images + (1 - alphas) * torch.nn.functional.pad(backgrounds, (0, int(with_depth)))[:, None, None]
    if expected_depth:
        images = torch.cat([images[..., :-1], images[..., -1:] / alphas.clamp(min=1e-10)], dim=-1)

    info = {"radii": radii, "means2d": means2d, "depths": depths, "conics": conics, "opacities": opacities}
    info |= {"batch_ids": None, "camera_ids": None, "gaussian_ids": None, "bins": bins}
    return images, alphas, info | {"width": width, "height": height, "n_batches": 1, "n_cameras": cameras}


def _joined(channels: list[Tensor]) -> Tensor:
    return channels[0] if len(channels) == 1 else torch.cat(channels, dim=-1)


def compiled_gsplat() -> Any:
    import gsplat
    from gsplat.cuda._backend import _C

    if _C is None:
        found = "cannot use it" if shutil.which("nvcc") else "found none"
        raise UserError(
            f"gsplat compiles its kernels with the CUDA toolkit's nvcc, and {found}. "
            "Install the toolkit, or set CUDA_VISIBLE_DEVICES= (empty) to run on the CPU."
        )
    return gsplat


def _check_inputs(
    means: Tensor,
    quats: Tensor,
    scales: Tensor,
    opacities: Tensor,
    colors: Tensor,
    viewmats: Tensor,
    Ks: Tensor,
    sh_degree: int | None,
) -> None:
    """The kernels do not check bounds, so every shape is checked here."""
    count, cameras = len(means), len(viewmats)
    colour_shape = (colors.shape[-1],)
    if sh_degree is not None:
        if not 0 <= sh_degree <= MAX_DEGREE:
            raise UserError(f"The CPU renderer takes sh_degree 0 to {MAX_DEGREE}, not {sh_degree}.")
        colour_shape = (max((sh_degree + 1) ** 2, colors.shape[-2] if colors.ndim > 2 else 0), 3)  # type: ignore[assignment]
    expected = {
        "means": (means, (count, 3)),
        "quats": (quats, (count, 4)),
        "scales": (scales, (count, 3)),
        "opacities": (opacities, (count,)),
        "colors": (colors, (cameras,) * (colors.ndim == len(colour_shape) + 2) + (count, *colour_shape)),
        "viewmats": (viewmats, (cameras, 4, 4)),
        "Ks": (Ks, (cameras, 3, 3)),
    }
    for name, (tensor, shape) in expected.items():
        if tensor.shape != shape or tensor.dtype != torch.float32:
            raise UserError(f"{name} must be float32 {list(shape)}, not {tensor.dtype} {list(tensor.shape)}.")
