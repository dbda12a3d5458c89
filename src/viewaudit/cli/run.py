"""`viewaudit run`."""

from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from viewaudit.cli.output import Out, tell
from viewaudit.errors import UserError


class PairedOptionCommand(TyperCommand):
    """typer has no repeated option of two values, so `-p NAME VALUE` is joined into `-p NAME=VALUE` first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        joined, rest = [], iter(args)
        for argument in rest:
            joined += [argument, "=".join(islice(rest, 2))] if argument == "-p" else [argument]
        return super().parse_args(ctx, joined)


def run(
    notebooks: Annotated[list[str] | None, typer.Argument(help="Names, numbers or files. By default, all.")] = None,
    profile: Annotated[str, typer.Option(help="quick, laptop, paper or a YAML file.")] = "quick",
    out: Out = Path(),
    parameter: Annotated[
        list[str] | None,
        typer.Option(
            "-p",
            metavar="NAME VALUE",
            help="Set a profile key, such as splatting.steps, or a notebook's parameter.",
        ),
    ] = None,
) -> None:
    """Execute the notebooks in order, writing results/ and tables/. Finished experiments are reused."""
    from viewaudit.audit.preflight import check_workbook
    from viewaudit.audit.workbook import Workbook
    from viewaudit.runs.notebooks import run_notebooks

    if lone := [pair for pair in parameter or [] if "=" not in pair]:
        raise UserError(f"-p takes a name and a value, but got only {lone[0]!r}.")
    parameters = dict(pair.split("=", 1) for pair in parameter or [])
    executed = run_notebooks(notebooks or [], profile, out, parameters, lambda own: check_workbook(Workbook(own, out)))
    tell(f"The executed notebooks are in {executed}.")
