"""The Zero-1-to-3 scores that a profile calls for. Each function fetches its run from the store, or computes it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain, product

from viewaudit.audit import zero123_plan as plan
from viewaudit.audit import zero123_trainings
from viewaudit.audit.experiments import consistency, fid_row, frechet_hypotheses, mesh_scores, rescoring
from viewaudit.audit.experiments.finetuning import MODEL
from viewaudit.audit.experiments.novel_views import NovelViews, Sampler, novel_views
from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.audit.experiments.reconstruction import Fields
from viewaudit.audit.method_names import (
    DIET,
    FIELD_METHODS,
    FLIPPED,
    MCC,
    OURS,
    POINT_E,
    SHAPE_METHODS,
    SJC_I,
    STILL,
    VARIATIONS,
)
from viewaudit.audit.workbook import Workbook
from viewaudit.audit.zero123_fields import field_runs, fields_setting, stored_fields
from viewaudit.errors import choose
from viewaudit.metrics.features import network_file
from viewaudit.metrics.perceptual import trunk_file
from viewaudit.runs.profiles import Objects, Profile
from viewaudit.runs.store import Run
from viewaudit.zero123.checkpoints import model_config, model_file, model_label
from viewaudit.zero123.field import COLOURS, LATENTS
from viewaudit.zero123.meshing import DEFAULT_RULE, PAPER_RULE, PAPER_SCENE_RULE, ExportRule, default_rule

FLIP, STAY = (-1, -1, 1), (0, 0, 0)


def _object_set(book: Workbook, chosen: Objects) -> ObjectSet:
    builtin = tuple(range(chosen.count or chosen.builtin))
    objects = ObjectSet(builtin, chosen.targets, model_config(book.profile.model).cameras, chosen.folder, chosen.up)
    return objects.only(*objects.whole_folder().indices[: chosen.count]) if chosen.folder else objects


def scored_objects(book: Workbook) -> ObjectSet:
    return _object_set(book, book.profile.objects)


def reconstructed_objects(book: Workbook) -> ObjectSet:
    objects = scored_objects(book)
    return objects.only(*objects.indices[: book.profile.reconstruction.objects])


def pictured_objects(book: Workbook) -> ObjectSet:
    """For pictures from any camera: the reconstructed objects, or if those are finished renders, a built-in one."""
    objects = reconstructed_objects(book)
    return replace(objects, indices=(0,), folder=None) if objects.renders else objects


def scored_scenes(book: Workbook) -> ObjectSet:
    """With no folder of scenes, they are heaps of the profile's own meshes, or of built-in objects."""
    scenes, objects = _object_set(book, book.profile.scenes), scored_objects(book)
    if scenes.folder:
        return scenes
    return replace(scenes, heaped=True, folder=None if objects.renders else objects.folder, up=objects.up)


def _sampling_setting(model: str, label: str | None = None) -> str:
    config = model_config(model)
    sizes = f"{config.image_size} px, {config.sampling_steps} DDIM steps, guidance {config.guidance:g}"
    return f"the model {label or model_label(model_file(model))} ({sizes})"


def _both_models(book: Workbook) -> str:
    return f"{_sampling_setting(book.profile.model)}, Image Variations by {_sampling_setting(book.profile.base_model)},"


def _views(book: Workbook, objects: ObjectSet, samplers: list[Sampler], setting: str, *fields: Fields) -> Run:
    """At the size, and from the cameras, of the first sampler's model."""
    first = model_config(samplers[0].model)
    objects, trunk = replace(objects, cameras=first.cameras), trunk_file("vgg")
    return book.store.run(novel_views, NovelViews(objects, first.image_size, tuple(samplers), trunk, setting, fields))


def views(book: Workbook) -> Run:
    """Every scored object, with the controls."""
    model, base = model_file(book.profile.model), model_file(book.profile.base_model)
    samplers = [Sampler(OURS, model), Sampler(FLIPPED, model, FLIP), Sampler(STILL, model, STAY)]
    samplers.append(Sampler(VARIATIONS, base, STAY))
    return _views(book, scored_objects(book), samplers, _both_models(book))


def baseline_views(book: Workbook, objects: ObjectSet | None = None) -> Run:
    """Two baselines need a field for each object, so all methods are compared on the reconstructed objects alone."""
    objects, profile = objects or reconstructed_objects(book), book.profile
    samplers = [Sampler(OURS, model_file(profile.model)), Sampler(VARIATIONS, model_file(profile.base_model), STAY)]
    setting = f"{_both_models(book)} and {fields_setting(book, (SJC_I, DIET))},"
    return _views(book, objects, samplers, setting, *stored_fields(book, objects, SJC_I, DIET))


