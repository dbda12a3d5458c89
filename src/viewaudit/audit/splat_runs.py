"""Splatting runs, with the points and features that they need, for notebooks and the command line alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from viewaudit.audit.experiments import features, points, splats
from viewaudit.data.capture_files import AUTHORS_FEATURES
from viewaudit.data.clutter import CaptureSource
from viewaudit.data.colmap_models import has_points
from viewaudit.errors import UserError, choose, require_folder
from viewaudit.metrics.perceptual import trunk_file
from viewaudit.networks import hub_file
from viewaudit.runs.store import Run, RunStore
from viewaudit.spotless.extractors import EXTRACTORS
from viewaudit.spotless.recipes import Recipe

TRIANGULATION_SIDE = 800
FILES = "files"
_UNLESS_IT_HAS_FILES = {"auto": "dinov2", "sd": "sd21"}
FEATURE_KINDS = {**_UNLESS_IT_HAS_FILES, FILES: None, **EXTRACTORS}


@dataclass(frozen=True)
class FeatureChoice:
    kind: str = "auto"
    side: int = 504  # DINOv2's

    def __post_init__(self) -> None:
        choose("kind of features", self.kind, FEATURE_KINDS)

    def kind_for(self, source: CaptureSource | None) -> str:
        """An extractor, or FILES. With no `source`, for a capture that brings no features."""
        if self.kind not in _UNLESS_IT_HAS_FILES:
            return self.kind
        has_files = source and (source.files.folder / AUTHORS_FEATURES).is_dir() and not source.clutter
        return FILES if has_files else _UNLESS_IT_HAS_FILES[self.kind]


class SplatJob(NamedTuple):
    source: CaptureSource
    recipe: Recipe
    seed: int = 0
    on_clean_views: bool = False
    previews: bool = False


def find_features(store: RunStore, source: CaptureSource, choice: FeatureChoice) -> splats.Features:
    own, kind = source.files.folder / AUTHORS_FEATURES, choice.kind_for(source)
    if kind == FILES:
        if source.clutter:
            raise UserError(f"The features in {own} never saw the pasted clutter. Choose dinov2 or sd21.")
        return splats.Features(f"the capture's {AUTHORS_FEATURES}/ files", require_folder(own, "feature"))
    extractor = EXTRACTORS[kind]
    if extractor.side and not source.clutter:  # clutter is pasted at the training size, and would differ at another
        source = replace(source, files=source.files.at_least(extractor.side))
    network = tuple(hub_file(extractor.network, file) for file in extractor.files)
    config = features.FeatureExtraction(replace(source, points=None), kind, network, extractor.side or choice.side)
    return splats.Features(extractor.label, store.run(features.features, config).folder / features.FEATURES)


def needs_points(source: CaptureSource) -> bool:
    return not (source.files.model and has_points(source.files.model))


def with_points(store: RunStore, source: CaptureSource) -> CaptureSource:
    if not needs_points(source):
        return source
    triangulated: Path = store.run(points.points, source.files.at_least(TRIANGULATION_SIDE)).folder / points.POINTS
    return replace(source, points=triangulated)


def run_splatting(store: RunStore, jobs: Sequence[SplatJob], choice: FeatureChoice = FeatureChoice()) -> list[Run]:
    trunk = trunk_file("vgg")  # first, so that a missing network is reported before any work
    sources = list(dict.fromkeys(job.source for job in jobs))
    featured = list(dict.fromkeys(job.source for job in jobs if job.recipe.needs_features))
    found = dict(
        zip(featured, store.executor.each(partial(find_features, store, choice=choice), featured), strict=True)
    )
    posed = dict(zip(sources, store.executor.each(partial(with_points, store), sources), strict=True))
    configs = (
        splats.Splatting(
            posed[job.source], job.recipe, found[job.source] if job.recipe.needs_features else None, trunk, *job[2:]
        )
        for job in jobs
    )
    return store.run_all(splats.splat, configs)
