"""Checks on a profile that need the methods, made before a long run starts rather than hours into it."""

import os

from viewaudit.audit import needs, spotless_study, zero123_study
from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.audit.experiments.rivals import rival_pairs
from viewaudit.audit.workbook import Workbook
from viewaudit.data.point_clouds import find_shapes, read_shape
from viewaudit.data.render_folders import LIST, RenderedObject, objaverse_split
from viewaudit.devices import default_device
from viewaudit.errors import UserError, choose
from viewaudit.runs.profiles import Objects
from viewaudit.splatting.renderer import compiled_gsplat
from viewaudit.spotless.recipes import RECIPES
from viewaudit.weight_files import require_none
from viewaudit.zero123.checkpoints import model_config


def _check_objects(scored: ObjectSet, reconstructed: ObjectSet, chosen: Objects) -> None:
    if scored.folder and not scored.heaped:
        for index in scored.indices:
            scored.views(index, 16)
        for index in reconstructed.indices if scored.renders and scored.has_meshes else ():
            scored.mesh(index)
    for folder in filter(None, (chosen.point_e, chosen.mcc)):
        for index in reconstructed.indices:
            for file in find_shapes(folder, scored.stem(index)):
                read_shape(file)


def _check_zero123(book: Workbook) -> None:
    profile = book.profile
    model_config(profile.model).require_posed()
    if model_config(profile.base_model).posed:
        raise UserError("base_model must have no camera input, as 'small-base' and Image Variations have none.")
    objects = zero123_study.scored_objects(book)
    if len(objects.indices) * profile.objects.targets < 4:
        raise UserError("Fréchet distances need at least four views. Raise objects.targets, or give more objects.")
    _check_objects(objects, zero123_study.reconstructed_objects(book), profile.objects)
    if "scene-views" in zero123_study.planned_roles(book):
        scenes = zero123_study.scored_scenes(book)
        _check_objects(scenes, scenes, profile.scenes)
    if (root := profile.finetuning.folder) and "finetuning" in profile.parts:
        names, present = objaverse_split(root)[0][: profile.finetuning.objects], set(os.listdir(root))  # noqa: PTH208
        absent = [name for name in names if name not in present and not (root / name).is_dir()]
        require_none(absent, root / LIST, "lists a folder that is not there:")
        RenderedObject(root / names[0], "Objaverse").view(profile.finetuning.views - 1, 16)


def _check_spotless(book: Workbook) -> None:
    on_clean = {own[:2] for own in spotless_study.every_training(book) if own.on_clean_views}
    for key, source in needs.found_sources(book).items():
        if not source.read().clean and key in on_clean:
            raise UserError(
                f"{source.files.folder} has no photos with 'clean' in their names, which Table 1 trains on."
            )
    for config in spotless_study.rival_renders(book).values():
        rival_pairs(config)


def check_workbook(book: Workbook) -> None:
    """Fetches the networks, and reads all of the user's data once, but of the training renders only one."""
    profile = book.profile
    choose("recipe", profile.splatting.recipe, RECIPES)
    spotless_study.feature_choice(book)
    if missing := needs.missing_data(book):
        names = "; ".join(f"{own.name} (or {own.otherwise})" for own in missing)
        raise UserError(f"{profile.data} lacks {names}. With --dry-run, this command says how to get each.")
    _check_spotless(book)
    if "spotless" in profile.parts and not book.scheduler and default_device().type == "cuda":
        compiled_gsplat()
    for fetch in needs.network_finders(book):
        fetch()
    if "zero123" in profile.parts:
        _check_zero123(book)
