"""Which trainings a profile calls for. Each function fetches its runs from the store, or computes them."""

from dataclasses import replace
from pathlib import Path

from viewaudit.audit import zero123_plan as plan
from viewaudit.audit.experiments.finetuning import MODEL, Finetuning, finetune
from viewaudit.audit.workbook import Workbook
from viewaudit.data.render_folders import objaverse_split
from viewaudit.runs.fingerprints import Subfolders
from viewaudit.runs.store import Run
from viewaudit.zero123.checkpoints import model_config, model_file
from viewaudit.zero123.training import PAPER_TRAINING, TrainingConfig

BASE = "base"


def _finetuning(book: Workbook) -> Finetuning:
    """A released base gets the paper's optimiser, and ours gets our own."""
    sizes, base = book.profile.finetuning, model_file(book.profile.base_model)
    recipe = PAPER_TRAINING if model_config(base).vae else TrainingConfig(1, 1)
    training = replace(recipe, steps=sizes.steps, batch_size=sizes.batch_size)
    if sizes.folder is None:
        return Finetuning(base, sizes.objects, training, sizes.views)
    names = tuple(objaverse_split(sizes.folder)[0][: sizes.objects])
    return Finetuning(base, len(names), training, sizes.views, renders=Subfolders(sizes.folder, names))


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
    return {name: book.store.run(finetune, config) for name, config in ablation_configs(book).items()}
