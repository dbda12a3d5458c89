"""Retrain both shipped checkpoints from built-in objects alone: `python -m viewaudit.zero123.shipped OUT`."""

import argparse
import time
from dataclasses import asdict
from pathlib import Path

import torch

from viewaudit.data.views import ObjectViews, training_views
from viewaudit.devices import default_device
from viewaudit.resume import ResumeFile
from viewaudit.zero123.checkpoints import load_model, save_model
from viewaudit.zero123.config import ModelConfig
from viewaudit.zero123.model import ViewModel, add_camera_control
from viewaudit.zero123.training import TrainingConfig, train

VIEWS_PER_OBJECT = 12


def train_stage(model: ViewModel, data: ObjectViews, config: TrainingConfig, path: Path) -> None:
    resume_path, started = path.with_suffix(".resume"), time.monotonic()
    resumed = resume_path.exists()
    average, losses = train(model, data, config, ResumeFile(resume_path, every_seconds=120))
    notes = {
        "training": asdict(config),
        "objects": len(data.images),
        "views_per_object": VIEWS_PER_OBJECT,
        "hardware": torch.cuda.get_device_name() if model.device.type == "cuda" else "CPU",
        "torch": torch.__version__,
        "seconds": None if resumed else round(time.monotonic() - started),
        "losses": [round(part.mean().item(), 5) for part in losses.chunk(100)],
    }
    save_model(average, path, notes)
    resume_path.unlink(missing_ok=True)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="where the checkpoints go; run again to resume")
    parser.add_argument("--objects", type=int, default=160_000, help="each takes 147 kB on the host and the device")
    parser.add_argument("--base-steps", type=int, default=2_500)
    parser.add_argument("--steps", type=int, default=58_500)
    parser.add_argument("--batch-size", type=int, default=512)
    options = parser.parse_args(arguments)

    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    config, device = ModelConfig(posed=False), default_device()
    data = training_views(options.objects, VIEWS_PER_OBJECT, config.image_size, config.cameras)
    base, tuned = options.out / "small-base.safetensors", options.out / "small.safetensors"
    if not base.exists():
        train_stage(ViewModel(config).to(device), data, TrainingConfig(options.base_steps, options.batch_size), base)
    if not tuned.exists():
        recipe = TrainingConfig(options.steps, options.batch_size, seed=1, compile=device.type == "cuda")
        train_stage(add_camera_control(load_model(base)), data, recipe, tuned)


if __name__ == "__main__":
    main()
