"""Drawing novel views of test objects, by sampling or from stored fields, and scoring them beside the controls."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.spatial.distance import cdist
from torch import Tensor
from torch.nn import functional

from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.audit.experiments.reconstruction import Fields, canvas_for
from viewaudit.audit.method_names import COPY, WHITE, folder_name
from viewaudit.data.images import write_image
from viewaudit.geometry.cameras import moves_between
from viewaudit.metrics.scoring import item_scores
from viewaudit.progress import progress
from viewaudit.zero123.checkpoints import load_model
from viewaudit.zero123.field import VoxelField
from viewaudit.zero123.pictures import to_pictures


@dataclass(frozen=True)
class Sampler:
    name: str
    model: Path
    move_factors: tuple[int, int, int] = (1, 1, 1)  # what the true move is multiplied by
    changes: dict[str, Any] = field(default_factory=dict)  # to the model's way of sampling


@dataclass(frozen=True)
class NovelViews:
    objects: ObjectSet
    size: int  # at which views are scored
    samplers: tuple[Sampler, ...]
    lpips_trunk: Path
    setting: str
    fields: tuple[Fields, ...] = ()
    seed: int = 0


def view_file(folder: Path, kind: str, index: int, target: int) -> Path:
    """`kind` is a method, "input" or "truth"."""
    return folder / "views" / folder_name(kind) / f"{index:04}-{target:02}.png"


def retrieved(predictions: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """[T, H, W, 3] each -> [T] bool: is a prediction nearer to its own true view than to the object's other ones?"""
    distances = cdist(*(own.reshape(len(own), -1) for own in (predictions, truths)))
    return distances.argmin(axis=1) == np.arange(len(truths))


def _predictions(config: NovelViews, inputs: Tensor, orbits: np.ndarray) -> Iterator[tuple[str, Tensor]]:
    """Each method's images [N × T, 3, H, W], at its own size. `orbits` is [N, 1 + T, 3]."""
    objects, moves = config.objects, moves_between(orbits[:, :1], orbits[:, 1:]).reshape(-1, 3)
    for sampler in progress(config.samplers, "sampling"):
        model, sources = load_model(sampler.model), inputs
        model.config = replace(model.config, **sampler.changes)
        if (size := model.config.image_size) != config.size:
            sources = torch.stack([objects.views(index, size).images[0] for index in objects.indices])
        sources = sources.repeat_interleave(objects.targets, dim=0)
        yield sampler.name, model.generate(sources, torch.from_numpy(moves * sampler.move_factors), config.seed)
    for method in config.fields:
        canvas = canvas_for(method.model, config.size)
        stored = zip(map(VoxelField.load, method.files), orbits[:, 1:], strict=True)
        yield method.name, torch.cat([canvas.images(*own) for own in stored])
    yield COPY, inputs.repeat_interleave(objects.targets, dim=0)
    yield WHITE, torch.ones(len(moves), *inputs.shape[1:])


def novel_views(config: NovelViews, folder: Path) -> dict[str, Any]:
    objects = config.objects
    views = [objects.views(index, config.size) for index in objects.indices]
    images, orbits = torch.stack([own.images for own in views]), np.stack([own.orbits for own in views])
    truths, places = to_pictures(images[:, 1:]), [(i, t) for i in objects.indices for t in range(objects.targets)]

    def save(kind: str, pictures: np.ndarray) -> None:
        for place, picture in zip(places, pictures, strict=True):
            write_image(view_file(folder, kind, *place), picture)

    save("input", to_pictures(images[:, 0]).repeat(objects.targets, axis=0))
    save("truth", np.concatenate(truths))
    scores = []
    for method, drawn in _predictions(config, images[:, 0], orbits):
        pictures = to_pictures(functional.interpolate(drawn, config.size, mode="bilinear", antialias=True))
        save(method, pictures)
        columns = {"method": method, "unit": [objects.name(index) for index, _ in places]}
        found = np.concatenate(list(map(retrieved, pictures.reshape(truths.shape), truths))).astype(float)
        measured = item_scores(zip(pictures, np.concatenate(truths), strict=True))
        scores.append(pd.DataFrame({**columns, **measured, "retrieved": found}))
    setting = f"{config.setting} on {objects.label}, {objects.targets} targets each, one sample per view"
    return {"setting": f"{setting}; protocol viewaudit", "items": pd.concat(scores).to_dict("list")}
