"""The `viewaudit` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import sys

import typer

from viewaudit.cli import data, doctor, explain, init, reconstruct, report, run, runs, score, splat, views
from viewaudit.errors import NotebookError, UserError
from viewaudit.startup import collect_rarely

app = typer.Typer(
    help="Reproduce, teach and audit Zero-1-to-3 and SpotLessSplats.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(cls=run.PairedOptionCommand)(run.run)
app.command(context_settings=init.PASS_ON)(init.lab)
for command in (
    *(init.init, doctor.doctor),
    *(report.report, score.score, score.score_mesh, explain.explain, score.rank, score.protocols),
    *(views.views, reconstruct.reconstruct, reconstruct.mesh, splat.splat),
):
    app.command()(command)
app.add_typer(data.app, name="data")
app.add_typer(runs.app, name="runs")


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # the process is ours
        collect_rarely()
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        app(arguments, prog_name="viewaudit")
    except (UserError, NotebookError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, NotebookError) else 2)
