"""Checks on a profile that need the methods, made before a long run starts rather than hours into it."""

from viewaudit.audit import spotless_study, zero123_study
from viewaudit.audit.workbook import Workbook
from viewaudit.errors import UserError, choose
from viewaudit.spotless.recipes import RECIPES
from viewaudit.zero123.checkpoints import model_config


def check_workbook(book: Workbook) -> None:
    """Reads all of the user's data once."""
    profile = book.profile
    model_config(profile.model).require_posed()
    choose("recipe", profile.splatting.recipe, RECIPES)
    spotless_study.feature_choice(book)
    spotless_study.planned_studies(book)
    objects = zero123_study.scored_objects(book)
    if len(objects.indices) * profile.objects.targets < 4:
        raise UserError("Fréchet distances need at least four views. Raise objects.targets, or give more objects.")
    if objects.folder:
        for index in objects.indices:
            objects.mesh(index)
    if profile.splatting.captures:
        for source in spotless_study.sources(book):
            source.read()
