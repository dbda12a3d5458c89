"""Checks on a profile that need the methods, made before a long run starts rather than hours into it."""

from viewaudit.audit import spotless_study, zero123_study
from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.audit.workbook import Workbook
from viewaudit.data.point_clouds import find_shapes, read_shape
from viewaudit.data.render_folders import RenderedObject, objaverse_split
from viewaudit.errors import UserError, choose
from viewaudit.metrics.features import network_file
from viewaudit.runs.profiles import Objects
from viewaudit.spotless.recipes import RECIPES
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
    if root := profile.finetuning.folder:
        RenderedObject(root / objaverse_split(root)[0][0], "Objaverse").view(profile.finetuning.views - 1, 16)


def check_workbook(book: Workbook) -> None:
    """Reads all of the user's data once, but of the training renders only one."""
    profile = book.profile
    choose("recipe", profile.splatting.recipe, RECIPES)
    spotless_study.feature_choice(book)
    spotless_study.planned_studies(book)
    _check_zero123(book)
    if profile.splatting.captures:
        for source in spotless_study.sources(book):
            source.read()
    spotless_study.rival_runs(book)
    network_file(profile.zero123.frechet_network)
