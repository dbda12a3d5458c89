"""Optimising one object's field from its input view."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.data.images import write_image
from viewaudit.zero123.checkpoints import load_model
from viewaudit.zero123.field import VoxelField
from viewaudit.zero123.sjc import SjcConfig, reconstruct

FIELD = "field.npy"
SNAPSHOTS = (0.05, 0.15, 0.3, 0.6, 1.0)  # shares of the run after which the field is pictured from the side


@dataclass(frozen=True)
class Reconstruction:
    model: Path
    objects: ObjectSet  # of one object
    sjc: SjcConfig


def sjc_field(config: Reconstruction, folder: Path) -> dict[str, Any]:
    model, (index,) = load_model(config.model), config.objects.indices
    size = model.config.image_size
    views = config.objects.views(index, 0, size, model.config.cameras)
    image, orbit = views.images[0, 0], views.orbits[0, 0]
    pictured = sorted({int(share * (config.sjc.steps - 1)) for share in SNAPSHOTS})

    @torch.no_grad()
    def picture(step: int, field: VoxelField) -> None:
        if step in pictured:
            side = field.render(orbit[None] + (0, np.pi / 2, 0), size).images[0]
            write_image(folder / "progress" / f"{step + 1:05}.png", side.permute(1, 2, 0).cpu().numpy())

    field = reconstruct(model, torch.from_numpy(image).permute(2, 0, 1) / 255, orbit, config.sjc, picture)
    np.save(folder / FIELD, field.grid.detach().cpu().numpy())
    write_image(folder / "input.png", image)
    return {"object": config.objects.name(index), "orbit": orbit.tolist()}
