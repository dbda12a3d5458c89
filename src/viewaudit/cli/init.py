"""`viewaudit init` and `viewaudit lab`."""

from pathlib import Path
from typing import Annotated

import typer

from viewaudit.errors import require_folder

PASS_ON = {"ignore_unknown_options": True}


def init(folder: Annotated[Path, typer.Argument(help="It is made if it is not there.")]) -> None:
    """Copy the notebooks into a folder, to edit and run. No file is overwritten."""
    from viewaudit.runs.copies import copy_notebooks

    new, kept = copy_notebooks(folder)
    print(f"Notebooks copied to {folder}: {len(new)}.")
    if kept:
        print(f"Already there, and left as they are: {', '.join(path.name for path in kept)}.")
    print(
        "\nNext, in that folder:\n"
        "  viewaudit lab   opens them in JupyterLab\n"
        "  viewaudit run   runs them in order, with your edits"
    )


def lab(
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[FOLDER] [JUPYTERLAB'S OPTIONS]", help="By default, this folder.")
    ] = None,
) -> None:
    """Start JupyterLab with viewaudit's own Python as its kernel, whatever other kernels are registered."""
    from viewaudit.runs.lab import serve

    options = list(arguments or [])
    folder = Path(options.pop(0) if options and not options[0].startswith("-") else "")
    serve(require_folder(folder, "notebook"), options)
