"""Which SpotLessSplats runs a profile calls for. Each function fetches its runs from the store, or computes them."""

from collections.abc import Iterable
from dataclasses import replace

from viewaudit.audit import spotless_plan
from viewaudit.audit.experiments import rivals, scenes
from viewaudit.audit.splat_runs import FeatureChoice, run_splatting
from viewaudit.audit.spotless_plan import FULL, MAIN, RIVAL_NAMES, RIVALS, STUDIES, trains_on_clean_views, variants
from viewaudit.audit.workbook import Workbook
from viewaudit.data.capture_files import find_capture
from viewaudit.data.clutter import CaptureSource
from viewaudit.data.tabletop import Tabletop
from viewaudit.errors import UserError, choose
from viewaudit.metrics.perceptual import trunk_file
from viewaudit.runs.store import Run

SplatRuns = dict[tuple[str, str], list[Run]]  # by scene and variant: one run for each capture and seed


def sources(book: Workbook, scene: str = MAIN) -> list[CaptureSource]:
    sizes = book.profile.splatting
    if sizes.captures:
        found = [find_capture(folder, sizes.factor) for folder in sizes.captures]
        if len({files.name for files in found}) < len(found):  # tables group runs by name
            found = [replace(files, name=f"{files.name} ({number})") for number, files in enumerate(found, start=1)]
        return [CaptureSource(files, sizes.clutter, sizes.clutter_share) for files in found]

    def traced(layout: int) -> CaptureSource:
        config = spotless_plan.scenes(Tabletop(layout, sizes.occlusion, sizes.views, width=sizes.width))[scene]
        files = find_capture(book.store.run(scenes.tabletop, config).folder / scenes.CAPTURE, 1)
        return CaptureSource(replace(files, name=f"built-in {scene} tabletop {layout}"))

    return [traced(layout) for layout in range(sizes.scenes)]


def feature_choice(book: Workbook) -> FeatureChoice:
    return FeatureChoice(book.profile.splatting.features, book.profile.splatting.feature_side)


def planned_studies(book: Workbook) -> list[str]:
    """The profile's, less those whose scenes must be built in when the user has given captures."""
    sizes = book.profile.splatting
    chosen = {name: choose("study", name, STUDIES) for name in sizes.studies or STUDIES}
    return [name for name, pairs in chosen.items() if not sizes.captures or all(scene == MAIN for scene, _ in pairs)]


def splats(book: Workbook, pairs: Iterable[tuple[str, str]]) -> SplatRuns:
    """Left out: variants that need clean views that a capture lacks, or take away a part that the recipe lacks."""
    sizes, pairs = book.profile.splatting, list(dict.fromkeys(pairs))
    recipes, captures = variants(sizes.recipe, sizes.steps), {scene: sources(book, scene) for scene, _ in pairs}
    on_clean = {name for _, name in pairs if trains_on_clean_views(name) and not sizes.already_clean}
    left_out = {name for _, name in pairs if name.startswith(f"{FULL} no ") and recipes[name] == recipes[FULL]}
    if on_clean and not all(source.read().clean for source in captures[MAIN]):
        left_out |= on_clean
    return {
        (scene, name): [
            run_splatting(book.store, source, recipes[name], seed, feature_choice(book), name in on_clean)
            for source in captures[scene]
            for seed in range(sizes.seeds)
        ]
        for scene, name in pairs
        if name not in left_out
    }


def main_splats(book: Workbook, names: Iterable[str]) -> dict[str, list[Run]]:
    return {name: runs for (_, name), runs in splats(book, ((MAIN, name) for name in names)).items()}


def all_splats(book: Workbook) -> SplatRuns:
    pairs = [pair for study in planned_studies(book) for pair in STUDIES[study]]
    return splats(book, pairs + [(MAIN, FULL)] * bool(book.profile.rivals.folders))


def rival_runs(book: Workbook) -> dict[str, Run]:
    """By role. A rival's folder has a subfolder of renders for each capture, named as the capture's folder is."""
    runs = {}
    for key, folder in book.profile.rivals.folders.items():
        for number, source in enumerate(sources(book)):
            if not (renders := folder / source.files.name).is_dir():
                raise UserError(f"rivals.{key} needs its renders of each capture, but there is no folder {renders}.")
            config = rivals.RivalRenders(replace(source, clutter=None), renders, trunk_file("vgg"))
            runs[f"{RIVALS}/{RIVAL_NAMES[key]}/{number}"] = book.store.run(rivals.rival_scores, config)
    return runs
