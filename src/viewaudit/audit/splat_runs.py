"""One splatting run and the features that it needs, for notebooks and the command line alike."""

from pathlib import Path

from viewaudit.audit.experiments import features, splats
from viewaudit.data.clutter import CaptureSource
from viewaudit.metrics.perceptual import trunk_file
from viewaudit.networks import DINOV2, hub_file
from viewaudit.runs.store import Run, RunStore
from viewaudit.spotless.recipes import Recipe

FEATURE_SIDE = 504


def feature_folder(store: RunStore, source: CaptureSource, side: int = FEATURE_SIDE) -> Path:
    config = features.FeatureExtraction(source, hub_file(DINOV2), hub_file(DINOV2, "config.json"), side)
    return store.run(features.dino_features, config).folder / features.FEATURES


def run_splatting(
    store: RunStore,
    source: CaptureSource,
    recipe: Recipe,
    seed: int = 0,
    on_clean_views: bool = False,
    feature_side: int = FEATURE_SIDE,
) -> Run:
    trunk = trunk_file("vgg")  # first, so that a missing network is reported before any work
    folder = feature_folder(store, source, feature_side) if recipe.needs_features else None
    return store.run(splats.splat, splats.Splatting(source, recipe, folder, trunk, seed, on_clean_views))
