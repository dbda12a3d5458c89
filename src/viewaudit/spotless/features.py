"""Semantic features of the training photos, kept at their own resolution."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from viewaudit.devices import default_device, mixed_precision

PATCH = 14
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@torch.no_grad()
def dinov2_features(images: Sequence[np.ndarray], weights: Path, config: Path, side: int) -> Iterator[np.ndarray]:
    """Patch tokens [h, w, C] float16 of each uint8 image, resized so that its longer side is about `side`."""
    from safetensors.torch import load_file
    from transformers import Dinov2Config, Dinov2Model
    from transformers.utils import logging

    logging.disable_progress_bar()
    device = default_device()
    network = Dinov2Model.from_pretrained(
        None, config=Dinov2Config.from_json_file(config), state_dict=load_file(weights)
    )
    network.to(device)
    mean, deviation = (torch.tensor(values, device=device)[:, None, None] for values in (_MEAN, _DEVIATION))
    for image in images:
        rows, columns = (max(1, round(length * side / max(image.shape) / PATCH)) for length in image.shape[:2])
        pixels = torch.from_numpy(image).to(device).permute(2, 0, 1)[None] / 255
        pixels = functional.interpolate(pixels, (rows * PATCH, columns * PATCH), mode="bicubic", antialias=True)
        with mixed_precision(device):
            tokens = network((pixels - mean) / deviation).last_hidden_state[0, 1:]
        yield tokens.reshape(rows, columns, -1).half().cpu().numpy()


class FeatureFiles:
    """One `.npy` file for each training view, read when asked for, so memory does not grow with the views."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, view: int) -> Path:
        return self.folder / f"{view:05}.npy"

    def write_standardised(self, features: Iterable[np.ndarray]) -> None:
        """Centred on the capture's mean and scaled to unit variance.

        Raw DINOv2 tokens share a large offset. With it, SLS-mlp's sigmoid saturates at "all inlier" within a few steps
        and the hinge loss cannot bring it back. Clustering is the same either way.
        """
        self.folder.mkdir(exist_ok=True)
        moments = []
        for view, own in enumerate(features):
            np.save(self.path(view), own)
            moments.append([np.power(own, power, dtype=np.float64).mean(axis=(0, 1)) for power in (1, 2)])
        mean, square = np.mean(moments, axis=0)
        deviation = np.sqrt((square - mean**2).mean())
        for view in range(len(moments)):
            np.save(self.path(view), ((np.load(self.path(view)) - mean) / deviation).astype(np.float16))

    def __getitem__(self, view: int) -> Tensor:
        """[h, w, C] float32."""
        return torch.from_numpy(np.load(self.path(view))).float()
