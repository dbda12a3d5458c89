"""Which trainings a profile calls for. Each function fetches its runs from the store, or computes them."""

from dataclasses import replace
from pathlib import Path

from viewaudit.audit import zero123_plan as plan
from viewaudit.audit.experiments.finetuning import MODEL, Finetuning, finetune
from viewaudit.audit.experiments.latents import LATENTS, Encoding, latents
from viewaudit.audit.workbook import Workbook
from viewaudit.data.render_folders import objaverse_split
from viewaudit.runs.fingerprints import Subfolders
from viewaudit.runs.store import Run
from viewaudit.zero123.checkpoints import model_config, model_file
from viewaudit.zero123.latent_cache import is_cacheable
from viewaudit.zero123.training import PAPER_TRAINING, TrainingConfig

BASE = "base"


def _finetuning(book: Workbook) -> Finetuning:
    """A released base gets the paper's optimiser and its views encoded, and ours gets our own optimiser."""
    sizes, base = book.profile.finetuning, model_file(book.profile.base_model)
    model = model_config(base)
    recipe = PAPER_TRAINING if model.vae else TrainingConfig(1, 1)
    training = replace(recipe, steps=sizes.steps, batch_size=sizes.batch_size)
    root = sizes.folder
    renders = Subfolders(root, tuple(objaverse_split(root)[0][: sizes.objects])) if root else None
    config = Finetuning(base, len(renders.names) if renders else sizes.objects, training, sizes.views, renders=renders)
    if not is_cacheable(model):
        return config
    encoded = book.store.run(latents, Encoding(base, config.objects, config.views, renders))
    return replace(config, latents=encoded.folder / LATENTS, renders=Subfolders(root, ()) if root else None)


def finetuned(book: Workbook) -> Run:
    return book.store.run(finetune, _finetuning(book))


def _miniature(book: Workbook, base: Path | None = None) -> Finetuning:
    """Its fine-tuning from `base`, or with none the training of that base."""
    sizes = book.profile.ablations
    training = TrainingConfig(sizes.steps, sizes.batch_size, full_batch=sizes.batch_size)
    if base:
        return Finetuning(base, sizes.objects, replace(training, seed=1))
    training = replace(training, steps=max(1, round(plan.PRETRAINING_SHARE * sizes.steps)))
    return Finetuning(plan.MINIATURE, sizes.objects, training, first_object=plan.PRETRAINING_OBJECTS_FROM)


def ablation_configs(book: Workbook) -> dict[str, Finetuning]:
    """Equal total compute needs a base whose training is part of the study."""
    own_base = book.profile.ablations.miniature
    pretraining = _miniature(book)
    full = _miniature(book, book.store.run(finetune, pretraining).folder / MODEL) if own_base else _finetuning(book)
    configs = {name: replace(full, objects=max(1, full.objects // part)) for name, part in plan.DATA_SIZES.items()}
    configs[plan.SCRATCH] = replace(full, from_scratch=True)
    if own_base:
        longer = replace(full.training, steps=full.training.steps + pretraining.training.steps)
        configs |= {plan.LONGER_SCRATCH: replace(full, from_scratch=True, training=longer), BASE: pretraining}
    return configs | {name: replace(full, changes=changes) for name, changes in plan.CONDITIONING.items()}


def ablations(book: Workbook) -> dict[str, Run]:
    configs = ablation_configs(book)
    return dict(zip(configs, book.store.run_all(finetune, configs.values()), strict=True))
