"""`viewaudit score`, `score-mesh`, `rank` and `protocols`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from viewaudit.cli.output import AsJson, print_grid, print_scores, tell
from viewaudit.cli.scoring_options import (
    Align,
    Background,
    Brief,
    Metrics,
    Normalise,
    Protocols,
    Size,
    Tables,
    Turn,
    Up,
    given,
    require_apart,
)


def _deliver(name: str, rows: list[dict[str, Any]], tables: Path | None, as_json: bool) -> None:
    print_scores(rows, as_json)
    if tables:
        from viewaudit.audit.score_tables import write_score_tables

        tell(f"Wrote {' and '.join(write_score_tables(tables, name, rows))} to {tables}, as .csv, .md and .tex.")


def score(
    predictions: Path,
    references: Path,
    protocol: Protocols = "viewaudit",
    metrics: Metrics = None,
    background: Background = None,
    size: Size = None,
    brief: Brief = False,
    tables: Tables = None,
    as_json: AsJson = False,
) -> None:
    """Score a folder of images against a folder of references, paired by relative path and stem."""
    from viewaudit import auditor

    require_apart(tables, predictions, references)
    scores = auditor.score(predictions, references, protocol, metrics, brief, **given(size, background=background))
    _deliver("scores", [own.row() for own in scores], tables, as_json)


def score_mesh(
    prediction: Path,
    reference: Path,
    protocol: Protocols = "viewaudit",
    metrics: Metrics = None,
    prediction_up: Up = None,
    reference_up: Up = None,
    normalise: Normalise = None,
    align: Align = None,
    turn: Turn = None,
    brief: Brief = False,
    tables: Tables = None,
    as_json: AsJson = False,
) -> None:
    """Chamfer distance, F-score and volume IoU between meshes or point clouds: two files, or two folders."""
    from viewaudit import auditor

    require_apart(tables, prediction, reference)
    options = given(prediction_up=prediction_up, reference_up=reference_up, normalise=normalise, align=align, turn=turn)
    scores = auditor.score_mesh(prediction, reference, protocol, metrics, brief, **options)
    _deliver("shape_scores", [own.row() for own in scores], tables, as_json)


def rank(
    paths: Annotated[list[Path], typer.Argument(help="Each method's predictions, and last the references.")],
    protocol: Protocols = "all",
    metrics: Annotated[str | None, typer.Option(help="By default psnr,ssim, or for files chamfer,iou.")] = None,
    background: Background = None,
    size: Size = None,
    prediction_up: Up = None,
    reference_up: Up = None,
    normalise: Normalise = None,
    align: Align = None,
    tables: Tables = None,
    as_json: AsJson = False,
) -> None:
    """Rank several methods under each protocol, and say whether the ranking survives."""
    from viewaudit import auditor

    require_apart(tables, *paths)
    *methods, references = paths
    metrics = metrics or ("chamfer,iou" if references.is_file() else "psnr,ssim")
    names = [own.name for own in methods] if len({own.name for own in methods}) == len(methods) else map(str, methods)
    options = given(
        size,
        background=background,
        prediction_up=prediction_up,
        reference_up=reference_up,
        normalise=normalise,
        align=align,
    )
    ranking = auditor.rank(dict(zip(names, methods, strict=True)), references, protocol, metrics, **options)
    _deliver("ranking", ranking.rows(), tables, as_json)
    (tell if as_json else print)(f"\n{ranking.summary()}")


def protocols(
    name: Annotated[str | None, typer.Argument(help="Print this one as YAML, to start your own from.")] = None,
    shapes: Annotated[bool, typer.Option("--shapes", help="The protocols for shapes, not for images.")] = False,
) -> None:
    """List the named protocols, by how each differs from ours."""
    from viewaudit.metrics.protocol_files import as_yaml, select_protocols
    from viewaudit.metrics.protocols import PROTOCOLS
    from viewaudit.metrics.shape_protocols import SHAPE_PROTOCOLS

    named: dict[str, Any] = SHAPE_PROTOCOLS if shapes or name in SHAPE_PROTOCOLS.keys() - PROTOCOLS else PROTOCOLS
    if name:
        print(as_yaml(select_protocols(name, named)), end="")
        return
    rows = [(own.name, ", ".join(own.metrics), own.differences(named["viewaudit"])) for own in named.values()]
    print_grid(rows, ["protocol", "metrics", "differences from viewaudit"])
