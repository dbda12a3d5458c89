"""One splatting run, with the points and features that it needs, for notebooks and the command line alike."""

from dataclasses import dataclass, replace
from pathlib import Path

from viewaudit.audit.experiments import features, points, splats
from viewaudit.data.capture_files import AUTHORS_FEATURES
from viewaudit.data.clutter import CaptureSource
from viewaudit.errors import UserError, choose, require_folder
from viewaudit.metrics.perceptual import trunk_file
from viewaudit.networks import hub_file
from viewaudit.runs.store import Run, RunStore
from viewaudit.spotless.extractors import EXTRACTORS
from viewaudit.spotless.recipes import Recipe

TRIANGULATION_SIDE = 800
FEATURE_KINDS = {"auto": None, "files": None, **EXTRACTORS}


@dataclass(frozen=True)
class FeatureChoice:
    kind: str = "auto"  # the capture's own files if it has them, and otherwise DINOv2
    side: int = 504  # DINOv2's

    def __post_init__(self) -> None:
        choose("kind of features", self.kind, FEATURE_KINDS)


def find_features(store: RunStore, source: CaptureSource, choice: FeatureChoice) -> splats.Features:
    own, kind = source.files.folder / AUTHORS_FEATURES, choice.kind
    if kind == "auto":
        kind = "files" if own.is_dir() and not source.clutter else "dinov2"
    if kind == "files":
        if source.clutter:
            raise UserError(f"The features in {own} never saw the pasted clutter. Choose dinov2 or sd21.")
        return splats.Features(f"the capture's {AUTHORS_FEATURES}/ files", require_folder(own, "feature"))
    extractor = EXTRACTORS[kind]
    if extractor.side and not source.clutter:  # clutter is pasted at the training size, and would differ at another
        source = replace(source, files=source.files.at_least(extractor.side))
    network = tuple(hub_file(extractor.network, file) for file in extractor.files)
    config = features.FeatureExtraction(replace(source, points=None), kind, network, extractor.side or choice.side)
    return splats.Features(extractor.label, store.run(features.features, config).folder / features.FEATURES)


def with_points(store: RunStore, source: CaptureSource) -> CaptureSource:
    if source.files.model:
        return source
    triangulated: Path = store.run(points.points, source.files.at_least(TRIANGULATION_SIDE)).folder / points.POINTS
    return replace(source, points=triangulated)


def run_splatting(
    store: RunStore,
    source: CaptureSource,
    recipe: Recipe,
    seed: int = 0,
    choice: FeatureChoice = FeatureChoice(),
    on_clean_views: bool = False,
    previews: bool = False,
) -> Run:
    trunk = trunk_file("vgg")  # first, so that a missing network is reported before any work
    found = find_features(store, source, choice) if recipe.needs_features else None
    config = splats.Splatting(with_points(store, source), recipe, found, trunk, seed, on_clean_views, previews)
    return store.run(splats.splat, config)
