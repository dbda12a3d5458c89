"""`viewaudit data`, with its `list` and `fetch`."""

from pathlib import Path
from typing import Annotated

import typer

from viewaudit.cli.output import tell
from viewaudit.cli.pose import pose
from viewaudit.cli.render import render
from viewaudit.data.datasets import DATASETS, Archive
from viewaudit.errors import UserError, choose
from viewaudit.sizes import rough_size

app = typer.Typer(help="Get the papers' datasets, or prepare yours.", no_args_is_help=True, rich_markup_mode=None)

Data = Annotated[Path, typer.Option(help="The folder that holds a sub-folder for each dataset.")]


def _describe(archive: Archive) -> str:
    checksum = "checksum known" if archive.sha256 else "no checksum known"
    return f"{archive.url} ({rough_size(archive.gigabytes)}; {checksum})"


@app.command("list")
def list_datasets(data: Data = Path("data")) -> None:
    """Show each dataset: what it is for, its size, whether it is there, and how to get it."""
    for dataset in DATASETS.values():
        limit = f"; refused past {dataset.limit_gigabytes:g} GB" if dataset.archives else ""
        facts = [
            ("For", dataset.purpose),
            ("Folder", f"{data / dataset.name} ({'there' if dataset.is_in(data) else 'missing'})"),
            *(("Download", line) for line in [*map(_describe, dataset.archives)] or ["by hand; no checksum known"]),
            ("Unpacked", rough_size(dataset.gigabytes) + limit),
            ("Credit", dataset.credit),
            ("Terms", dataset.terms),
            ("To get it", dataset.how_to_get),
        ]
        print(f"{dataset.name}: {dataset.title}", *(f"  {label:<11}{fact}" for label, fact in facts), "", sep="\n")


@app.command()
def fetch(
    names: Annotated[list[str], typer.Argument(help="As in `viewaudit data list`.")],
    data: Data = Path("data"),
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="Replaces the part of each URL before the file name.")
    ] = None,
) -> None:
    """Download and unpack public datasets. An archive that you put in the data folder is used instead, and kept."""
    from viewaudit.data import downloads

    datasets = [choose("dataset", name, DATASETS) for name in dict.fromkeys(names)]
    for dataset in datasets:
        if not (dataset.archives or dataset.is_in(data)):
            raise UserError(f"{dataset.title} cannot be fetched for you. {dataset.how_to_get}")
    if mirror is not None and not mirror.lower().startswith(("http://", "https://")):
        raise UserError(f"--mirror must start with http:// or https://. Put archives that you have in {data}.")
    for dataset in datasets:
        downloads.fetch(dataset, data, mirror, tell)


app.command()(pose)
app.command()(render)
