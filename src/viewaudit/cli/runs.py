"""`viewaudit runs`."""

from pathlib import Path
from typing import Annotated

import typer

from viewaudit.cli.output import print_grid, tell
from viewaudit.errors import UserError, require_folder, unknown_name
from viewaudit.files import to_json

app = typer.Typer(help="List the stored runs, and reclaim their space.", no_args_is_help=True, rich_markup_mode=None)

Stored = Annotated[Path, typer.Option("--out", help="The folder that holds results/ and tables/.")]


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.2f} MB"


@app.command("list")
def list_(
    out: Stored = Path(),
    verify: Annotated[bool, typer.Option("--verify", help="Also check each artefact against its hash.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print only a JSON list of the runs.")] = False,
) -> None:
    """Each run's state, date and size, and the profiles whose tables use it."""
    from viewaudit.runs.inventory import list_runs

    entries = list_runs(require_folder(out, "output"), verify)
    if as_json:
        rows = [
            {"name": e.name, "state": e.state, "date": e.date, "bytes": e.size, "tables": e.tables} for e in entries
        ]
        print(to_json(rows), end="")
        return
    if entries:
        cells = (
            (e.name, e.state, e.date[:16].replace("T", " "), _megabytes(e.size), ", ".join(e.tables)) for e in entries
        )
        print_grid(cells, ["run", "state", "date (UTC)", "size", "tables"])
    tell(f"Runs in {out / 'results'}: {len(entries):,}, with {_megabytes(sum(e.size for e in entries))}.")


@app.command()
def clean(
    names: Annotated[
        list[str] | None, typer.Argument(help="Only these runs, or those of these experiments, such as splat.")
    ] = None,
    out: Stored = Path(),
    unused: Annotated[bool, typer.Option("--unused", help="Also the finished runs that no table uses yet.")] = False,
    artefacts: Annotated[
        bool, typer.Option("--artefacts", help="Instead, keep every record and remove the files beside it.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Remove them. Without this, they are only shown.")] = False,
) -> None:
    """Show, or with --yes remove, the unfinished runs, and any that are named and that no table uses."""
    from viewaudit.runs.inventory import DAMAGED, RUNNING, discard, list_runs, removable, size_of

    entries = list_runs(require_folder(out, "output"))
    called = {entry.name: {entry.name, entry.name.rpartition("-")[0]} for entry in entries}
    known = set().union(*called.values())
    if unknown := [name for name in names or [] if name not in known]:
        raise unknown_name("run", unknown[0], sorted(known))
    if yes and (running := [entry.name for entry in entries if entry.state == RUNNING]):
        raise UserError(f"{running[0]} is running, and may be reading any other run. Clean when it has finished.")
    rows, total = [], 0
    for entry in (entry for entry in entries if not names or called[entry.name].intersection(names)):
        paths = removable(out, entry, unused or bool(names), artefacts)
        size = sum(map(size_of, paths))
        if paths and (not yes or discard(out, entry.name, paths)):
            rows.append((entry.name, entry.state, _megabytes(size), ", ".join(path.name for path in paths)))
            total += size
        if entry.state == DAMAGED and not entry.run:
            tell(f"{entry.name} stays: with its record damaged, its files cannot be told from yours.")
    if not rows:
        tell("Nothing to remove." + " For finished runs, see --unused and --artefacts." * (not (unused or artefacts)))
        return
    print_grid(rows, ["run", "state", "size", "removed" if yes else "to remove"])
    tell(f"Removed {_megabytes(total)}." if yes else f"Nothing was removed. Add --yes to free {_megabytes(total)}.")
