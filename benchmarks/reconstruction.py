"""The field's kernel against its plain twin, forward and backward; then the small model on one view and object."""

from functools import partial

import numpy as np
import torch
from timing import heading, median_milliseconds

from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.geometry.cameras import CameraBand
from viewaudit.zero123 import load_model
from viewaudit.zero123.colouring import coloured
from viewaudit.zero123.field import VoxelField
from viewaudit.zero123.meshing import export_mesh
from viewaudit.zero123.sjc import reconstruct

ORBITS = CameraBand().sample(np.random.default_rng(0), 3)


def ball(resolution: int) -> VoxelField:
    field, offsets = VoxelField(resolution), torch.linspace(-0.6, 0.6, resolution) ** 2
    field.grid.data[0] = torch.where(offsets[:, None, None] + offsets[:, None] + offsets < 0.4**2, 5, -10)
    return field


def render_and_back(field: VoxelField, size: int, plain: bool) -> None:
    field.render(ORBITS, size, weights=plain).features.sum().backward()


if __name__ == "__main__":
    heading(__doc__)
    for resolution, size in ((32, 64), (100, 128)):
        for name, field in {"fog": VoxelField(resolution), "a ball": ball(resolution)}.items():
            ours, plain = median_milliseconds(
                *(partial(render_and_back, field, size, p) for p in (False, True)), rounds=5
            )
            case = f"{name:6} {resolution:3}³, 3 views of {size:3} px"
            print(f"{case}: {ours:5.1f} ms against {plain:5.1f}, ratio {ours / plain:.2f}")

    model, known = load_model(), ObjectSet((), 0, CameraBand()).views(2000, 64)

    def one_object() -> None:
        field = reconstruct(model, known)
        coloured(export_mesh(field), field)

    (view,) = median_milliseconds(lambda: model.generate(known.images, torch.tensor([[0.1, 1.0, 0.0]])))
    print(f"one view: {view / 1000:.2f} s; one object: {median_milliseconds(one_object, rounds=1)[0] / 1000:.1f} s")
