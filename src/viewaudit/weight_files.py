"""Reading other people's weights: never by unrestricted unpickling, and never with a key left over or missing."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from viewaudit.errors import UserError

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def standardised(images: Tensor, statistics: Sequence[Sequence[float]] = IMAGENET) -> Tensor:
    """[B, 3, H, W] in [0, 1], by the mean and deviation that a network's weights expect."""
    # Filled in on the device, as a CUDA graph cannot hold a copy from the host.
    mean, deviation = (torch.stack([images.new_full((1, 1), value) for value in row]) for row in statistics)
    return (images - mean) / deviation


class _Inert:
    """Stands in for a class that a checkpoint only names."""


# Lightning files its callbacks' state under their classes, and the released scheduler's rates are NumPy numbers.
_NUMBER = np.float64(0).__reduce__()[0]
_HARMLESS: list[Any] = [
    (_Inert, "pytorch_lightning.callbacks.model_checkpoint.ModelCheckpoint"),
    *(_NUMBER, (_NUMBER, "numpy.core.multiarray.scalar"), np.dtype, np.dtypes.Float64DType, np.dtypes.Int64DType),
]


def read_weights(path: Path) -> dict[str, Tensor]:
    """From safetensors, a .bin or Lightning's .ckpt."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        with torch.serialization.safe_globals(_HARMLESS):
            stored = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        return dict(stored.get("state_dict", stored))
    except Exception as error:  # the unpickler fails in many ways on a file that is not its own
        raise UserError(
            f"{path} is damaged, or holds more than weights. Loading Python objects could run code, so it is never "
            "done: if you trust the file, save its state_dict alone."
        ) from error


def load_transformer(kind: Any, config: Path, weights: Path) -> Any:
    """transformers renames the weights of its older releases itself."""
    from transformers.utils import logging

    logging.disable_progress_bar()
    return kind.from_pretrained(None, config=kind.config_class.from_json_file(config), state_dict=load_file(weights))


def below(prefix: str, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}


def require_none(keys: list[str], path: Path, fault: str) -> None:
    if keys:
        raise UserError(f"{path} {fault} {keys[0]}" + (f", and {len(keys) - 1} more." if keys[1:] else "."))


def load_strictly(network: nn.Module, weights: Mapping[str, Tensor], path: Path) -> None:
    """As float32. The network takes the tensors over, so it may have been built without any."""
    shapes = {key: value.shape for key, value in network.state_dict().items()}
    require_none([key for key in shapes if key not in weights], path, "lacks the weight")
    require_none([key for key in weights if key not in shapes], path, "has the unexpected weight")
    require_none([key for key in shapes if weights[key].shape != shapes[key]], path, "has the wrong shape for")
    network.load_state_dict({key: value.float() for key, value in weights.items()}, assign=True)
