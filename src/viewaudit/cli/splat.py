"""`viewaudit splat`."""

import shutil
from pathlib import Path
from typing import Annotated, Any

import typer

from viewaudit.cli.output import AsJson, Out, Seed, print_scores, tell
from viewaudit.errors import require_folder, require_outside
from viewaudit.files import atomic_write


def splat(
    capture: Annotated[
        Path, typer.Argument(help="A folder with images/ or images_N/, and sparse/0/ or transforms.json.")
    ],
    method: Annotated[str, typer.Option(help="3dgs, robust-filter, sls-agg or sls-mlp.")] = "sls-mlp",
    factor: Annotated[int | None, typer.Option(min=1, help="Divides the full-size photos' sides.")] = None,
    steps: Annotated[int, typer.Option(min=1)] = 2000,
    recipe: Annotated[str, typer.Option(help="default, paper or released.")] = "default",
    ubp: Annotated[bool, typer.Option("--ubp", help="Prune by utilisation.")] = False,
    paste_clutter: Annotated[Path | None, typer.Option(help="A folder of cut-outs to paste over the photos.")] = None,
    clutter_share: Annotated[float, typer.Option(min=0.01, max=0.6, help="Of the pixels, to paste over.")] = 0.27,
    features: Annotated[str, typer.Option(help="auto, sd, dinov2, sd21, or files for its SD/*.npy.")] = "auto",
    seed: Seed = 0,
    out: Out = Path(),
    as_json: AsJson = False,
) -> None:
    """Train Gaussians on a posed capture, write splats.ply and previews, and score the held-out views.

    Run it again to resume.
    """
    from viewaudit.audit.experiments.splats import PLY
    from viewaudit.audit.previews import PREVIEWS
    from viewaudit.audit.splat_runs import FeatureChoice, SplatJob, run_splatting
    from viewaudit.data.capture_files import find_capture
    from viewaudit.data.clutter import CaptureSource
    from viewaudit.metrics.protocols import DEFAULT_PROTOCOL
    from viewaudit.runs.store import RunStore
    from viewaudit.spotless.recipes import named_recipe

    settings, choice = named_recipe(recipe, method, steps, ubp), FeatureChoice(features)
    cutouts = paste_clutter and require_folder(paste_clutter, "cut-out")
    source = CaptureSource(find_capture(capture, factor), cutouts, clutter_share)
    require_outside(out, capture, paste_clutter)
    (run,) = run_splatting(RunStore(out / "results"), [SplatJob(source, settings, seed, previews=True)], choice)
    copies = {name: out / f"splats-{name}" for name in PREVIEWS}
    for name, copy in {PLY: out / PLY, **copies}.items():
        if (run.folder / name).exists():
            with atomic_write(copy) as draft:
                shutil.copyfile(run.folder / name, draft)
        else:
            copy.unlink(missing_ok=True)  # an earlier run's masks would pass for this one's

    values, (width, height) = run.values, run.values["size"]
    tell(f"{values['training_views']} training views at {width}×{height}; {values['split']}.")
    if values["occlusion"] is not None:
        tell(f"Distractors hide {values['occlusion']:.1%} of the training pixels.")
    if values["mask"]:
        used = f", using features from {run.config['features']['label']}" if run.config["features"] else ""
        tell(f"The masks leave out {values['mask']['share']:.1%} of the training pixels{used}.")
    tell(f"{values['gaussians']:,} Gaussians, trained in {values['training_seconds']:.0f} s, are in {out / PLY}.")
    tell(f"Beside it: {', '.join(copy.name for copy in copies.values() if copy.exists())}.")
    tell(f"The run's record, and every render and overlay, are in {run.folder}.")
    shared = {"protocol": DEFAULT_PROTOCOL.name, "method": method, "recipe": recipe}
    print_scores([shared | row for row in _scores(values)], as_json)


def _scores(values: dict[str, Any]) -> list[dict[str, Any]]:
    """Over the test views, and then, if true masks are known, over the training views."""
    on_tests = {metric: items for metric, items in values["items"].items() if metric != "view"}
    on_training = {f"mask_{name}": values["mask"].get(name) for name in ("iou", "precision", "recall")}
    on_training["leakage"] = values["leakage"].get("all")
    return [
        {"metric": key, "value": sum(map(float, own)) / len(own), "n": len(own)} for key, own in on_tests.items()
    ] + [
        {"metric": key, "value": value, "n": values["training_views"]}
        for key, value in on_training.items()
        if value is not None
    ]
