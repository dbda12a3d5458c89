"""Computing a capture's features once, for every run on it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from viewaudit.data.clutter import CaptureSource
from viewaudit.progress import progress
from viewaudit.spotless.features import FeatureFiles, dinov2_features

FEATURES = "features"


@dataclass(frozen=True)
class FeatureExtraction:
    source: CaptureSource
    weights: Path
    network_config: Path
    side: int


def dino_features(config: FeatureExtraction, folder: Path) -> dict[str, Any]:
    images, files = [view.image for view in config.source.read().train], FeatureFiles(folder / FEATURES)
    extracted = dinov2_features(images, config.weights, config.network_config, config.side)
    files.write_standardised(progress(extracted, "extracting features", len(images)))
    return {"shape": list(files[0].shape)}