def sampling_views(book: Workbook) -> Run:
    model = model_file(book.profile.model)
    samplers = [Sampler(name, model, changes=changes) for name, changes in plan.SAMPLING.items()]
    return _views(book, scored_objects(book), samplers, f"the model {model_label(model)}")


def finetuned_views(book: Workbook) -> Run:
    model = zero123_trainings.finetuned(book).folder / MODEL
    samplers = [Sampler(OURS, model), Sampler(FLIPPED, model, FLIP)]
    return _views(book, scored_objects(book), samplers, _sampling_setting(str(model), "fine-tuned here"))


def training_views(book: Workbook) -> Run:
    runs = zero123_trainings.ablations(book)
    models = {name: run.folder / MODEL for name, run in runs.items()}
    base = models.pop(zero123_trainings.BASE, None) or model_file(book.profile.base_model)
    samplers = [Sampler(name, model) for name, model in models.items()]
    samplers += [Sampler(FLIPPED, models[plan.ALL_OBJECTS], FLIP), Sampler(VARIATIONS, base, STAY)]
    full = runs[plan.ALL_OBJECTS].config
    source = f"objects from {full['renders']['name']}" if full["renders"] else "built-in objects"
    label = (
        f"of one training for each row, for {full['training']['steps']:,} steps of {full['training']['batch_size']} "
        f"on up to {full['objects']:,} {source}"
    )
    return _views(book, scored_objects(book), samplers, _sampling_setting(str(models[plan.ALL_OBJECTS]), label))


def _shapes_setting(book: Workbook, objects: ObjectSet, export: str, methods: tuple[str, ...] = ()) -> str:
    model, fields = model_label(model_file(book.profile.model)), fields_setting(book, methods)
    return f"the model {model} and {fields}, on {objects.label}; {export}; shape protocol viewaudit"


def _mesh_scores(
    book: Workbook, objects: ObjectSet, methods: tuple[str, ...], rule: ExportRule, rivals: Objects | None = None
) -> Run:
    """With `rivals`, the controls and any of their output files are scored too."""
    folders = {POINT_E: rivals.point_e, MCC: rivals.mcc} if rivals else {}
    outputs = tuple((name, folder) for name, folder in folders.items() if folder)
    export = f"colours cut at density {DEFAULT_RULE.threshold:g}"
    export += f", and latents at {rule.threshold:g} times the mean" * bool(model_config(book.profile.model).vae)
    export += "; output files turned to their best fit to the truth" * bool(outputs)
    fields, setting = stored_fields(book, objects, *methods), _shapes_setting(book, objects, export, methods)
    config = mesh_scores.MeshScoring(objects, fields, rule, setting, outputs, controls=bool(rivals))
    return book.store.run(mesh_scores.mesh_scores, config)


def shapes(book: Workbook) -> Run:
    return _mesh_scores(book, reconstructed_objects(book), SHAPE_METHODS, PAPER_RULE, book.profile.objects)


def scene_shapes(book: Workbook) -> Run:
    return _mesh_scores(book, scored_scenes(book), SHAPE_METHODS, PAPER_SCENE_RULE, book.profile.scenes)


def _variant_shapes(methods: tuple[str, ...], book: Workbook) -> Run:
    return _mesh_scores(book, reconstructed_objects(book), methods, PAPER_RULE)


def export_sweep(book: Workbook) -> Run:
    rules = [
        (plan.SWEPT, ExportRule(threshold, smoothing=smoothing, erosion=erosion))
        for smoothing, erosion, threshold in product(plan.SMOOTHINGS, plan.EROSIONS, plan.THRESHOLDS)
    ]
    rules += [(plan.PAPER_EXPORT, PAPER_RULE), (plan.NOT_ERODED, replace(PAPER_RULE, erosion=0.0))]
    rules.append((plan.DEFAULT_EXPORT, default_rule(LATENTS if model_config(book.profile.model).vae else COLOURS)))
    objects = reconstructed_objects(book)
    (fields,), setting = stored_fields(book, objects, OURS), _shapes_setting(book, objects, "swept export rules")
    return book.store.run(mesh_scores.export_sweep, mesh_scores.ExportSweep(objects, fields, tuple(rules), setting))


def _consistency(experiment: Callable[..., dict[str, object]], book: Workbook) -> Run:
    model = book.profile.model
    return book.store.run(
        experiment, consistency.Consistency(model_file(model), scored_objects(book), _sampling_setting(model))
    )


def _drawn_with(run: Run) -> str:
    return run.values["setting"].removesuffix("; protocol viewaudit")


