"""`viewaudit score` and `viewaudit score-mesh`."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from viewaudit.cli.output import AsJson, print_scores, tell
from viewaudit.errors import choose

T = TypeVar("T")
Protocol = Annotated[str, typer.Option(help="A protocol's name, or all.")]
Up = Annotated[str, typer.Option(help="That file's up axis: z or y.")]


def _selected(name: str, protocols: Mapping[str, T]) -> list[T]:
    return choose("protocol", name, {"all": list(protocols.values())} | {key: [one] for key, one in protocols.items()})


def score(
    predictions: Path,
    references: Path,
    protocol: Protocol = "viewaudit",
    metrics: Annotated[str, typer.Option(help="Separated by commas.")] = "psnr,ssim,lpips",
    background: Annotated[
        str | None, typer.Option(help="white, black or nerfstudio. By default, what the predictions are drawn on.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a folder of images against a folder of references, paired by relative path and stem."""
    from viewaudit.metrics.folders import pair_folders
    from viewaudit.metrics.protocols import BACKGROUNDS, PROTOCOLS
    from viewaudit.metrics.scoring import score_images

    if background is not None:
        choose("background", background, BACKGROUNDS)
    protocols, pairs = _selected(protocol, PROTOCOLS), pair_folders(predictions, references)
    if pairs.extras:
        tell(f"Left out {len(pairs.extras)} extra images: {', '.join(path.name for path in pairs.extras)}")
    scores = score_images(pairs, protocols, [name.strip().lower() for name in metrics.split(",")], background)
    print_scores([asdict(s) | {"items": dict(zip(pairs.files, s.items, strict=False))} for s in scores], as_json)


def score_mesh(
    prediction: Path,
    reference: Path,
    protocol: Protocol = "viewaudit",
    prediction_up: Up = "z",
    reference_up: Up = "z",
    as_json: AsJson = False,
) -> None:
    """Chamfer distance and volume IoU between two meshes or point clouds. Nothing is aligned: they must face alike."""
    from viewaudit.data.point_clouds import read_shape
    from viewaudit.metrics.shapes import SHAPE_PROTOCOLS, score_meshes

    protocols = _selected(protocol, SHAPE_PROTOCOLS)
    meshes = read_shape(prediction, prediction_up), read_shape(reference, reference_up)
    reasons = {"iou": "Neither mesh encloses a cell of the grid.", "chamfer": "The cameras do not see the prediction."}
    cloud = {"note": "a cloud fills only the cells that hold a point"} if any(own.is_cloud for own in meshes) else {}
    rows = [
        {"protocol": own.name, "metric": metric, "value": value, "n": 1}
        | (cloud if metric == "iou" else {})
        | ({"value": None, "n": 0, "note": reasons[metric]} if math.isnan(value) else {})
        for own in protocols
        for metric, value in score_meshes(*meshes, own).items()
    ]
    print_scores(rows, as_json)
