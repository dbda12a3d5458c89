"""Options and printing that the commands share. Results go to standard output, and all else to standard error."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from tabulate import tabulate

from viewaudit.files import to_json

Out = Annotated[Path, typer.Option(help="The folder to write to.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print only a JSON list of the scores.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31)]


def tell(message: str) -> None:
    print(message, file=sys.stderr)


def print_scores(rows: list[dict[str, Any]], as_json: bool) -> None:
    """Each row has `protocol`, `metric`, `value` and `n`, and may have a `note`."""
    if as_json:
        print(to_json(rows), end="")
        return
    footnotes = list(dict.fromkeys(row["note"] for row in rows if row["value"] is None))

    def cells(row: dict[str, Any]) -> list[Any]:
        if row["value"] is None:
            return [row["protocol"], row["metric"], "-", "-", f"[{footnotes.index(row['note']) + 1}]"]
        return [row["protocol"], row["metric"], f"{row['value']:.5g}", row["n"], row.get("note", "")]

    print(tabulate(map(cells, rows), ["protocol", "metric", "value", "n", "note"], disable_numparse=True))
    for number, note in enumerate(footnotes, start=1):
        print(f"[{number}] {note}")
