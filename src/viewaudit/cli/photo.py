"""What `viewaudit views` and `viewaudit reconstruct` share: one photo, and the model that reads it."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from viewaudit.cli.output import tell
from viewaudit.errors import UserError

Photo = Annotated[Path, typer.Argument(help="A photo, a cut-out, or one object's folder in the nerf_wild layout.")]
Model = Annotated[str, typer.Option(help="small, a hub name, a diffusers folder or a checkpoint file.")]
Frame = Annotated[int, typer.Option(min=0, help="Which of a folder's frames to take.")]


class Input(NamedTuple):
    image: Any  # [3, H, W]
    name: str
    orbit: Any  # [3], if a folder gives it
    dimmed: float  # what its colours were multiplied by


def require_within(name: str, value: float, low: float, high: float) -> None:
    if not low - 1e-4 <= value <= high + 1e-4:
        raise UserError(f"{name} {value:g} is outside what this model was trained on, which is {low:g} to {high:g}.")


def read_input(path: Path, frame: int, size: int, out: Path, **framing: float) -> Input:
    """It is saved too, so that the user sees what the model saw. A render keeps its framing, which its camera fits."""
    from viewaudit.data.images import write_image
    from viewaudit.data.photos import frame_photo
    from viewaudit.data.render_folders import rendered_object
    from viewaudit.errors import require_outside
    from viewaudit.zero123.pictures import to_tensor

    if path.is_dir():
        if (found := rendered_object(path)) is None:
            raise UserError(f"{path} is a folder, but not one object in the nerf_wild, Objaverse, GSO or RTMV layout.")
        require_outside(out, path)
        (picture, orbit), dimmed, name = found.view(frame, size), 1.0, path.resolve().name
    else:
        (picture, dimmed), orbit, name = frame_photo(path, size, **framing), None, path.stem
    write_image(framed := out / f"{name}-framed.png", picture)
    tell(f"The model sees {framed}.")
    return Input(to_tensor(picture), name, orbit, dimmed)
