"""Training Gaussians on one capture, and scoring their test views and masks."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from viewaudit.data.captures import DISTRACTOR, Capture
from viewaudit.data.clutter import CaptureSource
from viewaudit.data.images import to_uint8, write_image
from viewaudit.files import RESUME
from viewaudit.metrics.scoring import item_scores
from viewaudit.resume import ResumeFile
from viewaudit.splatting.gaussians import Gaussians
from viewaudit.splatting.training import Plugin, recoloured, train
from viewaudit.spotless.features import FeatureFiles
from viewaudit.spotless.masks import RobustFilter
from viewaudit.spotless.recipes import Recipe, build_plugins
from viewaudit.spotless.residuals import colour_residuals

PLY = "splats.ply"
CURVE_POINTS = 40


@dataclass(frozen=True)
class Splatting:
    source: CaptureSource
    recipe: Recipe
    features: Path | None
    lpips_trunk: Path
    seed: int = 0
    on_clean_views: bool = False


def splat(config: Splatting, folder: Path) -> dict[str, Any]:
    capture = config.source.read()
    if config.on_clean_views:
        capture = replace(capture, train=capture.clean)
    features = FeatureFiles(config.features) if config.features else None
    plugins = build_plugins(config.recipe, len(capture.train), features, config.seed)
    gaussians, errors, counts, seconds = train(
        capture, config.recipe.splat, plugins, config.seed, ResumeFile(folder / RESUME)
    )

    with torch.no_grad():
        coefficients = recoloured(gaussians.coefficients(), plugins, None)
        renders = [to_uint8(gaussians.render(view, coefficients)[0].cpu().numpy()) for view in capture.test]
    gaussians.write_ply(folder / PLY, coefficients)
    for view, render in zip(capture.test, renders, strict=True):
        write_image(folder / "renders" / f"{view.name}.png", render)
        write_image(folder / "references" / f"{view.name}.png", view.image)
    height, width, _ = capture.test[0].image.shape
    return {
        "split": capture.split,
        "size": [width, height],
        "training_views": len(capture.train),
        "occlusion": capture.occlusion,
        "gaussians": len(gaussians),
        "training_seconds": seconds,
        "curves": {
            "steps": np.cumsum([len(part) for part in errors.chunk(CURVE_POINTS)]).tolist(),
            "error": [part.mean().item() for part in errors.chunk(CURVE_POINTS)],
            "gaussians": [part[-1].item() for part in counts.chunk(CURVE_POINTS)],
        },
        "mask": _final_masks(capture, gaussians, plugins, folder),
        "items": {"view": [view.name for view in capture.test]}
        | item_scores(zip(renders, (view.image for view in capture.test), strict=True)),
    }


@torch.no_grad()
def _final_masks(capture: Capture, gaussians: Gaussians, plugins: list[Plugin], folder: Path) -> dict[str, float]:
    """Saves each training view's inlier probability, and scores those under one half against the true distractors."""
    mask = next((plugin for plugin in plugins if isinstance(plugin, RobustFilter)), None)
    if mask is None:
        return {}
    shares, counts = [], np.zeros(3)
    for index, view in enumerate(capture.train):
        rendered, _ = gaussians.render(view, recoloured(gaussians.coefficients(), plugins, index))
        residuals = colour_residuals(rendered - torch.from_numpy(view.image).to(rendered) / 255)
        probability = mask.inlier_probability(index, residuals).cpu().numpy()
        write_image(folder / "masks" / f"{view.name}.png", probability)
        masked = probability < 0.5
        shares.append(masked.mean())
        if view.truth is not None:
            counts += [(masked & (view.truth == DISTRACTOR)).sum(), masked.sum(), (view.truth == DISTRACTOR).sum()]
    scores, (both, found, true) = {"share": float(np.mean(shares))}, counts
    if true:
        scores |= {"iou": both / (found + true - both), "precision": both / max(found, 1), "recall": both / true}
    return scores
