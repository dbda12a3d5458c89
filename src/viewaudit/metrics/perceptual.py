"""LPIPS 0.1 on real weights: the ImageNet trunks, and the heads that ship in the lpips package."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional

from viewaudit.devices import default_device
from viewaudit.errors import UserError
from viewaudit.networks import VGG, alexnet_file, hub_file

# For each tap: the max pool before it as (size, stride), and torchvision's indices of its convolutions.
_TRUNKS: dict[str, list[tuple[tuple[int, int] | None, tuple[int, ...]]]] = {
    "vgg": [(None, (0, 2)), ((2, 2), (5, 7)), ((2, 2), (10, 12, 14)), ((2, 2), (17, 19, 21)), ((2, 2), (24, 26, 28))],
    "alex": [(None, (0,)), ((3, 2), (3,)), ((3, 2), (6,)), (None, (8,)), (None, (10,))],
}
_MIN_SIDE = {"vgg": 16, "alex": 31}
_SHIFT, _SCALE = (-0.030, -0.088, -0.188), (0.458, 0.448, 0.450)


def trunk_file(backbone: str) -> Path:
    return hub_file(VGG) if backbone == "vgg" else alexnet_file()


class Lpips:
    def __init__(self, backbone: str, trunk: Path) -> None:
        self.backbone, self.device = backbone, default_device()
        if backbone == "vgg":
            with safe_open(trunk, "pt") as file:
                weights = {key: file.get_tensor(key) for key in file.keys() if key.startswith("features")}  # noqa: SIM118
        else:
            weights = torch.load(trunk, map_location="cpu", weights_only=True)
        self.weights = {key: value.to(self.device) for key, value in weights.items() if key.startswith("features")}
        package = find_spec("lpips")  # importing it would take seconds
        assert package is not None and package.origin is not None
        heads_file = Path(package.origin).parent / "weights" / "v0.1" / f"{backbone}.pth"
        heads = torch.load(heads_file, map_location=self.device, weights_only=True)
        self.heads = [heads[f"lin{tap}.model.1.weight"].flatten() for tap in range(5)]

    def taps(self, images: np.ndarray) -> list[Tensor]:
        """[B, H, W, 3] in [-1, 1] -> the five feature maps [B, h, w, C]."""
        if min(images.shape[1:3]) < _MIN_SIDE[self.backbone]:
            raise UserError(f"LPIPS with {self.backbone} needs sides of at least {_MIN_SIDE[self.backbone]} pixels.")
        x = torch.as_tensor((images - _SHIFT) / _SCALE, dtype=torch.float32, device=self.device).permute(0, 3, 1, 2)
        taps = []
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            for pool, convolutions in _TRUNKS[self.backbone]:
                x = functional.max_pool2d(x, *pool) if pool else x
                for index in convolutions:
                    weight, bias = (self.weights[f"features.{index}.{part}"] for part in ("weight", "bias"))
                    stride, padding = (4, 2) if weight.shape[-1] == 11 else (1, weight.shape[-1] // 2)
                    x = functional.conv2d(x, weight, bias, stride, padding).relu_()
                taps.append(x.permute(0, 2, 3, 1))
        return taps

    def __call__(self, predictions: np.ndarray, references: np.ndarray) -> list[float]:
        """Pairs [B, H, W, 3], which should be in [-1, 1]."""
        total = torch.zeros(len(predictions), device=self.device)
        for tap, head in zip(self.taps(np.concatenate([predictions, references])), self.heads, strict=True):
            first, second = tap.div_(tap.norm(dim=-1, keepdim=True) + 1e-10).chunk(2)
            total += (first.sub_(second).square_() @ head).mean(dim=(1, 2))
        return total.tolist()


@cache
def _load(backbone: str, trunk: Path) -> Lpips:
    return Lpips(backbone, trunk)


def load_lpips(backbone: str) -> Lpips:
    return _load(backbone, trunk_file(backbone))
