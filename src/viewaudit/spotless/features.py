"""Semantic features of the training photos, kept in files at their own resolution."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from viewaudit.errors import UserError

KEPT_BYTES = 2**28  # of features stay in memory. The rest are read again when asked for


class FeatureFiles:
    """One `.npy` file [C, h, w] for each training view, as the authors store them."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths
        self._checked: set[int] = set()
        self._kept: dict[tuple[int, torch.device | None], Tensor] = {}

    @classmethod
    def in_folder(cls, folder: Path, names: Iterable[str]) -> "FeatureFiles":
        """Matched to the views' names whatever their letter case. Every file's header is checked now."""
        found = {path.relative_to(folder).with_suffix("").as_posix().casefold(): path for path in folder.rglob("*.npy")}
        paths, channels = [], set()
        for name in names:
            if (path := found.get(name.casefold())) is None:
                raise UserError(f"The training photo {name} has no features at {folder / name}.npy.")
            try:
                header = np.load(path, mmap_mode="r")
            except (ValueError, EOFError) as error:
                raise UserError(f"Cannot read the features in {path}: {error}") from error
            channels.add(header.shape[:1])
            if header.ndim != 3 or header.dtype.kind != "f" or len(channels) > 1:
                raise UserError(
                    f"{path} holds {header.dtype} {list(header.shape)}. "
                    "Features are floats [channels, height, width], with the same channels for every photo."
                )
            paths.append(path)
        return cls(paths)

    def read(self, view: int, device: torch.device | None = None) -> Tensor:
        """[h, w, C] float32."""
        if (view, device) in self._kept:
            return self._kept[view, device]
        features = torch.from_numpy(np.load(self.paths[view])).to(device).float().permute(1, 2, 0)
        if view not in self._checked and not features.isfinite().all():
            raise UserError(f"{self.paths[view]} holds values that are not finite.")
        self._checked.add(view)
        if (len(self._kept) + 1) * features.nbytes <= KEPT_BYTES:
            self._kept[view, device] = features = features.contiguous()
        return features


def write_features(folder: Path, names: Sequence[str], features: Iterable[np.ndarray], standardise: bool) -> None:
    """Features [C, h, w], as they are, or centred on the capture's mean and scaled to unit variance.

    Raw DINOv2 tokens share a large offset. With it, SLS-mlp's sigmoid saturates at "all inlier" within a few steps
    and the hinge loss cannot bring it back. Clustering is the same either way.
    """
    paths, moments = [folder / f"{name}.npy" for name in names], []
    for path, own in zip(paths, features, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, own)
        moments.append([np.power(own, power, dtype=np.float64).mean(axis=(1, 2), keepdims=True) for power in (1, 2)])
    if standardise:
        mean, square = np.mean(moments, axis=0)
        deviation = np.sqrt((square - mean**2).mean())
        for path in paths:
            np.save(path, ((np.load(path) - mean) / deviation).astype(np.float16))
