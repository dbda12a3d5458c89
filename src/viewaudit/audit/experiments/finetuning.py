"""Training a view model: from a base that has no camera control, or from random weights."""

from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch

from viewaudit.data.render_folders import RenderFolders
from viewaudit.data.views import training_views
from viewaudit.devices import default_device
from viewaudit.files import RESUME
from viewaudit.processes import launch, process_count
from viewaudit.resume import ResumeFile
from viewaudit.runs.fingerprints import Subfolders
from viewaudit.zero123.checkpoints import load_model, save_model
from viewaudit.zero123.config import ModelConfig
from viewaudit.zero123.latent_cache import CachedViews
from viewaudit.zero123.model import ViewModel, add_camera_control
from viewaudit.zero123.training import TrainingConfig, TrainingData, train

MODEL = "model.safetensors"


@dataclass(frozen=True)
class Finetuning:
    base: Path | ModelConfig  # a configuration starts from random weights
    objects: int
    training: TrainingConfig
    views: int = 12
    first_object: int = 0  # among the built-in ones
    renders: Subfolders | None = None  # in Objaverse's layout; None: built-in objects
    changes: dict[str, Any] = field(default_factory=dict)  # to the base's configuration
    from_scratch: bool = False  # keep only the base's frozen networks
    latents: Path | None = None  # the views, encoded. They are read instead, so `renders` need list no folders


def _data(config: Finetuning, model: ModelConfig) -> TrainingData:
    if config.latents:
        return CachedViews(config.latents, config.objects, model)
    if config.renders is None:
        return training_views(config.objects, config.views, model.image_size, model.cameras, config.first_object)
    return RenderFolders(config.renders.root, config.renders.names[: config.objects], config.views, model.image_size)


def _starting_model(config: Finetuning) -> ViewModel:
    if not isinstance(config.base, Path):
        return ViewModel(config.base).to(default_device())
    model = add_camera_control(load_model(config.base), **config.changes)
    if config.from_scratch:
        frozen = {name: weight for name, weight in model.named_parameters() if not weight.requires_grad}
        model = ViewModel(model.config).to(model.device)
        model.load_state_dict(frozen, strict=False)
    return model


def _finetune(config: Finetuning, folder: Path, accelerator: Any = None) -> dict[str, Any]:
    torch.manual_seed(config.training.seed)
    model = _starting_model(config)
    data = _data(config, model.config)
    average, losses = train(model, data, config.training, ResumeFile(folder / RESUME), accelerator)
    if not accelerator or accelerator.is_main_process:
        save_model(average, folder / MODEL, {"training": asdict(config.training), "objects": data.counts[0]})
    parts = losses.chunk(200)
    return {"losses": [part.mean().item() for part in parts], "steps_per_loss": len(parts[0])}


def finetune(config: Finetuning, folder: Path) -> dict[str, Any]:
    """Under accelerate, on every GPU. A small model stays here unless asked: its whole step is one CUDA graph."""
    count = process_count(every_gpu=bool(config.latents))
    if count == 1 and not config.latents:
        return _finetune(config, folder)
    return launch(partial(_finetune, config, folder), count, folder)
