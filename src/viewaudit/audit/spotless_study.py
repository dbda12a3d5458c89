"""Which SpotLessSplats runs a profile calls for. Each function fetches its runs from the store, or computes them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from viewaudit.audit import spotless_plan
from viewaudit.audit.experiments import rivals, scenes
from viewaudit.audit.paper_scenes import FIRST_SCENES, SCENES, Scene
from viewaudit.audit.splat_runs import FeatureChoice, SplatJob, run_splatting
from viewaudit.audit.spotless_plan import (
    FULL,
    IN_NOTEBOOKS,
    MAIN,
    RIVAL_NAMES,
    RIVALS,
    STUDIES,
    trains_on_clean_views,
    variants,
)
from viewaudit.audit.workbook import Workbook
from viewaudit.data.capture_files import find_capture
from viewaudit.data.clutter import CaptureSource
from viewaudit.data.colmap import capture_split
from viewaudit.data.datasets import DATASETS
from viewaudit.data.tabletop import Tabletop
from viewaudit.errors import UserError, choose
from viewaudit.metrics.perceptual import trunk_file
from viewaudit.runs.store import Run
from viewaudit.spotless.recipes import Recipe

Pair = tuple[str, str]  # a scene and a variant
SplatRuns = dict[Pair, list[Run]]  # one run for each capture and seed


class Training(NamedTuple):
    """A run, before any file is looked for."""

    scene: str
    capture: int
    recipe: Recipe
    seed: int
    on_clean_views: bool


def paper_scenes(book: Workbook) -> Mapping[str, tuple[Scene, ...]]:
    """None, unless the profile has the papers' data and no captures of the user's."""
    return SCENES if book.profile.data and not book.profile.splatting.captures else {}


def capture_counts(book: Workbook) -> dict[str, int]:
    """By scene, for those that the profile has."""
    sizes = book.profile.splatting
    if sizes.captures:
        return {MAIN: len(sizes.captures)}
    listed = {scene: len(own) for scene, own in paper_scenes(book).items()}
    return listed or dict.fromkeys(spotless_plan.scenes(Tabletop()), sizes.scenes)


def paper_source(book: Workbook, scene: Scene) -> CaptureSource:
    assert book.profile.data
    if (folder := scene.find(book.profile.data)) is None:
        raise UserError(f"No scene {scene.name} in {book.profile.data}. {DATASETS[scene.dataset].how_to_get}")
    return CaptureSource(replace(find_capture(folder, scene.factor or book.profile.splatting.factor), name=scene.name))


def sources(book: Workbook, scene: str = MAIN, count: int | None = None) -> list[CaptureSource]:
    """All of a scene's captures, or the first so many."""
    sizes = book.profile.splatting
    if listed := paper_scenes(book):
        return [paper_source(book, own) for own in listed[scene][:count]]
    if sizes.captures:
        found = [find_capture(folder, sizes.factor) for folder in sizes.captures]
        if len({files.name for files in found}) < len(found):  # tables group runs by name
            found = [replace(files, name=f"{files.name} ({number})") for number, files in enumerate(found, start=1)]
        return [CaptureSource(files, sizes.clutter, sizes.clutter_share) for files in found[:count]]
    layouts = (Tabletop(layout, sizes.occlusion, sizes.views, width=sizes.width) for layout in range(sizes.scenes))
    traced = book.store.run_all(scenes.tabletop, (spotless_plan.scenes(own)[scene] for own in islice(layouts, count)))
    return [
        CaptureSource(replace(find_capture(run.folder / scenes.CAPTURE, 1), name=f"built-in {scene} tabletop {layout}"))
        for layout, run in enumerate(traced)
    ]


def feature_choice(book: Workbook) -> FeatureChoice:
    return FeatureChoice(book.profile.splatting.features, book.profile.splatting.feature_side)


def planned_studies(book: Workbook) -> list[str]:
    """The profile's, less those that need scenes of another kind: built-in ones, or the paper's."""
    if "spotless" not in book.profile.parts:
        return []
    chosen = {name: choose("study", name, STUDIES) for name in book.profile.splatting.studies or STUDIES}
    had = capture_counts(book)
    return [name for name, pairs in chosen.items() if all(scene in had for scene, _ in pairs)]


def _extents(book: Workbook, studies: Iterable[str]) -> dict[Pair, int]:
    """On how many of its scene's captures these studies run each pair."""
    counts, limits = capture_counts(book), FIRST_SCENES if paper_scenes(book) else {}
    extents: dict[Pair, int] = {}
    for study in studies:
        for pair in STUDIES[study]:
            extents[pair] = max(extents.get(pair, 0), limits.get(study, counts.get(pair[0], 0)))
    return extents


