"""`viewaudit data pose`."""

from pathlib import Path
from typing import Annotated

import typer

from viewaudit.cli.output import Seed, tell


def pose(
    photos: Annotated[Path, typer.Argument(help="A folder of photos of one scene. Sub-folders are read too.")],
    out: Annotated[Path, typer.Option(help="A new folder for the capture.")],
    max_side: Annotated[int, typer.Option(min=256, help="Larger photos are reduced to this many pixels.")] = 1600,
    seed: Seed = 0,
) -> None:
    """Find where each photo was taken, and write a capture for `viewaudit splat`."""
    from viewaudit.data.posing import ADVICE, pose_photos

    result = pose_photos(photos, out, max_side, seed, tell)
    if result.apart:
        tell(f"The photos fall into {len(result.apart) + 1} separate models, and only the largest is kept.")
    for group in result.apart:
        tell(f"Left out, in a separate model: {', '.join(group)}.")
    if result.failed:
        tell(f"Failed to register: {', '.join(result.failed)}.")
    if unposed := len(result.failed) + sum(map(len, result.apart)):
        tell(ADVICE)
    print(
        f"Posed {len(result.posed)} of {len(result.posed) + unposed} photos, with {result.points:,} points and a mean "
        f"reprojection error of {result.error:.2f} px. The capture is in {out}: train on it with `viewaudit splat`."
    )
