"""Checks on a profile that need the methods, made before a long run starts rather than hours into it."""

from viewaudit.data.colmap import find_capture
from viewaudit.data.mesh_files import find_meshes
from viewaudit.errors import choose
from viewaudit.runs.profiles import Profile
from viewaudit.spotless.recipes import RECIPES
from viewaudit.zero123.checkpoints import model_header


def check_profile(profile: Profile) -> None:
    model_header(profile.model)
    choose("recipe", profile.splatting.recipe, RECIPES)
    if profile.objects.folder:
        find_meshes(profile.objects.folder)
    for folder in profile.splatting.captures:
        find_capture(folder, profile.splatting.factor)
