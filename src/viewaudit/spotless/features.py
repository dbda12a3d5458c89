"""Semantic features of the training photos, kept in files at their own resolution."""

import math
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from viewaudit.data.images import image_key
from viewaudit.errors import UserError
from viewaudit.threads import ordered_map

KEPT_BYTES = 2**28  # the CPU keeps a capture's features in memory if they all fit in this
_DTYPES = {np.dtype("f2"): torch.float16, np.dtype("f4"): torch.float32, np.dtype("f8"): torch.float64}


class _File(NamedTuple):
    """A parsed header. Parsing it at every read would take the interpreter from the thread that launches kernels."""

    path: Path
    offset: int
    dtype: torch.dtype
    shape: tuple[int, ...]  # C, h, w
    strides: tuple[int, ...]

    def empty(self, pinned: bool = False) -> Tensor:
        return torch.empty(math.prod(self.shape), dtype=self.dtype, pin_memory=pinned)

    def arranged(self, values: Tensor) -> Tensor:
        """As stored [C·h·w] -> [h, w, C] float32."""
        return values.float().as_strided(self.shape, self.strides).permute(1, 2, 0)


class FeatureFiles:
    """One `.npy` file [C, h, w] for each training view, as the authors store them."""

    def __init__(self, files: Sequence[_File]) -> None:
        self.paths = [file.path for file in files]
        self.channels = files[0].shape[0]
        self.nbytes = 4 * sum(math.prod(file.shape) for file in files)  # in float32
        self._files = files
        self._checked: set[int] = set()
        self._kept: dict[int, Tensor] = {}

    @classmethod
    def in_folder(cls, folder: Path, names: Iterable[str]) -> "FeatureFiles":
        """Matched to the views' names as photos are. Every file's header is checked now."""
        found = {image_key(path.relative_to(folder)): path for path in folder.rglob("*.npy")}
        files, channels = [], set()
        for name in names:
            if (path := found.get(image_key(Path(f"{name}.npy")))) is None:
                raise UserError(f"The training photo {name} has no features at {folder / name}.npy.")
            try:
                header = np.load(path, mmap_mode="r")
            except (ValueError, EOFError) as error:
                raise UserError(f"Cannot read the features in {path}: {error}") from error
            channels.add(header.shape[:1])
            if header.ndim != 3 or header.dtype not in _DTYPES or len(channels) > 1:
                raise UserError(
                    f"{path} holds {header.dtype} {list(header.shape)}. "
                    "Features are floats [channels, height, width], with the same channels for every photo."
                )
            strides = tuple(stride // header.itemsize for stride in header.strides)
            files.append(_File(path, header.offset, _DTYPES[header.dtype], header.shape, strides))
        return cls(files)

    def grid(self, view: int) -> tuple[int, ...]:
        """h and w."""
        return self._files[view].shape[1:]

    def read(self, view: int) -> Tensor:
        """[h, w, C] float32, on the CPU."""
        if view in self._kept:
            return self._kept[view]
        file = self._files[view]
        features = file.arranged(self._fill(view, file.empty()))
        if self.nbytes <= KEPT_BYTES:
            self._kept[view] = features = features.contiguous()
        return features

    def stream(self, views: Sequence[int], device: torch.device) -> Generator[Tensor, None, None]:
        """Each view's features [h, w, C] in turn, on the device. Threads read a few files ahead."""
        on_gpu = device.type != "cpu"
        if not on_gpu and self.nbytes <= KEPT_BYTES:
            yield from map(self.read, views)
            return
        # torch's pool of pinned memory is the ring: it lends a buffer again only after the event that ends its copy.
        # Buffers are taken on this thread, since a CUDA call on another would break the capture of a graph.
        buffers = ((view, self._files[view].empty(pinned=on_gpu)) for view in views)
        copies = torch.cuda.Stream(device) if on_gpu else None
        with closing(ordered_map(lambda job: self._fill(*job), buffers)) as filled:  # type: ignore[type-var]
            for view, values in zip(views, filled, strict=True):
                yield self._files[view].arranged(values if copies is None else _upload(values, device, copies))

    def _fill(self, view: int, values: Tensor) -> Tensor:
        file, array = self._files[view], values.numpy()
        with file.path.open("rb") as opened:
            opened.seek(file.offset)
            if opened.readinto(array.data) != array.nbytes:
                raise UserError(f"{file.path} has been cut short since it was opened.")
        if view not in self._checked and not np.isfinite(array).all():
            raise UserError(f"{file.path} holds values that are not finite.")
        self._checked.add(view)
        return values


def _upload(pinned: Tensor, device: torch.device, copies: torch.cuda.Stream) -> Tensor:
    """The copy runs beside the kernels that are already queued. Later ones wait for it, and the host does not."""
    kernels = torch.cuda.current_stream(device)
    with torch.cuda.stream(copies):
        uploaded = pinned.to(device, non_blocking=True)
    kernels.wait_stream(copies)
    uploaded.record_stream(kernels)  # or the next copy could reuse its memory while kernels still read it
    return uploaded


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
