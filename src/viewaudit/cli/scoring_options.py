"""The options of the commands that score."""

from pathlib import Path
from typing import Annotated, Any

import typer

from viewaudit.errors import require_outside

Protocols = Annotated[str, typer.Option(help="A name, a YAML file or all; or several, between commas.")]
Metrics = Annotated[str | None, typer.Option(help="Between commas. By default, the protocol's usual ones.")]
Brief = Annotated[bool, typer.Option("--brief", help="Leave out floors and intervals, which is faster.")]
Tables = Annotated[Path | None, typer.Option(help="Also write CSV, Markdown and LaTeX tables to this folder.")]

Background = Annotated[
    str | None, typer.Option(help="white, black, nerfstudio or '#rrggbb'. By default, the predictions' own.")
]
Size = Annotated[
    str | None, typer.Option(help="Resize: to the predictions' size with `prediction`, or down to this longer side.")
]

Up = Annotated[str | None, typer.Option(help="That shape's up axis: z, the default, or y.")]
Normalise = Annotated[str | None, typer.Option(help="What is brought to unit size: each, together, reference or none.")]
Align = Annotated[str | None, typer.Option(help="Fit the prediction's pose: none, axes, search, icp or similarity.")]
Turn = Annotated[float | None, typer.Option(help="Turn the reference about z, by so many degrees.")]


def given(size: str | None = None, **options: Any) -> dict[str, Any]:
    """The options that were set, as the auditor takes them."""
    options["size"] = int(size) if size and size.isdecimal() else size
    return {key: value for key, value in options.items() if value is not None}


def require_apart(out: Path | None, *inputs: Path) -> None:
    if out:
        require_outside(out, *inputs)
