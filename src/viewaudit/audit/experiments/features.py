"""Computing a capture's features once, for every run on it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from viewaudit.data.clutter import CaptureSource
from viewaudit.progress import progress
from viewaudit.spotless.extractors import EXTRACTORS
from viewaudit.spotless.features import write_features

FEATURES = "features"


@dataclass(frozen=True)
class FeatureExtraction:
    source: CaptureSource
    extractor: str
    network: tuple[Path, ...]  # the extractor's files, in its order
    side: int


def features(config: FeatureExtraction, folder: Path) -> dict[str, Any]:
    views, extractor = config.source.read().train, EXTRACTORS[config.extractor]
    files = dict(zip(extractor.files, config.network, strict=True))
    extracted = extractor.extract((view.image for view in views), files, config.side)
    counted = progress(extracted, "extracting features", len(views))
    write_features(folder / FEATURES, [view.name for view in views], counted, extractor.standardise)
    return {"views": len(views)}