def _methods_of(run: Run) -> tuple[str, ...]:
    return tuple(dict.fromkeys(run.values["items"]["method"]))


def rescored_views(book: Workbook) -> Run:
    run = views(book)
    config = rescoring.Rescoring(run.folder / "views", (OURS,), trunk_file("vgg"), _drawn_with(run))
    return book.store.run(rescoring.rescore, config)


def ranked_views(book: Workbook) -> Run:
    run = baseline_views(book)
    config = rescoring.Rescoring(run.folder / "views", _methods_of(run), trunk_file("vgg"), _drawn_with(run))
    return book.store.run(rescoring.rankings, config)


def frechet_distances(book: Workbook) -> Run:
    row, more, network = baseline_views(book), views(book), book.profile.zero123.frechet_network
    config = frechet_hypotheses.FrechetStudy(
        row.folder / "views", _methods_of(row), more.folder / "views", network, network_file(network), _drawn_with(row)
    )
    return book.store.run(frechet_hypotheses.frechet_study, config)


def _fids(role: str, book: Workbook) -> Run:
    run = EVIDENCE[role](book)
    return book.store.run(
        fid_row.fid_row, fid_row.FidRow(run.folder / "views", _methods_of(run), network_file("inception"))
    )


# By the role that each has in a manifest.
EVIDENCE: dict[str, Callable[[Workbook], Run]] = {
    "views": views,
    "baselines": baseline_views,
    "shapes": shapes,
    "protocols": rescored_views,
    "rankings": ranked_views,
    "frechet": frechet_distances,
    "sampling": sampling_views,
    "hidden": partial(_consistency, consistency.hidden_sides),
    "loop": partial(_consistency, consistency.view_loop),
    "thresholds": export_sweep,
    "scene-views": lambda book: baseline_views(book, scored_scenes(book)),
    "scene-shapes": scene_shapes,
    "regularisers": partial(_variant_shapes, tuple(plan.REGULARISERS)),
    "next-photo": partial(_variant_shapes, plan.PHOTOS),
    "training": training_views,
    **{name: partial(_fids, role) for role, name in plan.FID_OF.items()},
}


def possible_roles(profile: Profile, on_renders: bool, object_meshes: bool, scene_meshes: bool) -> list[str]:
    """Those of the profile's studies, less any that need what the user's renders lack: new cameras, or meshes."""
    impossible = [*plan.NEEDS_NEW_CAMERAS * on_renders, *plan.NEEDS_MESHES * (not object_meshes)]
    impossible += ["scene-shapes"] * (not scene_meshes) + ["training"] * ("finetuning" not in profile.parts)
    chosen = plan.STUDIES if profile.zero123.studies is None else profile.zero123.studies
    roles = chain(plan.ALWAYS, *(choose("study", name, plan.STUDIES) for name in chosen))
    possible = [role for role in roles if role not in impossible and "zero123" in profile.parts]
    with_fid = profile.zero123.frechet_network == "inception"
    return possible + [name for role, name in plan.FID_OF.items() if role in possible and with_fid]


def planned_roles(book: Workbook) -> list[str]:
    if not (asked := possible_roles(book.profile, False, True, True)):
        return []
    objects, scene_meshes = scored_objects(book), "scene-shapes" in asked and scored_scenes(book).has_meshes
    return possible_roles(book.profile, bool(objects.renders), objects.has_meshes, scene_meshes)


def field_methods(roles: list[str]) -> dict[str, list[str]]:
    """For objects and for scenes."""
    variants = [*plan.REGULARISERS] * ("regularisers" in roles) + [*plan.PHOTOS] * ("next-photo" in roles)
    kinds = {"objects": ("baselines", [*FIELD_METHODS, *variants]), "scenes": ("scene-views", [*FIELD_METHODS])}
    return {kind: methods for kind, (role, methods) in kinds.items() if role in roles}


def all_runs(book: Workbook) -> dict[str, Run]:
    """The evidence by role, and then the fields and trainings behind it."""
    roles = planned_roles(book)
    runs = dict(zip(roles, book.store.executor.each(lambda role: EVIDENCE[role](book), roles), strict=True))
    for kind, methods in field_methods(roles).items():
        objects = reconstructed_objects(book) if kind == "objects" else scored_scenes(book)
        for method in methods:
            runs |= {f"fields/{kind}/{method}/{n}": run for n, run in enumerate(field_runs(book, objects, method))}
    if "training" in roles:
        runs |= {f"trainings/{name}": run for name, run in zero123_trainings.ablations(book).items()}
    return runs
