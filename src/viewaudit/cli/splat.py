"""`viewaudit splat`."""

import shutil
from pathlib import Path
from typing import Annotated, Any

import typer

from viewaudit.cli.output import AsJson, Out, Seed, print_scores, tell
from viewaudit.errors import require_folder, require_outside
from viewaudit.files import atomic_write


def splat(
    capture: Annotated[Path, typer.Argument(help="A folder with sparse/0/ and images/ or images_N/.")],
    method: Annotated[str, typer.Option(help="3dgs, robust-filter, sls-agg or sls-mlp.")] = "sls-mlp",
    factor: Annotated[int | None, typer.Option(min=1, help="Divides the full-size photos' sides.")] = None,
    steps: Annotated[int, typer.Option(min=1)] = 2000,
    recipe: Annotated[str, typer.Option(help="default, paper or released.")] = "default",
    ubp: Annotated[bool, typer.Option("--ubp", help="Prune by utilisation.")] = False,
    paste_clutter: Annotated[Path | None, typer.Option(help="A folder of cut-outs to paste over the photos.")] = None,
    seed: Seed = 0,
    out: Out = Path(),
    as_json: AsJson = False,
) -> None:
    """Train Gaussians on a posed capture, write splats.ply, and score the held-out views. Run again to resume."""
    from viewaudit.audit.experiments.splats import PLY
    from viewaudit.audit.splat_runs import run_splatting
    from viewaudit.data.clutter import CaptureSource
    from viewaudit.data.colmap import find_capture
    from viewaudit.metrics.protocols import DEFAULT_PROTOCOL
    from viewaudit.runs.store import RunStore
    from viewaudit.spotless.recipes import named_recipe

    settings = named_recipe(recipe, method, steps, ubp)
    source = CaptureSource(find_capture(capture, factor), paste_clutter and require_folder(paste_clutter, "cut-out"))
    require_outside(out, capture, paste_clutter)
    run = run_splatting(RunStore(out / "results"), source, settings, seed)
    with atomic_write(out / PLY) as draft:
        shutil.copyfile(run.folder / PLY, draft)

    values, (width, height) = run.values, run.values["size"]
    tell(f"{values['training_views']} training views at {width}×{height}; {values['split']}.")
    if values["occlusion"] is not None:
        tell(f"Distractors hide {values['occlusion']:.1%} of the training pixels.")
    tell(f"{values['gaussians']:,} Gaussians, trained in {values['training_seconds']:.0f} s, are in {out / PLY}.")
    tell(f"The run's record, renders and masks are in {run.folder}.")
    shared = {"protocol": DEFAULT_PROTOCOL.name, "method": method, "recipe": recipe}
    rows: list[dict[str, Any]] = [
        shared | {"metric": metric, "value": sum(map(float, items)) / len(items), "n": len(items)}
        for metric, items in values["items"].items()
        if metric != "view"
    ]
    if "iou" in values["mask"]:
        rows.append(shared | {"metric": "mask_iou", "value": values["mask"]["iou"], "n": values["training_views"]})
    print_scores(rows, as_json)
