"""Teaching the pose-free base model a camera control."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from viewaudit.data.views import training_views
from viewaudit.files import RESUME
from viewaudit.resume import ResumeFile
from viewaudit.zero123.checkpoints import load_model, save_model
from viewaudit.zero123.model import add_camera_control
from viewaudit.zero123.training import TrainingConfig, train

MODEL = "model.safetensors"


@dataclass(frozen=True)
class Finetuning:
    base: Path
    objects: int
    training: TrainingConfig
    views: int = 12


def finetune(config: Finetuning, folder: Path) -> dict[str, Any]:
    torch.manual_seed(config.training.seed)
    model = add_camera_control(load_model(config.base))
    data = training_views(config.objects, config.views, model.config.image_size, model.config.cameras)
    average, losses = train(model, data, config.training, ResumeFile(folder / RESUME))
    save_model(average, folder / MODEL, {"training": asdict(config.training), "objects": config.objects})
    parts = losses.chunk(200)
    return {"losses": [part.mean().item() for part in parts], "steps_per_loss": len(parts[0])}
