"""The datasets and networks that a profile needs, and which of them are here. Nothing is downloaded."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from viewaudit.audit import spotless_study, zero123_study
from viewaudit.audit.paper_scenes import BUNDLE, MIPNERF360, Scene
from viewaudit.audit.splat_runs import FILES
from viewaudit.audit.spotless_plan import MAIN
from viewaudit.audit.workbook import Workbook
from viewaudit.data.clutter import CaptureSource
from viewaudit.data.datasets import DATASETS
from viewaudit.metrics.features import network_file
from viewaudit.metrics.perceptual import trunk_file
from viewaudit.networks import absence, hub_file
from viewaudit.runs.profiles import DATASET_OF
from viewaudit.spotless.extractors import EXTRACTORS
from viewaudit.zero123.checkpoints import model_file
from viewaudit.zero123.diet import ENCODERS

_WITHOUT = {
    "objects": "pass -p parts spotless",
    "scenes": "leave scenes out of zero123.studies",
    "finetuning": "pass -p parts '[zero123,spotless]'",
}


class MissingData(NamedTuple):
    name: str
    how_to_get: str
    otherwise: str
    gigabytes: float | None


def listed_scenes(book: Workbook) -> dict[tuple[str, int], Scene]:
    """Those of the paper's that the profile trains on, by their kind and number."""
    listed, extents = spotless_study.paper_scenes(book), spotless_study.every_extent(book)
    return {(kind, n): listed[kind][n] for (kind, _), count in extents.items() for n in range(count) if listed}


def found_sources(book: Workbook) -> dict[tuple[str, int], CaptureSource]:
    """The captures on disk, by their kind and number. Built-in scenes are not."""
    if book.profile.splatting.captures and "spotless" in book.profile.parts:
        return {(MAIN, n): own for n, own in enumerate(spotless_study.sources(book))}
    data, scenes = book.profile.data, listed_scenes(book)
    return {key: spotless_study.paper_source(book, own) for key, own in scenes.items() if data and own.find(data)}


def _missing_objects(book: Workbook) -> Iterator[MissingData]:
    profile, roles = book.profile, zero123_study.possible_roles(book.profile, False, True, True)
    wanted = {"objects": bool(roles), "scenes": "scene-views" in roles, "finetuning": "finetuning" in profile.parts}
    for key, name in DATASET_OF.items():
        own, folder = DATASETS[name], getattr(profile, key).folder
        if wanted[key] and profile.data and folder == profile.data / name and not own.is_in(profile.data):
            yield MissingData(own.title, own.how_to_get, f"set {key}.folder, or {_WITHOUT[key]}", own.gigabytes)


def _missing_scenes(book: Workbook) -> Iterator[MissingData]:
    absent = defaultdict(list)
    for scene in listed_scenes(book).values():
        if book.profile.data and not scene.find(book.profile.data):
            absent[scene.dataset].append(scene.name)
    for name, scenes in absent.items():
        own, otherwise = DATASETS[name], "set splatting.captures or splatting.studies, or pass -p parts zero123"
        better = f" The paper's numbers are of {DATASETS[BUNDLE].title}, which is used first." * (name != MIPNERF360)
        yield MissingData(f"{own.title} ({', '.join(scenes)})", own.how_to_get + better, otherwise, own.gigabytes)


def missing_data(book: Workbook) -> list[MissingData]:
    return [*_missing_objects(book), *_missing_scenes(book)]


def feature_kinds(book: Workbook) -> dict[tuple[str, int], str]:
    """For each capture whose features are used, by its kind and number: an extractor, or FILES."""
    found = found_sources(book)
    keys = dict.fromkeys(own[:2] for own in spotless_study.every_training(book) if own.recipe.needs_features)
    return {key: spotless_study.feature_choice(book).kind_for(found.get(key)) for key in keys}


def network_finders(book: Workbook) -> list[Callable[[], object]]:
    """Each fetches one network, if it is not here yet."""
    profile = book.profile
    finders: list[Callable[[], object]] = [partial(trunk_file, "vgg")] * bool(profile.parts)
    if "zero123" in profile.parts:
        finders += [partial(model_file, name) for name in (profile.model, profile.base_model)]
        finders += [ENCODERS[profile.reconstruction.semantic_encoder].files]
        finders += [partial(network_file, profile.zero123.frechet_network)]
    for extractor in (EXTRACTORS[kind] for kind in dict.fromkeys(feature_kinds(book).values()) if kind != FILES):
        finders += [partial(hub_file, extractor.network, file) for file in extractor.files]
    return finders


def missing_networks(book: Workbook) -> list[str]:
    return list(dict.fromkeys(own.name for find in network_finders(book) if (own := absence(find))))
