"""Do a model's samples agree: between seeds, and round a loop of views?"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.stats import spearmanr
from torch import Tensor

from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.audit.method_names import CHAINED, DIRECT, RESAMPLED, SEEN, SURFACE, UNSEEN
from viewaudit.data.images import write_image
from viewaudit.geometry.cameras import orbit_centres, orbit_viewmats, pinhole
from viewaudit.geometry.meshes import Mesh
from viewaudit.geometry.raycast import RayCaster
from viewaudit.geometry.rays import pixel_rays
from viewaudit.metrics.pixels import mean_squared_error, psnr_from_error
from viewaudit.progress import progress
from viewaudit.zero123.checkpoints import load_model
from viewaudit.zero123.disagreement import SEEDS, several_samples, squared_disagreement
from viewaudit.zero123.pictures import to_pictures

FEWEST_PIXELS = 20  # a smaller region has no score
HOPS = 8


@dataclass(frozen=True)
class Consistency:
    model: Path
    objects: ObjectSet
    setting: str


def picture_file(folder: Path, index: int, kind: str, number: int) -> Path:
    return folder / "views" / f"{index:04}" / f"{kind} {number}.png"


def _save(folder: Path, index: int, rows: dict[str, Tensor]) -> None:
    for kind, images in rows.items():
        for number, picture in enumerate(to_pictures(images)):
            write_image(picture_file(folder, index, kind, number), picture)


def surface_regions(mesh: Mesh, source: np.ndarray, targets: np.ndarray, size: int) -> dict[str, np.ndarray]:
    """[T, size, size] bool each: the pixels of the `targets` [T, 3] whose surface the `source` [3] saw, or did not."""
    caster, on_surface, hidden = RayCaster(mesh), [], []
    for viewmat in orbit_viewmats(targets):
        origin, directions = pixel_rays(viewmat, pinhole(size, size), size, size)
        hits = caster.first_hits(origin, directions.reshape(-1, 3))
        lifted = hits.points - 1e-3 * directions.reshape(-1, 3)
        on_surface.append(hits.faces >= 0)
        hidden.append(caster.blocked(lifted, orbit_centres(source) - lifted))
    surface, unseen = (np.reshape(own, (-1, size, size)) for own in (on_surface, hidden))
    return {SEEN: surface & ~unseen, UNSEEN: surface & unseen, SURFACE: surface}


def hidden_sides(config: Consistency, folder: Path) -> dict[str, Any]:
    """`disagreement` is between two samples and `error` between one and the truth, as root mean squares in [0, 1]."""
    model, objects, rows = load_model(config.model), config.objects, []
    size = model.config.image_size
    for index in progress(objects.indices, "sampling"):
        images, orbits = objects.views(index, size)
        samples, truths = several_samples(model, images[0], orbits[0], orbits[1:]), images[1:]
        apart, wrong = squared_disagreement(samples).numpy(), (samples - truths).square().mean(dim=(0, 2)).numpy()
        mean_wrong = (samples.mean(dim=0) - truths).square().mean(dim=1).numpy()
        regions = surface_regions(objects.mesh(index), orbits[0], orbits[1:], size)
        for name, region in regions.items():
            if region.sum() >= FEWEST_PIXELS:
                sizes = {
                    "disagreement": float(apart[region].mean()) ** 0.5,
                    "error": float(wrong[region].mean()) ** 0.5,
                }
                correlation = float(spearmanr(apart[region], mean_wrong[region]).statistic)
                rows.append({"method": name, "unit": objects.name(index), **sizes, "correlation": correlation})
        target = int(regions[UNSEEN].sum(axis=(1, 2)).argmax())
        maps = np.stack([regions[UNSEEN][target], 3 * apart[target] ** 0.5, 3 * wrong[target] ** 0.5])
        pictured = {"seed": samples[:, target], "truth": images[[0, 1 + target]]}
        _save(folder, index, pictured | {"map": torch.from_numpy(maps)[:, None].expand(-1, 3, -1, -1)})
    setting = f"{config.setting} on {objects.label}, {objects.targets} targets each, {SEEDS} samples per view"
    return {"setting": setting, "items": pd.DataFrame(rows).to_dict("list")}


def view_loop(config: Consistency, folder: Path) -> dict[str, Any]:
    """Once round each object in equal hops. Resampling without moving shows what repeated sampling alone loses."""
    model, objects = load_model(config.model), config.objects
    size, turns = model.config.image_size, np.outer(np.arange(HOPS + 1) * 2 * np.pi / HOPS, (0, 1, 0))
    truths = torch.stack(
        [objects.views(index, size, objects.views(index, size).orbits[0] + turns).images for index in objects.indices]
    )
    inputs = truths[:, 0]
    paths: dict[str, list[Tensor]] = {DIRECT: [inputs], CHAINED: [inputs], RESAMPLED: [inputs]}
    for hop in progress(range(1, HOPS + 1), "sampling"):
        for name, move in {DIRECT: turns[hop], CHAINED: turns[1], RESAMPLED: turns[0]}.items():
            sources = inputs if name == DIRECT else paths[name][-1]
            paths[name].append(model.generate(sources, torch.from_numpy(move).expand(len(inputs), 3), seed=hop))
    rows = []
    for position, index in enumerate(objects.indices):
        drawn = {name: torch.stack([images[position] for images in path]) for name, path in paths.items()}
        _save(folder, index, drawn | {"truth": truths[position]})
        for name, images in drawn.items():
            wanted = truths[position, [0] * (HOPS + 1)] if name == RESAMPLED else truths[position]
            pairs = zip(*(to_pictures(own[1:]) / np.float32(255) for own in (images, wanted)), strict=True)
            psnrs = [psnr_from_error(mean_squared_error(*pair)) for pair in pairs]
            scores = {f"psnr_{360 * hop // HOPS}": psnr for hop, psnr in enumerate(psnrs, start=1)}
            rows.append({"method": name, "unit": objects.name(index), **scores})
    setting = f"{config.setting} on {objects.label}, in {HOPS} hops round each; protocol viewaudit"
    return {"setting": setting, "items": pd.DataFrame(rows).to_dict("list")}
