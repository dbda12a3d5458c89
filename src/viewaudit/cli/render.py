"""`viewaudit data render`."""

from pathlib import Path
from typing import Annotated

import typer

from viewaudit.cli.output import Out, Seed, tell
from viewaudit.errors import UserError


def render(
    meshes: Annotated[Path, typer.Argument(help="A GLB, glTF, OBJ, PLY or STL file, or a folder of them.")],
    out: Out,
    views: Annotated[int, typer.Option(min=2, max=1000, help="Of each object.")] = 12,
    size: Annotated[int, typer.Option(min=16, max=2048, help="In pixels.")] = 256,
    up: Annotated[str | None, typer.Option(help="The files' up axis. [default: y for glTF, and otherwise z]")] = None,
    whole_sphere: Annotated[
        bool, typer.Option(help="The paper's cameras, not the small model's -10 to 50 degrees of elevation.")
    ] = False,
    seed: Seed = 0,
) -> None:
    """Render meshes to training views, in Objaverse's layout. Run it again to resume, or to add objects."""
    from viewaudit.data.render_folders import LIST, objaverse_split
    from viewaudit.data.render_sets import Rendering, render_set

    outcome = render_set(meshes, out, Rendering(views, size, up, seed, whole_sphere))
    axis = up or "y in glTF and otherwise z"
    tell(f"Objects rendered, with {axis} up: {outcome.rendered}. Finished earlier: {outcome.skipped}.")
    if (out / LIST).is_file():
        training, held_out = map(len, objaverse_split(out))
        tell(f"As finetuning.folder it trains on {training}, and as objects.folder it scores the other {held_out}.")
    if outcome.failures:
        raise UserError("\n".join([f"Meshes left out: {len(outcome.failures)}.", *outcome.failures]))
    print(out)
