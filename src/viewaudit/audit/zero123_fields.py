"""Which fields a profile calls for. Each function fetches its runs from the store, or computes them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from viewaudit.audit import zero123_plan as plan
from viewaudit.audit.experiments import reconstruction
from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.audit.experiments.reconstruction import FIELD, Fields, PlainReconstruction, Reconstruction, canvas_for
from viewaudit.audit.method_names import DIET, INPUT_ONLY, SJC_I
from viewaudit.audit.workbook import Workbook
from viewaudit.runs.store import Run
from viewaudit.zero123.checkpoints import model_config, model_file, model_label
from viewaudit.zero123.diet import ENCODERS
from viewaudit.zero123.fitting import PAPER_SJC, Canvas, SjcConfig
from viewaudit.zero123.sjc import recipe_for

# Chosen by PSNR on YCB. With the small model's rate and smoothness, the grid fills with noise that fools the encoder.
DIET_RECIPE = SjcConfig(views_per_step=1, rate=0.3, grid_smoothness=0.03)
SECOND_PHOTOS: dict[str, Any] = {plan.RANDOM_PHOTO: "random", plan.CHOSEN_PHOTO: "disagreement"}


def _model(book: Workbook, method: str) -> Path | None:
    if method in (DIET, INPUT_ONLY):
        return None
    return model_file(book.profile.base_model if method == SJC_I else book.profile.model)


def field_recipe(book: Workbook, objects: ObjectSet, method: str) -> SjcConfig:
    """The regularisers keep the paper's ratio to the input view's weight, whatever that is in the model's recipe."""
    sizes, model = book.profile.reconstruction, _model(book, method)
    plain = DIET_RECIPE if method == DIET else SjcConfig()
    recipe = recipe_for(model_config(model)) if model else replace(plain, cameras=objects.cameras)
    if method in plan.REGULARISERS:
        scale, (smoothness, near) = recipe.input_weight / PAPER_SJC.input_weight, plan.REGULARISERS[method]
        recipe = replace(
            recipe,
            depth_smoothness=smoothness * scale * PAPER_SJC.depth_smoothness,
            near_view=near * scale * PAPER_SJC.near_view,
        )
    return replace(recipe, steps=sizes.steps, resolution=sizes.resolution)


def field_runs(book: Workbook, objects: ObjectSet, method: str) -> list[Run]:
    """`method` is one of the four that make fields, or a variant of SJC from the plan."""
    recipe, model = field_recipe(book, objects, method), _model(book, method)
    each = [objects.only(index) for index in objects.indices]
    if model:
        configs = [Reconstruction(model, one, recipe, SECOND_PHOTOS.get(method)) for one in each]
        return book.store.run_all(reconstruction.sjc_field, configs)
    encoder = book.profile.reconstruction.semantic_encoder if method == DIET else None
    files, size = ENCODERS[encoder].files() if encoder else (), model_config(book.profile.model).image_size
    plain = [PlainReconstruction(one, size, recipe, encoder, files) for one in each]
    return book.store.run_all(reconstruction.plain_field, plain)


def stored_fields(book: Workbook, objects: ObjectSet, *methods: str) -> tuple[Fields, ...]:
    def fields(method: str) -> Fields:
        return Fields(
            method, tuple(run.folder / FIELD for run in field_runs(book, objects, method)), _model(book, method)
        )

    return tuple(book.store.executor.each(fields, methods))


def field_canvas(book: Workbook, method: str) -> Canvas:
    return canvas_for(_model(book, method), model_config(book.profile.model).image_size)


def fields_setting(book: Workbook, methods: tuple[str, ...]) -> str:
    profile, sizes = book.profile, book.profile.reconstruction
    kind = "latents" if model_config(profile.model).vae else "colours"
    setting = f"{sizes.steps} SJC steps on a grid of {kind} of side {sizes.resolution}"
    notes = {
        SJC_I: f"SJC-I follows {model_label(model_file(profile.base_model))}",
        DIET: f"DietNeRF-style is a grid of colours, with {ENCODERS[sizes.semantic_encoder].label} on one view a step",
    }
    return setting + "".join(f" ({note})" for method, note in notes.items() if method in methods)
