"""Images as the feature vectors that FID, KID and their stand-ins compare."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional

from viewaudit.data.images import to_float, to_uint8
from viewaudit.devices import default_device, full_precision
from viewaudit.metrics.inception import Inception
from viewaudit.metrics.perceptual import load_lpips
from viewaudit.metrics.resizing import resized
from viewaudit.networks import DINOV2, FID_INCEPTION, INCEPTION_TV, VGG, checkpoint_file, hub_file
from viewaudit.weight_files import IMAGENET, load_transformer, standardised

Layers = Callable[[Tensor], Iterator[tuple[str, Tensor]]]  # [B, 3, H, W] in [-1, 1] -> named features [B, D]

SIDES = {"inception": 299, "inception-tv": 299, "vgg": 224, "dinov2": 224}
BATCH_PIXELS = 2 * 299**2  # larger batches leave a CPU's cache
_FAULTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "cast to uint8": lambda image: to_float(image).astype(np.uint8),
    "divided twice": lambda image: to_float(image) / 255,
    "wrapped": lambda image: to_uint8(image) * np.uint8(255),
}


def network_file(network: str) -> Path:
    if network == "inception":
        return checkpoint_file(FID_INCEPTION)
    return hub_file({"inception-tv": INCEPTION_TV, "vgg": VGG, "dinov2": DINOV2}[network])


def _vgg_layers(file: Path, images: Tensor) -> Iterator[tuple[str, Tensor]]:
    for index, tap in enumerate(load_lpips("vgg").taps(images)):
        if index != 3:  # the last two taps are both 512 wide
            yield str(tap.shape[1]), tap.mean(dim=(2, 3))
    x = functional.adaptive_avg_pool2d(functional.max_pool2d(tap, 2, ceil_mode=True), 7).flatten(1)
    with safe_open(file, "pt", str(x.device)) as weights:
        for name in ("pre_logits.fc1", "pre_logits.fc2", "head.fc"):
            weight, bias = (weights.get_tensor(f"{name}.{part}") for part in ("weight", "bias"))
            x = functional.linear(x.relu(), weight.flatten(1), bias)
    yield "softmax", x.softmax(dim=1)


@cache
def _load(network: str, file: Path, _changed: int) -> Layers:
    if network == "vgg":
        return partial(_vgg_layers, file)
    if network != "dinov2":
        return Inception(file, of_2015=network == "inception").layers
    from transformers import Dinov2Model

    dinov2 = load_transformer(Dinov2Model, hub_file(DINOV2, "config.json"), file).to(default_device())
    return lambda images: iter([("384", dinov2(standardised((images + 1) / 2)).pooler_output)])


def _network_input(image: np.ndarray, network: str, resize: str, scaling: str) -> np.ndarray:
    """[h, w, 3], in what the network takes for [-1, 1]. VGG takes small images as they are, as LPIPS does."""
    image, side = to_float(_FAULTS[scaling](image) if scaling in _FAULTS else image), SIDES[network]
    if resize != "none" and (network != "vgg" or max(image.shape) > side):
        image = resized(image, (side, side), resize)
    if scaling == "not normalised":
        image = image * np.array(IMAGENET[1], np.float32) + np.array(IMAGENET[0], np.float32)
    return 2 * image - 1 if scaling in ("signed", "not normalised") else (255 * image - 128) / 128


@torch.no_grad()
def image_features(
    images: Sequence[np.ndarray], network: str, layers: Collection[str], resize: str, scaling: str
) -> dict[str, np.ndarray]:
    """Images [H, W, 3] of one size -> [B, D] for each of the layers."""
    run, device = _load(network, file := network_file(network), file.stat().st_ctime_ns), default_device()
    inputs = np.stack([_network_input(image, network, resize, scaling) for image in images])
    count = len(inputs) if device.type == "cuda" else max(1, 3 * BATCH_PIXELS // inputs[0].size)
    found: dict[str, list[Tensor]] = {layer: [] for layer in layers}
    with full_precision():
        for batch in torch.from_numpy(inputs).split(count):
            waiting, outputs = set(layers), run(batch.to(device).permute(0, 3, 1, 2))
            while waiting:
                layer, values = next(outputs)
                if layer in waiting:
                    found[layer].append(values.cpu())
                    waiting.remove(layer)
    return {layer: torch.cat(parts).numpy() for layer, parts in found.items()}
