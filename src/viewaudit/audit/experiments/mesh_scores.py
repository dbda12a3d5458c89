"""Cutting meshes from stored fields under several export rules, and scoring them. No optimisation is repeated."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.geometry.shapes import ellipsoid
from viewaudit.metrics.shapes import score_meshes
from viewaudit.zero123.field import VoxelField
from viewaudit.zero123.meshing import ExportRule, export_mesh

NO_SURFACE = {"chamfer": float("nan"), "iou": 0.0}


@dataclass(frozen=True)
class MeshScoring:
    objects: ObjectSet
    fields: tuple[tuple[str, tuple[Path, ...]], ...]  # each method, with one field for each object
    rules: tuple[ExportRule, ...]
    setting: str
    controls: bool = False  # add a sphere, and the true mesh against another sample of its own points


def mesh_scores(config: MeshScoring, _folder: Path) -> dict[str, Any]:
    rows = []
    for position, index in enumerate(config.objects.indices):
        truth, unit = config.objects.mesh(index), config.objects.name(index)
        for method, files in config.fields:
            field = VoxelField.from_grid(np.load(files[position]))
            for rule in config.rules:
                mesh = export_mesh(field, rule)
                scores = score_meshes(mesh, truth) if mesh else NO_SURFACE
                rows.append({"method": method, "unit": unit, **asdict(rule), **scores})
        if config.controls:
            controls = {"a sphere": ellipsoid((1, 1, 1), sides=48), "the true mesh": truth}
            rows += [{"method": name, "unit": unit, **score_meshes(mesh, truth)} for name, mesh in controls.items()]
    return {"setting": config.setting, "items": pd.DataFrame(rows).to_dict("list")}
