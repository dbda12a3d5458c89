"""How many runs a profile makes from an empty store, and roughly how much disk they take. It needs no data."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from viewaudit.audit import needs, spotless_study, zero123_study
from viewaudit.audit import zero123_plan as plan
from viewaudit.audit.method_names import FIELD_METHODS, OURS
from viewaudit.audit.splat_runs import FILES, needs_points
from viewaudit.audit.spotless_plan import MAIN, UNCLUTTERED
from viewaudit.audit.workbook import Workbook
from viewaudit.data.images import find_images
from viewaudit.data.mesh_files import find_meshes
from viewaudit.data.render_folders import LIST, find_rendered_objects, objaverse_split
from viewaudit.networks import absence
from viewaudit.runs.profiles import Objects, Profile
from viewaudit.spotless.extractors import PATCH
from viewaudit.zero123.checkpoints import model_config, model_file
from viewaudit.zero123.config import PAPER_MODEL, ModelConfig
from viewaudit.zero123.latent_cache import cached_view_bytes

GAUSSIAN_BYTES = 4 * 59
# The released code ends its 30,000 steps on Patio-High with 0.86 million, and gsplat on MipNeRF360 with 3.2 million.
GAUSSIANS_PER_STEP, ON_MIPNERF360 = 29, 108
USUAL_VIEWS, USUAL_PIXELS = 250, 504 * 378  # of a capture that is not here yet
SD_FEATURE_BYTES = 4 * 1280 * 50 * 50
PNG_BYTES = 1.5  # for each pixel
MODEL_BYTES = {True: 2.5e9, False: 1.4e7}  # with a VAE and without, in float16
UNFINISHED_BYTES = 2 * 4 * 4 * 860e6  # two copies of a full-size UNet's weights, average and moments, while saving


class Batch(NamedTuple):
    what: str
    runs: int
    size: float  # in bytes, of them all


class _Tested(NamedTuple):
    total: int
    on_renders: bool
    has_meshes: bool


def _tested(chosen: Objects) -> _Tested:
    """A folder that is not here yet is taken to hold renders with their meshes."""
    if chosen.folder is None or not (chosen.folder.is_dir() and any(chosen.folder.iterdir())):
        return _Tested(chosen.count or chosen.builtin, chosen.folder is not None, True)
    renders = find_rendered_objects(chosen.folder)
    count = len((renders or find_meshes(chosen.folder))[: chosen.count])
    return _Tested(count, bool(renders), all(own.has_mesh for own in renders))


def _model(name: str) -> ModelConfig:
    return PAPER_MODEL if absence(lambda: model_file(name)) else model_config(name)


def _training_objects(folder: Path | None, limit: int) -> int:
    return min(limit, len(objaverse_split(folder)[0])) if folder and (folder / LIST).is_file() else limit


def _trainings(profile: Profile, ablated: bool) -> Iterator[Batch]:
    sizes, base = profile.finetuning, _model(profile.base_model)
    objects, size = _training_objects(sizes.folder, sizes.objects), MODEL_BYTES[bool(base.vae)]
    if base.vae:
        yield Batch("encodings of the training views", 1, objects * sizes.views * cached_view_bytes(base))
    miniature = profile.ablations.miniature
    scales = {
        max(1, (profile.ablations.objects if miniature else objects) // part) for part in plan.DATA_SIZES.values()
    }
    varied = ablated * (len(scales) + len(plan.CONDITIONING) + 1)  # and one from scratch
    full_size = 1 if miniature else max(varied, 1)
    what = f"fine-tunings of {sizes.steps:,} steps at batch {sizes.batch_size:,}"
    yield Batch(what, full_size, full_size * size + bool(base.vae) * UNFINISHED_BYTES)
    if miniature and ablated:
        yield Batch("trainings of the miniature", varied + 2, varied * 2e6)  # and its base, and a longer one


def _zero123(profile: Profile) -> Iterator[Batch]:
    objects, scenes, model = _tested(profile.objects), _tested(profile.scenes), _model(profile.model)
    roles = zero123_study.possible_roles(profile, objects.on_renders, objects.has_meshes, scenes.has_meshes)
    if tunes := "finetuning" in profile.parts:
        yield from _trainings(profile, "training" in roles)
    as_ours = {plan.BOTH if model.vae else plan.NEITHER, plan.ONE_PHOTO}
    counts = {"objects": min(objects.total, profile.reconstruction.objects), "scenes": scenes.total}
    fields = sum(
        counts[kind] * len({OURS if own in as_ours else own for own in methods})
        for kind, methods in zero123_study.field_methods(roles).items()
    )
    fields += len(FIELD_METHODS) * objects.on_renders  # of a built-in object, which notebook 05 can turn round
    sizes = profile.reconstruction
    yield Batch(f"fields of {sizes.steps:,} steps", fields, fields * 4 * (4 + bool(model.vae)) * sizes.resolution**3)
    images = 32 * objects.total * profile.objects.targets  # each view is saved by about as many methods and controls
    yield Batch("sets of views, and their scores", len(roles) + tunes, images * PNG_BYTES * model.image_size**2)


def _spotless(book: Workbook) -> Iterator[Batch]:
    sizes, found = book.profile.splatting, needs.found_sources(book)
    planned = spotless_study.every_training(book)
    captures, built_in = {own[:2] for own in planned}, not (sizes.captures or spotless_study.paper_scenes(book))
    usual, pixels = (sizes.views, 0.75 * sizes.width**2) if built_in else (USUAL_VIEWS, USUAL_PIXELS)
    views = {key: len(find_images(found[key].files.images)) if key in found else usual for key in captures}
    if built_in:
        yield Batch("built-in scenes", len(captures), 2 * sum(views.values()) * PNG_BYTES * pixels)
    if unposed := sum(map(needs_points, found.values())):
        yield Batch("triangulations", unposed, 0.0)
    feature_bytes = {"sd21": SD_FEATURE_BYTES, "dinov2": 2 * 384 * 0.75 * (sizes.feature_side / PATCH) ** 2}
    if extracted := {key: kind for key, kind in needs.feature_kinds(book).items() if kind != FILES}:
        size = sum(views[key] * feature_bytes[kind] for key, kind in extracted.items())
        yield Batch("feature extractions", len(extracted), size)
    per_step = sum(ON_MIPNERF360 if own.scene == UNCLUTTERED else GAUSSIANS_PER_STEP for own in planned)
    pictures = sum(views[own[:2]] for own in planned) * pixels / 2  # each view's mask, and the test views' renders
    yield Batch(
        f"splatting runs of {sizes.steps:,} steps", len(planned), per_step * sizes.steps * GAUSSIAN_BYTES + pictures
    )
    if rivals := len(book.profile.rivals.folders) * spotless_study.capture_counts(book)[MAIN]:
        yield Batch("scorings of rivals' renders", rivals, 0.0)


def workload(book: Workbook) -> list[Batch]:
    parts = book.profile.parts
    return [*(_zero123(book.profile) if "zero123" in parts else ()), *(_spotless(book) if "spotless" in parts else ())]
