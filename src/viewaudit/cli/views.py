"""`viewaudit views`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from viewaudit.cli.output import Out, Seed
from viewaudit.cli.photo import Frame, Model, Photo, read_input, require_within
from viewaudit.errors import UserError

TURNTABLE_FRAMES = 24


def views(
    image: Photo,
    elevation_change: Annotated[float, typer.Option(help="Degrees. Positive raises the camera.")] = 0,
    azimuth_change: Annotated[float, typer.Option(help="Degrees. Positive moves the camera to its right.")] = 0,
    radius_change: Annotated[float, typer.Option(help="In object lengths. Positive moves away.")] = 0,
    turntable: Annotated[bool, typer.Option(help="Go on round the object from there, as an animation.")] = False,
    model: Model = "small",
    frame: Frame = 0,
    seed: Seed = 0,
    out: Out = Path(),
) -> None:
    """Sample the view of an object from a moved camera."""
    import torch

    from viewaudit.data.images import write_animation, write_image
    from viewaudit.data.photos import DEMO_SHARE, OBJECT_SHARE
    from viewaudit.zero123.checkpoints import load_model, model_config
    from viewaudit.zero123.pictures import to_pictures

    config = model_config(model)
    config.require_posed()
    for name, change, (low, high) in (
        ("--elevation-change", elevation_change, config.cameras.elevation),
        ("--radius-change", radius_change, config.cameras.radius),
    ):
        require_within(name, change, low - high, high - low)
    if not math.isfinite(azimuth_change):
        raise UserError(f"--azimuth-change must be a number of degrees, not {azimuth_change}.")
    source = read_input(image, frame, config.image_size, out, share=DEMO_SHARE if config.vae else OBJECT_SHARE)
    azimuths = [azimuth_change + 360 * turn / TURNTABLE_FRAMES for turn in range(TURNTABLE_FRAMES if turntable else 1)]
    moves = torch.tensor(
        [[-math.radians(elevation_change), math.radians(own % 360), radius_change] for own in azimuths]
    )
    pictures = to_pictures(load_model(model).generate(source.image.expand(len(moves), -1, -1, -1), moves, seed))
    stem = f"{source.name}-e{elevation_change:+g}-a{azimuth_change:+g}-r{radius_change:+g}-seed{seed}"
    if turntable:
        write_animation(path := out / f"{stem}-turntable.webp", pictures, milliseconds=160)
    else:
        write_image(path := out / f"{stem}.png", pictures[0])
    print(path)