def planned_extents(book: Workbook) -> dict[Pair, int]:
    rivalled = book.profile.rivals.folders and "spotless" in book.profile.parts
    return _extents(book, planned_studies(book)) | ({(MAIN, FULL): capture_counts(book)[MAIN]} if rivalled else {})


def trainings(book: Workbook, extents: Mapping[Pair, int]) -> dict[Pair, list[Training]]:
    """Left out: variants that take away a part that the recipe lacks, or need clean views that a capture lacks."""
    sizes, listed = book.profile.splatting, paper_scenes(book)
    recipes = variants(sizes.recipe, sizes.steps)
    on_clean = {name for _, name in extents if trains_on_clean_views(name) and not sizes.already_clean}
    left_out = {name for _, name in extents if name.startswith(f"{FULL} no ") and recipes[name] == recipes[FULL]}
    if on_clean and sizes.captures and not all(own.clutter or capture_split(own.files).clean for own in sources(book)):
        left_out |= on_clean
    return {
        (scene, name): [
            Training(
                scene, n, listed[scene][n].adapted(recipes[name]) if listed else recipes[name], seed, name in on_clean
            )
            for n in range(count)
            for seed in range(sizes.seeds)
        ]
        for (scene, name), count in extents.items()
        if name not in left_out
    }


def _run(book: Workbook, extents: Mapping[Pair, int]) -> SplatRuns:
    planned = trainings(book, extents)
    counts = dict(sorted((scene, count) for (scene, _), count in extents.items()))  # the largest comes last
    found = book.store.executor.each(lambda scene: sources(book, scene, counts[scene]), list(counts))
    captures = dict(zip(counts, found, strict=True))
    jobs = [SplatJob(captures[own.scene][own.capture], *own[2:]) for each in planned.values() for own in each]
    runs = iter(run_splatting(book.store, jobs, feature_choice(book)) if jobs else ())
    return {pair: list(islice(runs, len(each))) for pair, each in planned.items()}


def shared_extents(book: Workbook, pairs: Iterable[Pair]) -> dict[Pair, int]:
    """Variants are compared on the same captures: of the paper's scenes, those that the plan gives to them all."""
    pairs, counts = list(dict.fromkeys(pairs)), capture_counts(book)
    usual, planned = _extents(book, STUDIES), planned_extents(book)
    shared = min(planned.get(pair) or usual.get(pair) or counts[pair[0]] for pair in pairs)
    return dict.fromkeys(pairs, shared)


def every_extent(book: Workbook) -> dict[Pair, int]:
    """Of the tables and the notebooks together."""
    extents = planned_extents(book)
    for names in IN_NOTEBOOKS if "spotless" in book.profile.parts else ():
        shown = shared_extents(book, ((MAIN, name) for name in names))
        extents |= {pair: max(count, extents.get(pair, 0)) for pair, count in shown.items()}
    return extents


def every_training(book: Workbook) -> list[Training]:
    """Each once, though several variants may name it."""
    return list(dict.fromkeys(chain(*trainings(book, every_extent(book)).values())))


def splats(book: Workbook, pairs: Iterable[Pair]) -> SplatRuns:
    return _run(book, shared_extents(book, pairs))


def main_splats(book: Workbook, names: Iterable[str]) -> dict[str, list[Run]]:
    return {name: runs for (_, name), runs in splats(book, ((MAIN, name) for name in names)).items()}


def all_splats(book: Workbook) -> SplatRuns:
    return _run(book, planned_extents(book))


def rival_renders(book: Workbook) -> dict[str, rivals.RivalRenders]:
    """By role. A rival's folder has a subfolder of renders for each capture, named as the capture is."""
    configs = {}
    for key, folder in book.profile.rivals.folders.items() if "spotless" in book.profile.parts else ():
        for number, source in enumerate(sources(book)):
            if not (renders := folder / source.files.name).is_dir():
                raise UserError(f"rivals.{key} needs its renders of each capture, but there is no folder {renders}.")
            config = rivals.RivalRenders(replace(source, clutter=None), renders, trunk_file("vgg"))
            configs[f"{RIVALS}/{RIVAL_NAMES[key]}/{number}"] = config
    return configs


def rival_runs(book: Workbook) -> dict[str, Run]:
    configs = rival_renders(book)
    return dict(zip(configs, book.store.run_all(rivals.rival_scores, configs.values()), strict=True))
