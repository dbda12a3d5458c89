"""One set of predictions under every protocol, and Fréchet distances on shallow and deep features."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from viewaudit.data.images import find_images, over, read_rgba
from viewaudit.metrics.folders import pair_folders
from viewaudit.metrics.frechet import frechet_distance
from viewaudit.metrics.perceptual import load_lpips
from viewaudit.metrics.protocols import PROTOCOLS
from viewaudit.metrics.scoring import score_images

LAYERS = {"shallow (64 features)": 0, "deep (512 features)": 4}  # among VGG's five taps


@dataclass(frozen=True)
class Rescoring:
    predictions: Path
    references: Path
    lpips_trunk: Path
    setting: str


def rescore(config: Rescoring, _folder: Path) -> dict[str, Any]:
    """LPIPS is scored only where a protocol uses VGG, so that the result does not hang on whether AlexNet is there."""
    pairs = list(pair_folders(config.predictions, config.references))
    scores = score_images(pairs, list(PROTOCOLS.values()), ("psnr", "ssim"))
    scores += score_images(pairs, [protocol for protocol in PROTOCOLS.values() if protocol.lpips == "vgg"], ("lpips",))
    return {
        "setting": config.setting,
        "items": pd.DataFrame(scores)[["protocol", "metric", "value", "n"]].to_dict("list"),
    }


@dataclass(frozen=True)
class FrechetStudy:
    views: Path  # one folder of images for each method, and one called "truth"
    trunk: Path


def _pooled_features(folder: Path) -> dict[str, np.ndarray]:
    """By layer: [N, C], averaged over positions."""
    vgg, files = load_lpips("vgg"), list(find_images(folder).values())
    batches = (
        np.stack([over(read_rgba(file)) for file in files[start : start + 32]]) for start in range(0, len(files), 32)
    )
    pooled = [[tap.mean(dim=(1, 2)).cpu().numpy() for tap in vgg.taps(2 * batch - 1)] for batch in batches]
    return {layer: np.concatenate([taps[index] for taps in pooled]) for layer, index in LAYERS.items()}


def frechet_study(config: FrechetStudy, _folder: Path) -> dict[str, Any]:
    features = {path.name: _pooled_features(path) for path in sorted(config.views.iterdir()) if path.name != "input"}
    truth, rng, rows = features.pop("truth"), np.random.default_rng(0), []
    for layer, real in truth.items():
        rows += [(method, layer, len(real), frechet_distance(own[layer], real)) for method, own in features.items()]
        # Two samples of the same images should be at distance 0. What they score instead is the bias.
        for count in (len(real) // part for part in (16, 8, 4, 2) if len(real) // part > 1):
            halves = (np.split(rng.permutation(real)[: 2 * count], 2) for _ in range(20))
            rows.append(
                ("real against real", layer, count, float(np.mean([frechet_distance(*pair) for pair in halves])))
            )
    return {"items": pd.DataFrame(rows, columns=["method", "layer", "n", "distance"]).to_dict("list")}
