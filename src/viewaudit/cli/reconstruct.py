"""`viewaudit reconstruct` and `viewaudit mesh`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from viewaudit.cli.output import Out, Seed, tell
from viewaudit.cli.photo import Frame, Model, Photo, read_input, require_within
from viewaudit.errors import UserError

FIELD = "mesh-field.npy"
USUAL_ELEVATION = 20
Width = Annotated[float | None, typer.Option(min=0, max=0.5, help="The filter's width, where the object is 1 long.")]


def _write_mesh(field: Any, rule: Any, canvas: Any, out: Path) -> None:
    import numpy as np

    from viewaudit.data.images import write_animation, write_image
    from viewaudit.data.mesh_files import write_mesh
    from viewaudit.data.views import render_orbits
    from viewaudit.geometry.cameras import orbit_from_degrees
    from viewaudit.zero123.colouring import coloured
    from viewaudit.zero123.meshing import filtered_density

    volume = filtered_density(field, rule)
    if (surface := volume.surface(rule)) is None:
        raise UserError(
            f"The field has no surface at density {volume.level(rule):.3g}: after smoothing and erosion, its highest "
            f"is {volume.densities.max():.3g}. Lower the threshold or the erosion."
        )
    result = coloured(surface, field, canvas)
    for name in ("mesh.ply", "mesh.glb", "mesh.obj"):
        write_mesh(out / name, result)
        print(out / name)
    frames = render_orbits(result, orbit_from_degrees(USUAL_ELEVATION, np.arange(0, 360, 10), 1.85), 192)
    write_image(out / "mesh-turntable.png", np.concatenate(frames[::6], axis=1))
    write_animation(out / "mesh-turntable.webp", frames, milliseconds=100)
    tell(f"{len(result.faces):,} faces, cut at density {volume.level(rule):.3g}. See {out / 'mesh-turntable.png'}.")


def reconstruct(
    image: Photo,
    elevation: Annotated[
        float | None,
        typer.Option(help=f"Of the photo's camera, in degrees above the horizon. [default: {USUAL_ELEVATION}]"),
    ] = None,
    polar_angle: Annotated[float | None, typer.Option(help="Or in degrees down from the top.")] = None,
    model: Model = "small",
    steps: Annotated[int | None, typer.Option(min=1, help="[default: 200, or 10000 for the paper's model]")] = None,
    frame: Frame = 0,
    seed: Seed = 0,
    out: Out = Path(),
) -> None:
    """Turn one photo into mesh.ply, mesh.obj (z up) and mesh.glb (y up).

    The photographed side faces +x, unless a folder gives the camera: then the mesh is in that folder's frame.
    """
    import numpy as np

    from viewaudit.data.photos import BRIGHTEST
    from viewaudit.data.render_folders import WILD_RADIUS
    from viewaudit.geometry.cameras import orbit_from_degrees
    from viewaudit.zero123 import sjc
    from viewaudit.zero123.checkpoints import load_model, model_config
    from viewaudit.zero123.colouring import brighten
    from viewaudit.zero123.fitting import Known
    from viewaudit.zero123.meshing import default_rule

    if polar_angle is not None:
        if elevation is not None:
            raise UserError("--elevation and --polar-angle say the same thing. Give only one.")
        elevation = 90 - polar_angle
    config = model_config(model)
    if elevation is not None:
        require_within("--elevation", elevation, *config.cameras.elevation)
    source = read_input(image, frame, config.image_size, out, brightest=1 if config.vae else BRIGHTEST)
    orbit = source.orbit
    if orbit is None:
        orbit = orbit_from_degrees(USUAL_ELEVATION, 0, WILD_RADIUS if config.vae else config.cameras.middle_radius)
    if elevation is not None:
        orbit[0] = np.radians(90 - elevation)
    require_within("The camera's elevation", 90 - np.degrees(orbit[0]), *config.cameras.elevation)
    require_within("The camera's distance", orbit[2], *config.cameras.radius)

    loaded, recipe = load_model(model), sjc.recipe_for(config)
    recipe = replace(recipe, steps=steps or recipe.steps, seed=seed)
    field = sjc.reconstruct(loaded, Known(source.image[None], orbit[None]), recipe)
    if source.dimmed < 1:
        brighten(field, 1 / source.dimmed)
    field.save(out / FIELD)
    _write_mesh(field, default_rule(field.kind), sjc.canvas_of(loaded), out)


def mesh(
    field: Annotated[Path, typer.Argument(help=f"The {FIELD} that `reconstruct` wrote, or a run's field.npy.")],
    threshold: Annotated[
        float | None, typer.Option(min=0, help="A density, or with --paper a multiple of the mean.")
    ] = None,
    smoothing: Width = None,
    erosion: Width = None,
    paper: Annotated[bool, typer.Option(help="Start from the paper's rule, not from our default.")] = False,
    model: Annotated[str | None, typer.Option(help="For a field of latents: the model that made it.")] = None,
    out: Out = Path(),
) -> None:
    """Cut a stored field again, with no optimisation."""
    from viewaudit.zero123.checkpoints import load_model, model_config
    from viewaudit.zero123.field import LATENTS, VoxelField
    from viewaudit.zero123.meshing import PAPER_RULE, default_rule
    from viewaudit.zero123.sjc import canvas_of

    stored, canvas = VoxelField.load(field), None
    if stored.kind is LATENTS:
        if model is None or not model_config(model).vae:
            raise UserError(f"{field} holds latents. To colour its mesh, give the --model that made it.")
        canvas = canvas_of(load_model(model, "cpu"))
    rule = PAPER_RULE if paper else default_rule(stored.kind)
    if threshold is not None:
        rule = replace(rule, threshold=threshold, ceiling=None)
    smoothing, erosion = (
        rule.smoothing if smoothing is None else smoothing,
        rule.erosion if erosion is None else erosion,
    )
    _write_mesh(stored, replace(rule, smoothing=smoothing, erosion=erosion), canvas, out)
