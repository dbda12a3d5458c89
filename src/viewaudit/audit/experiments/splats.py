"""Training Gaussians on one capture, and scoring their test views, masks and leakage."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from viewaudit.audit import previews
from viewaudit.data.captures import Capture
from viewaudit.data.clutter import CaptureSource
from viewaudit.data.images import write_image
from viewaudit.files import RESUME
from viewaudit.metrics.distractors import Leakage, MaskScores
from viewaudit.metrics.scoring import item_scores
from viewaudit.resume import ResumeFile
from viewaudit.splatting.gaussians import Gaussians
from viewaudit.splatting.training import Plugin, recoloured, train
from viewaudit.spotless.features import FeatureFiles
from viewaudit.spotless.masks import RobustFilter
from viewaudit.spotless.recipes import Recipe, build_plugins
from viewaudit.spotless.residuals import colour_residuals

PLY = "splats.ply"
CURVE_POINTS = 20


@dataclass(frozen=True)
class Features:
    label: str
    folder: Path


@dataclass(frozen=True)
class Splatting:
    source: CaptureSource
    recipe: Recipe
    features: Features | None
    lpips_trunk: Path
    seed: int = 0
    on_clean_views: bool = False
    previews: bool = False


def splat(config: Splatting, folder: Path) -> dict[str, Any]:
    given = config.source.read()
    capture = replace(given, train=given.clean) if config.on_clean_views else given
    names = [view.name for view in capture.train]
    features = FeatureFiles.in_folder(config.features.folder, names) if config.features else None
    plugins = build_plugins(config.recipe, len(capture.train), features, config.seed)
    trained = train(capture, config.recipe.splat, plugins, config.seed, ResumeFile(folder / RESUME))
    gaussians = trained.gaussians

    with torch.no_grad():
        coefficients = recoloured(gaussians, plugins, None)
    gaussians.write_ply(folder / PLY, coefficients)
    renders = [gaussians.picture(view, coefficients) for view in capture.test]
    for view, render in zip(capture.test, renders, strict=True):
        write_image(folder / "renders" / f"{view.name}.png", render)
        write_image(folder / "references" / f"{view.name}.png", view.image)
    height, width, _ = capture.test[0].image.shape
    values = {
        "split": capture.split,
        "size": [width, height],
        "training_views": len(capture.train),
        "occlusion": capture.occlusion,
        "gaussians": len(gaussians),
        "training_seconds": trained.seconds,
        "curves": {
            "steps": np.cumsum([len(part) for part in trained.errors.chunk(CURVE_POINTS)]).tolist(),
            "error": [round(part.mean().item(), 5) for part in trained.errors.chunk(CURVE_POINTS)],
            "gaussians": [part[-1].item() for part in trained.counts.chunk(CURVE_POINTS)],
        },
        "mask": _final_masks(capture, gaussians, plugins, folder / "masks"),
        "leakage": _leakage(given, gaussians, plugins, own_appearance=False),
        "absorbed": _leakage(given, gaussians, plugins, True) if config.recipe.appearance and capture is given else {},
        "items": {"view": [view.name for view in capture.test]}
        | item_scores(zip(renders, (view.image for view in capture.test), strict=True)),
    }
    if config.previews:
        previews.write_previews(folder, capture, renders, lambda view: gaussians.picture(view, coefficients), values)
    return values


@torch.no_grad()
def _final_masks(capture: Capture, gaussians: Gaussians, plugins: list[Plugin], folder: Path) -> dict[str, float]:
    """Saves each training view's inlier probability, and scores those under one half against the true distractors."""
    mask = next((plugin for plugin in plugins if isinstance(plugin, RobustFilter)), None)
    if mask is None:
        return {}
    shares, scores = [], MaskScores()
    for index, view in enumerate(capture.train):
        rendered, _ = gaussians.render(view, recoloured(gaussians, plugins, index))
        residuals = colour_residuals(rendered - torch.from_numpy(view.image).to(rendered) / 255)
        probability = mask.inlier_probability(index, residuals).cpu().numpy()
        write_image(folder / f"{view.name}.png", probability)
        shares.append((probability < 0.5).mean())
        if view.truth is not None:
            scores.add(probability < 0.5, view.truth)
    return {"share": float(np.mean(shares))} | scores.values()


@torch.no_grad()
def _leakage(capture: Capture, gaussians: Gaussians, plugins: list[Plugin], own_appearance: bool) -> dict[str, float]:
    """Over the training views that have a true mask and a clean twin. For a model of clean views, it is the floor."""
    twins, leakage = {view.viewmat.tobytes(): view for view in capture.clean}, Leakage()
    exported = recoloured(gaussians, plugins, None)
    for index, view in enumerate(capture.train):
        if view.truth is not None and (twin := twins.get(view.viewmat.tobytes())):
            coefficients = recoloured(gaussians, plugins, index) if own_appearance else exported
            leakage.add(gaussians.picture(view, coefficients), view.image, twin.image, view.truth)
    return leakage.values()
