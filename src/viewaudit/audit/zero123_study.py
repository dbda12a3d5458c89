"""Which Zero-1-to-3 runs a profile calls for. Each function fetches its run from the store, or computes it."""

from dataclasses import replace
from pathlib import Path

from viewaudit.audit.experiments import finetuning, mesh_scores, novel_views, reconstruction, rescoring
from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.audit.workbook import Workbook
from viewaudit.data.mesh_files import find_meshes
from viewaudit.metrics.perceptual import trunk_file
from viewaudit.runs.store import Run
from viewaudit.zero123.checkpoints import model_file
from viewaudit.zero123.meshing import DEFAULT_RULE, PAPER_RULE, ExportRule
from viewaudit.zero123.sjc import SjcConfig
from viewaudit.zero123.training import TrainingConfig

BASE = "small-base"
SHAPE_METHODS = ("Zero-1-to-3", "SJC-I", "input view only")
SWEPT_THRESHOLDS = (0.5, 1.0, 2.0, 4.0, 8.0, 12.0, 16.0, 24.0, 32.0)


def scored_objects(book: Workbook) -> ObjectSet:
    objects = book.profile.objects
    if objects.folder is None:
        return ObjectSet(tuple(range(objects.count or objects.builtin)))
    return ObjectSet(tuple(range(len(find_meshes(objects.folder))))[: objects.count], objects.folder, objects.up)


def reconstructed_objects(book: Workbook) -> ObjectSet:
    objects = scored_objects(book)
    return objects.only(*objects.indices[: book.profile.reconstruction.objects])


def _views(book: Workbook, model: Path, methods: tuple[str, ...]) -> Run:
    files = model, model_file(BASE), trunk_file("vgg")
    config = novel_views.NovelViews(*files, scored_objects(book), book.profile.objects.targets, methods)
    return book.store.run(novel_views.novel_views, config)


def views(book: Workbook) -> Run:
    return _views(book, model_file(book.profile.model), novel_views.METHODS)


def finetuned(book: Workbook) -> Run:
    sizes = book.profile.finetuning
    config = finetuning.Finetuning(model_file(BASE), sizes.objects, TrainingConfig(sizes.steps, sizes.batch_size))
    return book.store.run(finetuning.finetune, config)


def finetuned_views(book: Workbook) -> Run:
    return _views(book, finetuned(book).folder / finetuning.MODEL, ("Zero-1-to-3", "flipped pose", "copy the input"))


def fields(book: Workbook, method: str = "Zero-1-to-3") -> list[Run]:
    sizes, objects = book.profile.reconstruction, reconstructed_objects(book)
    sjc = SjcConfig(sizes.steps, sizes.resolution, prior=method != "input view only")
    model = model_file(BASE if method == "SJC-I" else book.profile.model)
    configs = [reconstruction.Reconstruction(model, objects.only(index), sjc) for index in objects.indices]
    return [book.store.run(reconstruction.sjc_field, config) for config in configs]


def _mesh_scores(book: Workbook, methods: tuple[str, ...], rules: list[ExportRule], export: str) -> Run:
    sizes, objects = book.profile.reconstruction, reconstructed_objects(book)
    files = tuple((m, tuple(run.folder / reconstruction.FIELD for run in fields(book, m))) for m in methods)
    setting = (
        f"the model {Path(book.profile.model).stem} and {sizes.steps} SJC steps on an RGB grid of side "
        f"{sizes.resolution}, on {len(objects.indices)} {objects.label}; {export}; shape protocol viewaudit"
    )
    config = mesh_scores.MeshScoring(objects, files, tuple(rules), setting, controls=len(methods) > 1)
    return book.store.run(mesh_scores.mesh_scores, config)


def shapes(book: Workbook) -> Run:
    return _mesh_scores(book, SHAPE_METHODS, [DEFAULT_RULE], f"meshes cut at density {DEFAULT_RULE.threshold:g}")


def threshold_sweep(book: Workbook) -> Run:
    swept = [replace(DEFAULT_RULE, threshold=t, erosion=e) for e in (0.0, PAPER_RULE.erosion) for t in SWEPT_THRESHOLDS]
    return _mesh_scores(book, SHAPE_METHODS[:1], [*swept, PAPER_RULE], "swept export rules")


def rescored_views(book: Workbook) -> Run:
    run = views(book)
    predictions, truths = (run.folder / "views" / kind for kind in ("Zero-1-to-3", "truth"))
    setting = run.values["setting"].removesuffix("; protocol viewaudit")
    return book.store.run(rescoring.rescore, rescoring.Rescoring(predictions, truths, trunk_file("vgg"), setting))


def frechet_distances(book: Workbook) -> Run:
    return book.store.run(
        rescoring.frechet_study, rescoring.FrechetStudy(views(book).folder / "views", trunk_file("vgg"))
    )
