"""`viewaudit report`."""

from pathlib import Path
from typing import Annotated

import typer

from viewaudit.cli.output import tell


def report(
    out: Annotated[Path, typer.Option(help="The folder that `viewaudit run` wrote to. It gets report.html.")] = Path(),
    profile: Annotated[
        str | None, typer.Option(help="A name in its tables/, or a profile file. By default, the last that was run.")
    ] = None,
) -> None:
    """Write one self-contained HTML file: verdicts, tables, figures and provenance."""
    from viewaudit.report import write_report

    path, subject = write_report(out, profile)
    tell(f"The report on {subject} is in {path}.")
