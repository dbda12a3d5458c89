"""The Gaussians of one scene, with their optimisers. They stay in the capture's own frame."""

import math
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from viewaudit.data.captures import Capture, View
from viewaudit.data.images import to_uint8
from viewaudit.errors import UserError
from viewaudit.files import atomic_write
from viewaudit.geometry.cameras import viewmat_centres
from viewaudit.splatting.adam import Adam, update_together
from viewaudit.splatting.camera import Camera
from viewaudit.splatting.cpu.harmonics import DC
from viewaudit.splatting.renderer import compiled_gsplat, rasterization

PLY_FIELDS = (
    *("x", "y", "z", "nx", "ny", "nz"),
    *(f"f_dc_{index}" for index in range(3)),
    *(f"f_rest_{index}" for index in range(45)),
    "opacity",
    *(f"scale_{index}" for index in range(3)),
    *(f"rot_{index}" for index in range(4)),
)


def _degree(coefficients: Tensor) -> int:
    return math.isqrt(coefficients.shape[1]) - 1


class Gaussians:
    """`params` holds means [N, 3], log scales [N, 3], quats [N, 4], logit opacities [N], sh0 [N, 1, 3] and shN.

    `stats` holds running sums [N], which follow their Gaussians through cloning, splitting and pruning.
    """

    def __init__(self, tensors: dict[str, Tensor], scene_scale: float) -> None:
        self.params = {name: torch.nn.Parameter(tensor) for name, tensor in tensors.items()}
        self.optimizers = {name: Adam([p], eps=1e-15) for name, p in self.params.items()}
        self.stats: dict[str, Tensor] = {}
        self.scene_scale = scene_scale

    @classmethod
    def from_capture(cls, capture: Capture, sh_degree: int, seed: int, device: torch.device) -> Self:
        """One faint, round Gaussian for each structure-from-motion point, as wide as the gap to its neighbours."""
        centres = viewmat_centres(np.stack([view.viewmat for view in capture.train]))
        scene_scale = 1.1 * float(np.linalg.norm(centres - centres.mean(axis=0), axis=1).max())
        gaps = KDTree(capture.points).query(capture.points, k=4)[0][:, 1:]
        widths = np.sqrt((gaps**2).mean(axis=1, keepdims=True)).clip(1e-5 * scene_scale)
        count = len(capture.points)
        arrays = {
            "means": capture.points,
            "scales": np.log(widths).repeat(3, axis=1),
            "quats": np.random.default_rng(seed).random((count, 4)),
            "opacities": np.full(count, np.log(0.1 / 0.9)),
            "sh0": (capture.point_colours[:, None] - 0.5) / DC,
            "shN": np.zeros((count, (sh_degree + 1) ** 2 - 1, 3)),
        }
        return cls(
            {name: torch.tensor(a, dtype=torch.float32, device=device) for name, a in arrays.items()}, scene_scale
        )

    def __len__(self) -> int:
        return len(self.params["means"])

    @property
    def device(self) -> torch.device:
        return self.params["means"].device

    def coefficients(self, degree: int | None = None) -> Tensor:
        """[N, K, 3]: all of them, or those that `degree` uses."""
        higher: Tensor = self.params["shN"]
        if degree == 0 or not higher.shape[1]:
            return self.params["sh0"]
        if degree is not None and (degree + 1) ** 2 - 1 < higher.shape[1]:
            higher = higher[:, : (degree + 1) ** 2 - 1]
        return torch.cat([self.params["sh0"], higher], dim=1)

    def seen_from(self, camera: Camera, coefficients: Tensor) -> Tensor:
        """[N, K, 3] -> the coefficients [N, 1, 3] that give the same colours from this camera, by gsplat's kernel."""
        if not (degree := _degree(coefficients)):
            return coefficients
        colours = compiled_gsplat().spherical_harmonics(degree, self.params["means"] - camera.centre, coefficients)
        colours.detach().nan_to_num_(0, 0, 0)  # a broken Gaussian is not drawn, and must not break a shared gain
        return colours[:, None] / DC

    def render(
        self, view: View | Camera, coefficients: Tensor | None = None, background: Tensor | None = None
    ) -> tuple[Tensor, dict[str, Any]]:
        """The image [H, W, 3] over a colour [3] or black, not clamped, and the renderer's `info`."""
        camera = view if isinstance(view, Camera) else Camera.of(view, self.device)
        p, colours = self.params, self.coefficients() if coefficients is None else coefficients
        shapes = p["means"], p["quats"], p["scales"].exp(), p["opacities"].sigmoid()
        options: dict[str, Any] = {"near_plane": 0.01 * self.scene_scale}
        if colours.is_cuda:  # given coefficients, gsplat inverts the view matrix, and waits to hear if that failed
            colours = (DC * self.seen_from(camera, colours).squeeze(1) + 0.5).clamp_min(0)
        else:
            options["sh_degree"] = _degree(colours)
        options["backgrounds"] = None if background is None else background[None]
        images, _, info = rasterization(
            *shapes, colours, camera.viewmats, camera.Ks, camera.width, camera.height, **options
        )
        return images.squeeze(0), info

    @torch.no_grad()
    def picture(self, view: View, coefficients: Tensor | None = None) -> np.ndarray:
        """[H, W, 3] uint8."""
        return to_uint8(self.render(view, coefficients)[0].cpu().numpy())

    def accumulate(self, name: str, values: Tensor) -> None:
        self.stats[name] = self.stats[name] + values if name in self.stats else values.float()

    def step(self, rates: dict[str, float]) -> None:
        for name, optimizer in self.optimizers.items():
            optimizer.param_groups[0]["lr"] = rates[name]
        update_together(self.optimizers.values())

    def state_dict(self) -> dict[str, Any]:
        return {
            "tensors": {name: parameter.detach() for name, parameter in self.params.items()},
            "optimizers": {name: optimizer.state_dict() for name, optimizer in self.optimizers.items()},
            "stats": self.stats,
            "scene_scale": self.scene_scale,
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> Self:
        gaussians = cls(state["tensors"], state["scene_scale"])
        gaussians.stats = state["stats"]
        for name, optimizer in gaussians.optimizers.items():
            optimizer.load_state_dict(state["optimizers"][name])
        return gaussians

    @torch.no_grad()
    def write_ply(self, path: Path, coefficients: Tensor | None = None) -> None:
        """The original 3DGS file, with its zero normals and all three degrees: some viewers read it by position.

        A Gaussian with a value that is not finite is left out.
        """
        p, coefficients = self.params, self.coefficients() if coefficients is None else coefficients
        coefficients = torch.nn.functional.pad(coefficients, (0, 0, 0, 16 - coefficients.shape[1]))
        colours = coefficients[:, 0], coefficients[:, 1:].mT.flatten(1)
        columns = p["means"], torch.zeros_like(p["means"]), *colours, p["opacities"][:, None], p["scales"], p["quats"]
        rows = torch.cat(columns, dim=1).cpu().numpy()
        rows = rows[np.isfinite(rows).all(axis=1)]
        if 2 * len(rows) <= len(self):
            raise UserError(f"Training diverged: only {len(rows):,} of {len(self):,} Gaussians are finite.")
        properties = "".join(f"property float {name}\n" for name in PLY_FIELDS)
        with atomic_write(path) as draft, draft.open("wb") as file:
            header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(rows)}\n{properties}end_header\n"
            file.write(header.encode())
            file.write(rows.astype("<f4", copy=False).data)
