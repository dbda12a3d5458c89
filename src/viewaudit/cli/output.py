"""Options and printing that the commands share. Results go to standard output, and all else to standard error."""

import sys
from collections.abc import Iterable, Sequence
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


def print_grid(rows: Iterable[Sequence[Any]], headers: Sequence[str]) -> None:
    print(tabulate(rows, headers, disable_numparse=True))


def _footer(rows: list[dict[str, Any]]) -> Iterable[str]:
    from viewaudit.metrics.scores import named_hashes

    for key, opening in {"resampled": "Intervals are 95 % bootstraps over", "floor_of": "The floor is"}.items():
        for words in dict.fromkeys(row[key] for row in rows if row.get(key)):
            metrics = dict.fromkeys(row["metric"] for row in rows if row.get(key) == words)
            yield f"{opening} {words} ({', '.join(metrics)})."
    yield from (f"SHA-256 of {name}: {digest}" for name, digest in named_hashes(rows).items())


def print_scores(rows: list[dict[str, Any]], as_json: bool) -> None:
    """Each row has `protocol`, `metric`, `value` and `n`, and may have the rest of a `Score` or a ranking."""
    if as_json:
        print(to_json(rows), end="")
        return
    footnotes = list(dict.fromkeys(row["note"] for row in rows if row["value"] is None))
    columns = "protocol", "metric", "rank", "method", "value", "n", "low", "high", "floor", "note"
    shown = [key for key in columns if any(row.get(key) not in (None, "") for row in rows)]

    def cell(row: dict[str, Any], key: str) -> Any:
        if row["value"] is None and key in ("value", "n", "note"):
            return f"[{footnotes.index(row['note']) + 1}]" if key == "note" else "-"
        return f"{row[key]:.5g}" if isinstance(row.get(key), float) else row.get(key)

    print_grid(([cell(row, key) for key in shown] for row in rows), shown)
    for line in (*(f"[{number}] {note}" for number, note in enumerate(footnotes, start=1)), *_footer(rows)):
        print(line)
