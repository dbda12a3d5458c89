"""Sampling novel views of test objects, beside the controls, and scoring them."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.data.images import to_uint8, write_image
from viewaudit.geometry.cameras import moves_between
from viewaudit.metrics.scoring import item_scores
from viewaudit.progress import progress
from viewaudit.zero123.checkpoints import load_model

# What each sampled method multiplies the true move by. Image Variations is the base model, which ignores it.
MOVE_FACTORS = {
    "Zero-1-to-3": (1, 1, 1),
    "flipped pose": (-1, -1, 1),
    "no move": (0, 0, 0),
    "Image Variations": (0, 0, 0),
}
METHODS = (*MOVE_FACTORS, "copy the input", "all white")


@dataclass(frozen=True)
class NovelViews:
    model: Path
    base: Path
    lpips_trunk: Path
    objects: ObjectSet
    targets: int
    methods: tuple[str, ...] = METHODS
    seed: int = 0


def view_file(folder: Path, kind: str, index: int, target: int) -> Path:
    """`kind` is a method, "input" or "truth"."""
    return folder / "views" / kind / f"{index:04}-{target:02}.png"


def novel_views(config: NovelViews, folder: Path) -> dict[str, Any]:
    model = load_model(config.model)
    size, band, indices = model.config.image_size, model.config.cameras, config.objects.indices
    views = [config.objects.views(index, config.targets, size, band) for index in indices]
    images, orbits = np.concatenate([v.images for v in views]), np.concatenate([v.orbits for v in views])
    inputs, truths = images[:, 0].repeat(config.targets, axis=0), np.concatenate(images[:, 1:])
    moves = moves_between(orbits[:, :1], orbits[:, 1:]).reshape(-1, 3)

    def predict(method: str) -> np.ndarray:
        if method not in MOVE_FACTORS:
            return {"copy the input": inputs, "all white": np.full_like(inputs, 255)}[method]
        sampler = load_model(config.base) if method == "Image Variations" else model
        sources = torch.from_numpy(inputs).permute(0, 3, 1, 2) / 255
        samples = sampler.generate(sources, torch.from_numpy(moves * MOVE_FACTORS[method]), config.seed)
        return to_uint8(samples.permute(0, 2, 3, 1).numpy())

    places = [(index, target) for index in indices for target in range(config.targets)]
    names = [name for name in map(config.objects.name, indices) for _ in range(config.targets)]
    predictions = {method: predict(method) for method in progress(config.methods, "sampling")}
    for kind, pictures in {"input": inputs, "truth": truths, **predictions}.items():
        for place, picture in zip(places, pictures, strict=True):
            write_image(view_file(folder, kind, *place), picture)
    items: dict[str, list[Any]] = defaultdict(list)
    for method, pictures in predictions.items():
        columns = {"method": [method] * len(names), "unit": names} | item_scores(zip(pictures, truths, strict=True))
        for name, column in columns.items():
            items[name] += column
    setting = (
        f"the model {config.model.stem} ({size} px, {model.config.sampling_steps} DDIM steps, "
        f"guidance {model.config.guidance:g}) on "
        f"{len(indices)} {config.objects.label}, {config.targets} targets each, one sample per view; protocol viewaudit"
    )
    return {"setting": setting, "items": items}
