"""`viewaudit views` and `viewaudit reconstruct`."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from viewaudit.cli.output import Out, Seed, tell
from viewaudit.errors import UserError

Photo = Annotated[Path, typer.Argument(help="A cut-out, or a photo on plain white.")]
Model = Annotated[str, typer.Option(help="small, or a checkpoint file.")]


def _require_within(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise UserError(f"{name} {value:g} is outside what this model was trained on, which is {low:g} to {high:g}.")


def _framed_input(photo: Path, size: int, out: Path) -> Any:
    """[3, size, size]. It is saved too, so that the user sees what the model saw."""
    import torch

    from viewaudit.data.images import write_image
    from viewaudit.data.photos import frame_photo

    framed = frame_photo(photo, size)
    write_image(out / f"{photo.stem}-framed.png", framed)
    return torch.from_numpy(framed).permute(2, 0, 1) / 255


def views(
    image: Photo,
    elevation_change: Annotated[float, typer.Option(help="Degrees. Positive raises the camera.")] = 0,
    azimuth_change: Annotated[float, typer.Option(help="Degrees. Positive moves the camera to its right.")] = 0,
    radius_change: Annotated[float, typer.Option(help="In object lengths. Positive moves away.")] = 0,
    model: Model = "small",
    seed: Seed = 0,
    out: Out = Path(),
) -> None:
    """Sample the view of an object from a moved camera."""
    import torch

    from viewaudit.data.images import write_image
    from viewaudit.zero123.checkpoints import load_model, model_config

    config = model_config(model)
    config.require_posed()
    for name, change, (low, high) in (
        ("--elevation-change", elevation_change, config.cameras.elevation),
        ("--radius-change", radius_change, config.cameras.radius),
    ):
        _require_within(name, change, low - high, high - low)
    source = _framed_input(image, config.image_size, out)
    move = [-math.radians(elevation_change), math.radians(azimuth_change % 360), radius_change]
    view = load_model(model).generate(source[None], torch.tensor([move]), seed)[0]
    path = out / f"{image.stem}-e{elevation_change:+g}-a{azimuth_change:+g}-r{radius_change:+g}-seed{seed}.png"
    write_image(path, view.permute(1, 2, 0).numpy())
    print(path)


def reconstruct(
    image: Photo,
    elevation: Annotated[float, typer.Option(help="The photo's camera, in degrees above the horizon.")] = 20,
    model: Model = "small",
    steps: Annotated[int, typer.Option(min=1)] = 200,
    seed: Seed = 0,
    out: Out = Path(),
) -> None:
    """Turn one photo into mesh.ply (z up) and mesh.glb (y up). The photographed side faces +x."""
    import numpy as np

    from viewaudit.data.images import write_image
    from viewaudit.data.mesh_files import write_mesh
    from viewaudit.data.views import render_orbits
    from viewaudit.geometry.cameras import orbit_from_degrees
    from viewaudit.zero123 import sjc
    from viewaudit.zero123.checkpoints import load_model, model_config
    from viewaudit.zero123.meshing import export_mesh

    config = model_config(model)
    _require_within("--elevation", elevation, *config.cameras.elevation)
    source = _framed_input(image, config.image_size, out)
    orbits = orbit_from_degrees(elevation, np.arange(0, 360, 60), config.cameras.middle_radius)
    mesh = export_mesh(sjc.reconstruct(load_model(model), source, orbits[0], sjc.SjcConfig(steps, seed=seed)))
    if mesh is None:
        raise UserError("The field has no surface. The object may be nearly white or very thin, or --steps too few.")
    for name in ("mesh.ply", "mesh.glb"):
        write_mesh(out / name, mesh)
        print(out / name)
    write_image(out / "mesh-turntable.png", np.concatenate(render_orbits(mesh, orbits, 192), axis=1))
    tell(f"{len(mesh.faces):,} faces. See {out / 'mesh-turntable.png'}.")
