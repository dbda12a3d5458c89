"""`viewaudit run`."""

from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from viewaudit.cli.output import Out, tell
from viewaudit.errors import UserError
from viewaudit.runs.executors import SCHEDULER_VARIABLE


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
    scheduler: Annotated[
        str | None, typer.Option(envvar=SCHEDULER_VARIABLE, help="A Dask scheduler's address. Its workers do the runs.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list what is missing, the runs and the disk that they need.")
    ] = False,
) -> None:
    """Execute the notebooks in order, writing results/ and tables/. Finished experiments are reused."""
    from viewaudit.audit.parts import parts_of, within_parts
    from viewaudit.audit.preflight import check_workbook
    from viewaudit.audit.workbook import Workbook
    from viewaudit.runs.cluster import Cluster
    from viewaudit.runs.copies import with_edits
    from viewaudit.runs.kernels import Kernel
    from viewaudit.runs.notebooks import find_notebooks, notebook_parameters, run_notebooks

    if lone := [pair for pair in parameter or [] if "=" not in pair]:
        raise UserError(f"-p takes a name and a value, but got only {lone[0]!r}.")
    given = dict(pair.split("=", 1) for pair in parameter or [])
    loaded, plan = notebook_parameters(with_edits(find_notebooks(notebooks or [])), profile, out, given)
    if not notebooks:
        plan = {path: plan[path] for path in within_parts(plan, loaded)}
    book = Workbook(loaded.model_copy(update={"parts": parts_of(plan, loaded)}), out, scheduler)
    if dry_run:
        from viewaudit.audit.dry_run import describe_plan

        print(describe_plan(book))
        return
    if isinstance(cluster := book.store.executor, Cluster):
        tell(f"The scheduler has {cluster.workers} workers now. Runs wait for one, and more may join at any time.")
    check_workbook(book)
    if scheduler and not notebooks:  # each notebook would wait for its own runs, and leave workers idle
        from viewaudit.audit.publishing import publish_tables

        publish_tables(book)
    with Kernel(scheduler) as kernel:
        run_notebooks(plan, executed := out / "results" / "notebooks" / loaded.name, kernel)
    tell(f"The executed notebooks are in {executed}.")
