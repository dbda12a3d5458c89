"""LPIPS on real weights: the ImageNet trunks, and the heads that ship in the lpips package."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional

from viewaudit.data.images import to_float
from viewaudit.devices import default_device, full_precision
from viewaudit.errors import UnavailableError
from viewaudit.networks import ALEXNET, VGG, checkpoint_file, hub_file
from viewaudit.weight_files import read_weights, standardised

# For each tap: the max pool before it as (size, stride), and torchvision's indices of its convolutions.
_TRUNKS: dict[str, list[tuple[tuple[int, int] | None, tuple[int, ...]]]] = {
    "vgg": [(None, (0, 2)), ((2, 2), (5, 7)), ((2, 2), (10, 12, 14)), ((2, 2), (17, 19, 21)), ((2, 2), (24, 26, 28))],
    "alex": [(None, (0,)), ((3, 2), (3,)), ((3, 2), (6,)), (None, (8,)), (None, (10,))],
}
_MIN_SIDE = {"vgg": 16, "alex": 31}
_SHIFT, _SCALE = (-0.030, -0.088, -0.188), (0.458, 0.448, 0.450)
# VGG's maps of a whole 4K image would take 10 GB. A margin past its receptive field makes tiles exact.
TILE, MARGIN = 1280, 96


def trunk_file(backbone: str) -> Path:
    return hub_file(VGG) if backbone == "vgg" else checkpoint_file(ALEXNET)


def _spans(length: int, tiled: bool) -> list[tuple[slice, slice]]:
    """Along one axis: what each tile sees, and the part of that which counts. All start on VGG's coarsest grid."""
    count = -(-length // TILE) if tiled else 1
    starts = [length * index // count // 16 * 16 for index in range(count)]
    seen = [max(start - MARGIN, 0) for start in starts]
    return [
        (slice(low, stop + MARGIN), slice(start - low, stop - low))
        for low, start, stop in zip(seen, starts, [*starts[1:], length], strict=True)
    ]


class Lpips:
    def __init__(self, backbone: str, trunk: Path) -> None:
        self.backbone, self.device = backbone, default_device()
        if backbone == "vgg":
            with safe_open(trunk, "pt") as file:
                weights = {key: file.get_tensor(key) for key in file.keys() if key.startswith("features")}  # noqa: SIM118
        else:
            weights = read_weights(trunk)
        self.weights = {key: value.to(self.device) for key, value in weights.items() if key.startswith("features")}
        package = find_spec("lpips")  # importing it would take seconds
        assert package is not None and package.origin is not None
        self.heads = {}
        for version in ("v0.1", "v0.0"):
            heads = read_weights(Path(package.origin).parent / "weights" / version / f"{backbone}.pth")
            self.heads[version] = [heads[f"lin{tap}.model.1.weight"].flatten().to(self.device) for tap in range(5)]
        self.heads["none"] = [torch.full_like(head, 0.5) for head in self.heads["v0.1"]]  # 1 - cosine
        self._flat: tuple[object, list[Tensor]] = None, []

    def taps(self, images: Tensor, standardise: bool = True) -> Iterator[Tensor]:
        """[B, 3, H, W] in [-1, 1] -> the five feature maps [B, C, h, w]."""
        if min(images.shape[2:]) < (side := _MIN_SIDE[self.backbone]):
            raise UnavailableError(f"The {self.backbone} network needs sides of at least {side} pixels.")
        x = standardised(images, (_SHIFT, _SCALE)) if standardise else images
        for pool, convolutions in _TRUNKS[self.backbone]:
            x = functional.max_pool2d(x, *pool) if pool else x
            for index in convolutions:
                weight, bias = (self.weights[f"features.{index}.{part}"] for part in ("weight", "bias"))
                stride, padding = (4, 2) if weight.shape[-1] == 11 else (1, weight.shape[-1] // 2)
                x = functional.conv2d(x, weight, bias, stride, padding).relu_()
            yield x

    def _unit_taps(self, images: np.ndarray, fed: tuple[float, float], heads: str) -> list[Tensor]:
        """[B, H, W, 3] -> maps [B, h, w, C] of unit length. Flat images, the usual floor, are computed once."""
        flat = (images[:, ::8, ::8] == images[0, 0, 0]).all() and (images == images[0, 0, 0]).all()
        key = images.shape[1:], images[0, 0, 0].tobytes(), fed, heads
        if flat and key == self._flat[0]:
            return self._flat[1]
        x = torch.as_tensor(fed[0] + (fed[1] - fed[0]) * to_float(images[:1] if flat else images), device=self.device)
        taps = [tap.permute(0, 2, 3, 1) for tap in self.taps(x.permute(0, 3, 1, 2), standardise=heads != "v0.0")]
        taps = [tap.div_(tap.norm(dim=-1, keepdim=True) + 1e-10) for tap in taps]
        if flat and images[0].size <= 3 * 512**2:
            self._flat = key, taps
        return taps

    def __call__(
        self,
        methods: Sequence[np.ndarray],
        references: np.ndarray,
        fed: tuple[float, float] = (-1, 1),
        heads: str = "v0.1",
    ) -> np.ndarray:
        """Each method's images, and the references: [B, H, W, 3], as uint8 or in [0, 1]. Returns [B, methods]."""
        sums = torch.zeros(len(references), len(methods), 5, dtype=torch.float64, device=self.device)
        positions, tiled = torch.zeros_like(sums[0]), self.backbone == "vgg"
        with full_precision():
            for (rows, down), (columns, across) in product(*(_spans(side, tiled) for side in references.shape[1:3])):
                true = self._unit_taps(references[:, rows, columns], fed, heads)
                for method, images in enumerate(methods):
                    for level, own in enumerate(self._unit_taps(images[:, rows, columns], fed, heads)):
                        distances = (own - true[level]).square_() @ self.heads[heads][level]
                        if tiled:
                            counted = (slice(span.start >> level, span.stop >> level) for span in (down, across))
                            distances = distances[:, *counted]
                        sums[:, method, level] += distances.sum(dim=(1, 2))
                        positions[method, level] += distances[0].numel()
        return (sums / positions).sum(dim=2).cpu().numpy()


@cache
def _load(backbone: str, trunk: Path, _changed: int) -> Lpips:
    """The file's time is part of the key, or weights replaced under a running kernel would not be used."""
    return Lpips(backbone, trunk)


def load_lpips(backbone: str) -> Lpips:
    return _load(backbone, trunk := trunk_file(backbone), trunk.stat().st_ctime_ns)
