"""Scoring shapes: meshes cut from stored fields, other methods' output files, and the controls."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.audit.experiments.reconstruction import Fields
from viewaudit.audit.method_names import POINT_E, SPHERE, TRUTH
from viewaudit.data.point_clouds import find_shapes, read_shape
from viewaudit.geometry.cameras import orbit_viewmats
from viewaudit.geometry.meshes import Mesh
from viewaudit.geometry.shapes import ellipsoid
from viewaudit.metrics.alignment import best_rotation
from viewaudit.metrics.shape_pairs import ShapePair, score_meshes
from viewaudit.metrics.shape_protocols import DEFAULT_SHAPE_PROTOCOL
from viewaudit.metrics.shapes import chamfer
from viewaudit.metrics.thin_parts import retention, thin_points
from viewaudit.progress import progress
from viewaudit.zero123.field import LATENTS, VoxelField
from viewaudit.zero123.meshing import DEFAULT_RULE, ExportRule, export_mesh, swept


@dataclass(frozen=True)
class MeshScoring:
    objects: ObjectSet
    fields: tuple[Fields, ...]
    latent_rule: ExportRule  # for fields of latents. Fields of colours get our default
    setting: str
    outputs: tuple[tuple[str, Path], ...] = ()  # other methods, each with its folder
    controls: bool = False  # add a sphere, and the true mesh against another sample of its own points


def surface_scores(mesh: Mesh | None, truth: Mesh) -> dict[str, float]:
    """Leaving out a field with no surface would reward it, so it scores as one point in the middle of the cube."""
    if mesh:
        return score_meshes(mesh, truth) | {"empty": 0}
    points = truth.surface_points(DEFAULT_SHAPE_PROTOCOL.count, np.random.default_rng(0))
    return {"chamfer": chamfer(np.zeros((1, 3)), points), "iou": 0.0, "empty": 1}


def _values(rows: list[dict[str, Any]], setting: str) -> dict[str, Any]:
    items = pd.DataFrame(rows)
    if empty := int(items.pop("empty").sum()):
        setting += f"; {empty} of {len(items)} meshes are empty, and score as one point in the middle"
    return {"setting": setting, "items": items.to_dict("list")}


def output_scores(method: str, files: list[Path], truth: Mesh, viewmat: np.ndarray) -> dict[str, float]:
    """The paper's rules: Chamfer from the cloud; IoU from Point-E's mesh, and from MCC's dense cloud directly."""
    shapes = sorted(map(read_shape, files), key=lambda shape: not shape.is_cloud)
    cloud, solid = shapes[0], shapes[-1] if method == POINT_E else shapes[0]
    rotation = best_rotation(cloud, truth, viewmat)
    of_cloud = ShapePair(cloud.rotated(rotation), truth)
    of_solid = of_cloud if solid is cloud else ShapePair(solid.rotated(rotation), truth)
    too_sparse = method == POINT_E and solid.is_cloud
    iou = float("nan") if too_sparse else of_solid.value(DEFAULT_SHAPE_PROTOCOL, "iou")
    return {"chamfer": of_cloud.value(DEFAULT_SHAPE_PROTOCOL, "chamfer"), "iou": iou}


def mesh_scores(config: MeshScoring, _folder: Path) -> dict[str, Any]:
    rows, objects = [], config.objects
    for position, index in enumerate(progress(objects.indices, "scoring shapes")):
        truth, scores = objects.mesh(index), {}
        for method in config.fields:
            field = VoxelField.load(method.files[position])
            mesh = export_mesh(field, config.latent_rule if field.kind is LATENTS else DEFAULT_RULE)
            scores[method.name] = surface_scores(mesh, truth)
        for name, folder in config.outputs:
            viewmat = orbit_viewmats(objects.views(index, 16).orbits[0])
            scores[name] = output_scores(name, find_shapes(folder, objects.stem(index)), truth, viewmat)
        if config.controls:
            controls = {SPHERE: ellipsoid((1, 1, 1), sides=48), TRUTH: truth}
            scores |= {name: surface_scores(mesh, truth) for name, mesh in controls.items()}
        rows += [{"method": name, "unit": objects.name(index), **own} for name, own in scores.items()]
    return _values(rows, config.setting)


@dataclass(frozen=True)
class ExportSweep:
    objects: ObjectSet
    fields: Fields
    rules: tuple[tuple[str, ExportRule], ...]  # each with a name, which several may share
    setting: str


def _sweep_scores(truth: Mesh, thin: np.ndarray, mesh: Mesh | None) -> dict[str, float]:
    return surface_scores(mesh, truth) | {"thin": retention(mesh, thin)}


def export_sweep(config: ExportSweep, _folder: Path) -> dict[str, Any]:
    """No optimisation is repeated, and rules that differ only in their threshold share the filtering too."""
    rows = []
    for index, file in zip(progress(config.objects.indices, "sweeping"), config.fields.files, strict=True):
        truth, field = config.objects.mesh(index), VoxelField.load(file)
        measured = swept(field, (rule for _, rule in config.rules), partial(_sweep_scores, truth, thin_points(truth)))
        for (name, rule), scores in zip(config.rules, measured, strict=True):
            choices = {"threshold": rule.threshold, "smoothing": rule.smoothing, "erosion": rule.erosion}
            rows.append({"method": name, "unit": config.objects.name(index), **choices, **scores})
    return _values(rows, config.setting)
