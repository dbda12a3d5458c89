"""Optimising one object's field from its input view."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.data.images import write_image
from viewaudit.devices import default_device
from viewaudit.files import RESUME
from viewaudit.geometry.cameras import orbit_from_degrees
from viewaudit.resume import ResumeFile
from viewaudit.zero123.checkpoints import load_model
from viewaudit.zero123.diet import ENCODERS, semantic_prior
from viewaudit.zero123.disagreement import most_uncertain
from viewaudit.zero123.field import VoxelField
from viewaudit.zero123.fitting import Canvas, Known, Prior, SjcConfig, fit_field
from viewaudit.zero123.model import ViewModel
from viewaudit.zero123.pictures import to_pictures
from viewaudit.zero123.sjc import ScorePrior, canvas_of

FIELD = "field.npy"
SNAPSHOTS = (0.05, 0.15, 0.3, 0.6, 1.0)  # shares of the run after which the field is pictured from the side
CANDIDATE_TURNS = np.arange(45, 360, 45)  # degrees from the input, for a second photo


@dataclass(frozen=True)
class Fields:
    """One method's stored fields, one for each object."""

    name: str
    files: tuple[Path, ...]
    model: Path | None = None  # whose canvas they were fitted on


@dataclass(frozen=True)
class Reconstruction:
    model: Path
    objects: ObjectSet  # of one object
    sjc: SjcConfig
    second_photo: Literal["random", "disagreement"] | None = None


@dataclass(frozen=True)
class PlainReconstruction:
    """With no view model: DietNeRF-style, or with no `encoder` from the input view alone."""

    objects: ObjectSet
    size: int
    recipe: SjcConfig
    encoder: str | None = None
    encoder_files: tuple[Path, ...] = ()


def canvas_for(model: Path | None, size: int) -> Canvas:
    """To draw stored fields on. With no model, they are colours at that `size`."""
    return canvas_of(load_model(model, "cpu")) if model else Canvas(size)


def _input_view(objects: ObjectSet, size: int) -> Known:
    (index,) = objects.indices
    images, orbits = objects.views(index, size)
    return Known(images[:1].to(default_device()), orbits[:1])


def _with_second_photo(model: ViewModel, known: Known, config: Reconstruction) -> Known:
    """The candidates keep the input's distance, or the nearest would win just by having the most pixels."""
    (index,), (orbit,) = config.objects.indices, known.orbits
    rng = np.random.default_rng([config.sjc.seed, index])
    elevations = rng.uniform(*config.objects.cameras.elevation, len(CANDIDATE_TURNS))
    candidates = orbit_from_degrees(elevations, np.degrees(orbit[1]) + CANDIDATE_TURNS, orbit[2])
    at_random = config.second_photo == "random"
    chosen = rng.integers(len(candidates)) if at_random else most_uncertain(model, known.images[0], orbit, candidates)
    images, orbits = config.objects.views(index, model.config.image_size, np.stack([orbit, candidates[chosen]]))
    return Known(images.to(model.device), orbits)


def _fit(known: Known, prior: Prior | None, canvas: Canvas, config: SjcConfig, folder: Path) -> dict[str, Any]:
    pictured = {int(share * (config.steps - 1)) for share in SNAPSHOTS}

    def picture(step: int, field: VoxelField) -> None:
        if step in pictured:
            side = canvas.images(field, known.orbits[:1] + np.array([0, np.pi / 2, 0]))
            write_image(folder / "progress" / f"{step + 1:05}.png", to_pictures(side[0]))

    fit_field(known, prior, canvas, config, picture, ResumeFile(folder / RESUME)).save(folder / FIELD)
    for name, image in zip(("input.png", "second.png"), known.images, strict=False):
        write_image(folder / name, to_pictures(image))
    return {"orbit": known.orbits[0].tolist(), "other_orbits": known.orbits[1:].tolist()}


def sjc_field(config: Reconstruction, folder: Path) -> dict[str, Any]:
    model = load_model(config.model)
    known = _input_view(config.objects, model.config.image_size)
    if config.second_photo:
        known = _with_second_photo(model, known, config)
    values = _fit(known, ScorePrior(model, known, config.sjc), canvas_of(model), config.sjc, folder)
    return {"object": config.objects.name(*config.objects.indices), **values}


def plain_field(config: PlainReconstruction, folder: Path) -> dict[str, Any]:
    known, prior = _input_view(config.objects, config.size), None
    if config.encoder:
        settings, weights = config.encoder_files
        prior = semantic_prior(ENCODERS[config.encoder].load(settings, weights, default_device()), known.images[0])
    values = _fit(known, prior, Canvas(config.size), config.recipe, folder)
    return {"object": config.objects.name(*config.objects.indices), **values}
