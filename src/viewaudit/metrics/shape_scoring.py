"""Scoring shapes under protocols: values, intervals and floors, for one pair or for many."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from viewaudit.data.images import find_named
from viewaudit.data.point_clouds import SHAPE_SUFFIXES, read_shape
from viewaudit.errors import UserError
from viewaudit.geometry.meshes import Mesh
from viewaudit.metrics import bootstrap
from viewaudit.metrics.folders import pair_files
from viewaudit.metrics.scores import Score, input_hashes
from viewaudit.metrics.shape_pairs import BATCHES, ShapePair
from viewaudit.metrics.shape_protocols import ShapeProtocol, shape_family
from viewaudit.progress import progress

Cell = tuple[ShapeProtocol, str]


class ShapeSample(NamedTuple):
    name: str
    shapes: list[Mesh]  # each method's, and then the reference
    digests: list[str]


def file_samples(paths: Sequence[Path], prediction_up: str = "z", reference_up: str = "z") -> Iterator[ShapeSample]:
    """Files, or folders of them, with the reference last."""
    if all(path.is_dir() for path in paths):
        rows = pair_files(paths, [find_named(path, "shape", SHAPE_SUFFIXES) for path in paths])
    elif folders := [path for path in paths if path.is_dir()]:
        raise UserError(f"{folders[0]} is a folder, but not all the others are. Give only files, or only folders.")
    else:
        rows = {paths[-1].stem: tuple(paths)}
    for name, files in progress(rows.items(), "scoring"):
        shapes = [*(read_shape(file, prediction_up) for file in files[:-1]), read_shape(files[-1], reference_up)]
        yield ShapeSample(name, shapes, [hashlib.sha256(file.read_bytes()).hexdigest() for file in files])


def mesh_sample(shapes: Sequence[Mesh]) -> ShapeSample:
    digests = [hashlib.sha256(own.vertices.tobytes() + own.faces.tobytes()).hexdigest() for own in shapes]
    return ShapeSample("0", list(shapes), digests)


class _Item(NamedTuple):
    value: float
    floor: float | None = None
    batches: np.ndarray | None = None
    cloud: bool = False


def _item(pair: ShapePair, protocol: ShapeProtocol, metric: str, brief: bool) -> _Item:
    if not protocol.reports(metric):
        return _Item(np.nan)
    floor, cloud = None if brief else pair.floor(protocol, metric), pair.prediction.is_cloud or pair.reference.is_cloud
    return _Item(pair.value(protocol, metric), floor, pair.batch_values(protocol, metric), cloud)


def _note(protocol: ShapeProtocol, metric: str, cloud: bool) -> str:
    choices = protocol.choices(metric)
    notes = [f"normalise {protocol.normalise}", f"align {protocol.align}"]
    notes += [f"threshold {choices['threshold']:g}"] if "threshold" in choices else []
    notes += [f"times {value:g}" for key, value in choices.items() if key.endswith("factor") and value != 1]
    return ", ".join(notes + ["a cloud fills only the cells that hold a point"] * (cloud and metric == "iou"))


def _interval(value: float, names: list[str], items: list[_Item]) -> dict[str, Any]:
    """Over objects. For a single pair, only the drawing of points can vary."""
    if len(items) == 1 and (batches := items[0].batches) is not None:
        terms, codes, resampled = batches - batches.mean() + value, np.arange(BATCHES), "surface points"
    else:
        terms, (codes, resampled) = np.array([item.value for item in items]), bootstrap.unit_codes(names, "shapes")
    draws = bootstrap.resampled_means(terms[:, None], np.ones((len(terms), 1)), codes)[:, 0]
    return bootstrap.interval_fields(value, draws, int(codes.max()) + 1, resampled)


def _fields(protocol: ShapeProtocol, metric: str, names: list[str], items: list[_Item], brief: bool) -> dict[str, Any]:
    if not protocol.reports(metric):
        return {"note": f"This protocol has no {shape_family(metric)}."}
    values = dict(zip(names, (item.value for item in items), strict=True))
    if undefined := [name for name, value in values.items() if not np.isfinite(value)]:
        why = "neither shape encloses a cell of the grid" if metric == "iou" else "the cameras do not see a shape"
        return {"note": f"For {undefined[0]}, {why}."}
    value, note = float(np.mean(list(values.values()))), _note(protocol, metric, any(item.cloud for item in items))
    variance = sum(item.batches.var(ddof=1) / BATCHES for item in items if item.batches is not None)
    fields = {"value": value, "n": len(items), "items": values, "note": note, "noise": variance**0.5 / len(items)}
    if floors := [item.floor for item in items if item.floor is not None]:
        of = "its own resampling" if protocol.points != "vertices" else "other points of its surface, as if remeshed"
        fields |= {"floor": float(np.mean(floors)), "floor_of": f"the reference against {of}"}
    return fields | ({} if brief else _interval(value, names, items))


def score_shape_cells(samples: Iterable[ShapeSample], cells: Sequence[Cell], brief: bool = False) -> list[list[Score]]:
    """For each method, a score for each cell. `brief` leaves out floors and intervals."""
    names, digests, measured = [], [], []
    for sample in samples:
        names.append(sample.name)
        digests.append(sample.digests)
        pairs = (ShapePair(shape, sample.shapes[-1]) for shape in sample.shapes[:-1])
        measured.append([[_item(pair, *cell, brief) for cell in cells] for pair in pairs])
    return [
        [
            Score(
                protocol.name,
                metric,
                choices=protocol.choices(metric),
                inputs=inputs,
                **_fields(protocol, metric, names, [own[method][index] for own in measured], brief),
            )
            for index, (protocol, metric) in enumerate(cells)
        ]
        for method, inputs in enumerate(input_hashes(names, digests))
    ]
