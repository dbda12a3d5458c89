"""`viewaudit explain`."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from viewaudit.cli.output import AsJson, print_grid, print_scores, tell
from viewaudit.cli.scoring_options import (
    Align,
    Background,
    Normalise,
    Protocols,
    Size,
    Up,
    given,
    require_apart,
)
from viewaudit.errors import UserError, choose
from viewaudit.typed_values import number_of

if TYPE_CHECKING:
    from viewaudit.metrics.explaining import Explanation, Waterfall

PLOT_FORMATS = dict.fromkeys([".png", ".svg", ".pdf"])


def _print_explanation(found: "Explanation", as_json: bool) -> None:
    needed = [own for own in found.matches if not own.needless]
    if as_json:
        rows = [own.score.row() | {"protocol": own.label, "base": own.protocol, "change": own.change} for own in needed]
        print_scores([row | {"kind": own.kind} for row, own in zip(rows, needed, strict=True)], as_json)
        tell(found.summary())
        return
    print(found.summary(), "" if needed else "The nearest are:", sep="\n")
    grouped = defaultdict(list)
    for own in needed or found.nearest():
        grouped[own.kind, own.change, f"{own.score.value:.6g}"].append(own.protocol)
    print_grid(((*key, ", ".join(names)) for key, names in grouped.items()), ["kind", "change", "value", "protocols"])


def _print_waterfall(gap: "Waterfall", as_json: bool) -> None:
    if as_json:
        steps = [
            own.score.row() | {"protocol": f"then {own.choice}", "change": own.change, "alone": own.alone}
            for own in gap.steps
        ]
        print_scores([gap.start.row(), *steps, gap.end.row()], as_json)
        return
    rows = [
        (f"  {own.choice}", f"{own.score.value:.6g}", f"{own.change:+.3g}", f"{own.alone:+.3g}") for own in gap.steps
    ]
    start, end = ((own.protocol, f"{own.value:.6g}") for own in (gap.start, gap.end))
    print_grid([start, *rows, end], ["", gap.start.metric, "change", "if it came first"])


def explain(
    predictions: Path,
    references: Path,
    metric: Annotated[str, typer.Option(help="Of images, such as ssim, or of shapes, such as chamfer.")],
    value: Annotated[str | None, typer.Option(help="As it was printed: its last digit sets the tolerance.")] = None,
    tolerance: Annotated[str | None, typer.Option(help="How far a match may be from the value.")] = None,
    protocol: Protocols = "all",
    between: Annotated[
        tuple[str, str] | None, typer.Option(metavar="A B", help="Split the gap between these two protocols instead.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw that gap as a waterfall: a .png, .svg or .pdf.")] = None,
    background: Background = None,
    size: Size = None,
    prediction_up: Up = None,
    reference_up: Up = None,
    normalise: Normalise = None,
    align: Align = None,
    as_json: AsJson = False,
) -> None:
    """Find the protocols and single mistakes that give a published value, or split the gap between two protocols."""
    from viewaudit import auditor

    if (value is None) == (between is None):
        raise UserError("Give either --value, to find what gives it, or --between, to split a gap.")
    if plot and not between:
        raise UserError("--plot draws the gap between two protocols. Name them with --between.")
    if plot:
        choose("kind of plot file", plot.suffix.lower(), PLOT_FORMATS)
    require_apart(plot, predictions, references)
    options = given(
        size,
        background=background,
        prediction_up=prediction_up,
        reference_up=reference_up,
        normalise=normalise,
        align=align,
    )
    if between is None:
        margin = None if tolerance is None else float(number_of("The tolerance", tolerance))
        found = auditor.explain(predictions, references, metric, str(value), protocol, margin, **options)
        _print_explanation(found, as_json)
        return
    gap = auditor.waterfall(predictions, references, metric, *between, **options)
    _print_waterfall(gap, as_json)
    if plot:
        from viewaudit.plots.protocols import save_waterfall

        save_waterfall(gap, plot)
        tell(f"The waterfall is in {plot}.")
