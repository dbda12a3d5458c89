"""The auditor's tools, for anybody's results. The commands of the same names call these.

Images are folders, or sequences of arrays [H, W, channels]. Shapes are files, folders of files, or `Mesh`es.
`protocol` is a name, `all`, a YAML file or a record; or several, in a list or between commas. Further keywords change
that choice in every protocol, as `size="prediction"` or `align="icp"` do, and their names then say so.
"""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from viewaudit.errors import UserError, unknown_name
from viewaudit.geometry.meshes import Mesh
from viewaudit.metrics import explaining
from viewaudit.metrics.explaining import Explanation, Scorer, Waterfall
from viewaudit.metrics.folders import pair_folders
from viewaudit.metrics.image_choices import FAMILIES, PAIR_METRICS, family
from viewaudit.metrics.protocol_files import Chosen, select_protocols
from viewaudit.metrics.protocols import DEFAULT_PROTOCOL, PROTOCOLS
from viewaudit.metrics.ranking import Ranking, rank_scores
from viewaudit.metrics.samples import array_samples
from viewaudit.metrics.scores import Score, require_values, wanted_cells
from viewaudit.metrics.scoring import score_cells
from viewaudit.metrics.shape_protocols import SHAPE_METRICS, SHAPE_PROTOCOLS, shape_family
from viewaudit.typed_values import typed_path

Metrics = str | Iterable[str] | None  # a list, or names between commas. None: the usual ones
_log = logging.getLogger(__name__)


def _names(metrics: Metrics) -> list[str]:
    given = metrics.split(",") if isinstance(metrics, str) else metrics or []
    return list(dict.fromkeys(name.strip().lower() for name in given))


def _of_shapes(metrics: Metrics) -> bool:
    for name in (names := _names(metrics)):
        if name not in FAMILIES and name.split("-")[0] not in SHAPE_METRICS:
            raise unknown_name("metric", name, [*FAMILIES, *SHAPE_METRICS])
    return bool(names) and names[0] not in FAMILIES


@dataclass(frozen=True)
class _Job:
    sources: Sequence[Any]  # each method's predictions, and then the references
    of_shapes: bool
    options: Mapping[str, Any]

    @property
    def _reading(self) -> dict[str, Any]:
        """The options that say how to read the inputs. The others change the protocols."""
        keys = ("prediction_up", "reference_up") if self.of_shapes else ("background",)
        return {key: self.options[key] for key in keys if key in self.options}

    def protocols(self, chosen: Chosen) -> list[Any]:
        named: Mapping[str, Any] = SHAPE_PROTOCOLS if self.of_shapes else PROTOCOLS
        changes = {key: value for key, value in self.options.items() if key not in self._reading}
        valid = [field.name for field in fields(named["viewaudit"]) if field.name != "name"]
        if unknown := [key for key in changes if key not in valid]:
            raise unknown_name(f"choice for {'shapes' if self.of_shapes else 'images'}", unknown[0], valid)
        return [protocol.but(**changes) for protocol in select_protocols(chosen, named)]

    def cells(self, chosen: Chosen, metrics: Metrics) -> list[Any]:
        protocols = self.protocols(chosen)
        if names := _names(metrics):
            return wanted_cells(protocols, names, shape_family if self.of_shapes else family)
        cells = [(protocol, metric) for protocol in protocols for metric in protocol.metrics]
        if self.of_shapes or (len(protocols) == 1 and protocols[0].metrics != DEFAULT_PROTOCOL.metrics):
            return cells
        return [cell for cell in cells if cell[1] in PAIR_METRICS] or cells  # distances between sets only on request

    def run(self, cells: Sequence[Any], brief: bool) -> list[list[Score]]:
        paths = [typed_path(os.fspath(source)) for source in self.sources if isinstance(source, str | os.PathLike)]
        if 0 < len(paths) < len(self.sources):
            raise UserError("Give the predictions and the references both as paths, or both as data.")
        if self.of_shapes:
            from viewaudit.metrics.shape_scoring import file_samples, mesh_sample, score_shape_cells

            if not paths and (self._reading or not all(isinstance(own, Mesh) for own in self.sources)):
                raise UserError("Give shapes as files or folders, or each side as one Mesh, which must be z up.")
            shapes = file_samples(paths, **self._reading) if paths else [mesh_sample(self.sources)]
            return score_shape_cells(shapes, cells, brief)
        if not paths:
            return score_cells(array_samples(_rows(self.sources)), cells, brief=brief, **self._reading)
        pairs = pair_folders(*paths)
        if pairs.extras:
            _log.warning("Left out %d extra images: %s", len(pairs.extras), ", ".join(own.name for own in pairs.extras))
        return score_cells(pairs, cells, brief=brief, **self._reading)

    def scores(self, chosen: Chosen, metrics: Metrics, brief: bool) -> list[list[Score]]:
        cells = self.cells(chosen, metrics)
        found = self.run(cells, brief)
        require_values(found[0], alone=len({metric for _, metric in cells}) == 1)
        return found

    def scorer(self, metric: str) -> Scorer:
        return lambda protocols: self.run([(protocol, metric) for protocol in protocols], brief=True)[0]


def _rows(sources: Sequence[Iterable[Any]]) -> Iterable[tuple[Any, ...]]:
    for shape in (tuple(own.shape) for own in sources if hasattr(own, "shape")):
        if len(shape) < 3 or (len(shape) == 3 and shape[2] <= 4):
            raise UserError(f"An array {list(shape)} is one image, and images come in sequences. Put it in a list.")
    try:
        yield from zip(*sources, strict=True)
    except ValueError as error:
        if "zip()" not in str(error):
            raise
        raise UserError("There must be as many predictions as references.") from error


def score(
    predictions: Any,
    references: Any,
    protocol: Chosen = "viewaudit",
    metrics: Metrics = None,
    brief: bool = False,
    **options: Any,
) -> list[Score]:
    """Images. `background` is for the protocols that leave it to the run. `brief` leaves out floors and intervals."""
    return _Job([predictions, references], False, options).scores(protocol, metrics, brief)[0]


def score_mesh(
    prediction: Any,
    reference: Any,
    protocol: Chosen = "viewaudit",
    metrics: Metrics = None,
    brief: bool = False,
    **options: Any,
) -> list[Score]:
    """Meshes or point clouds. `prediction_up` and `reference_up` are the files' up axes: z or y."""
    return _Job([prediction, reference], True, options).scores(protocol, metrics, brief)[0]


def _one_metric(metric: str) -> str:
    if len(names := _names(metric)) != 1:
        raise UserError(f"Name one metric, not {metric!r}.")
    return names[0]


def explain(
    predictions: Any,
    references: Any,
    metric: str,
    value: str | float,
    protocol: Chosen = "all",
    tolerance: float | None = None,
    **options: Any,
) -> Explanation:
    """The protocols, and the single changes to them, that give `value` to within its last printed digit."""
    job, metric = _Job([predictions, references], _of_shapes(metric), options), _one_metric(metric)
    reporting = [own for own, _ in job.cells(protocol, metric) if metric != "lpips" or own.lpips]
    if not reporting:
        raise UserError(f"None of these protocols reports {metric}.")
    return explaining.explain(job.scorer(metric), reporting, metric, value, tolerance)


def waterfall(
    predictions: Any, references: Any, metric: str, first: Chosen, second: Chosen, **options: Any
) -> Waterfall:
    """The gap between two protocols, split into single choices."""
    job, metric = _Job([predictions, references], _of_shapes(metric), options), _one_metric(metric)
    if len(ends := [*job.protocols(first), *job.protocols(second)]) != 2:
        raise UserError("A gap lies between two protocols. Name one for each end.")
    return explaining.waterfall(job.scorer(metric), ends[0], ends[1], metric)


def rank(
    methods: Mapping[str, Any], references: Any, protocol: Chosen = "all", metrics: Metrics = None, **options: Any
) -> Ranking:
    """Several methods' predictions, by name, ranked under each protocol. For shapes, name their metrics."""
    if len(methods) < 2:
        raise UserError("A ranking needs at least two methods.")
    job = _Job([*methods.values(), references], _of_shapes(metrics), options)
    return rank_scores(dict(zip(methods, job.scores(protocol, metrics, brief=False), strict=True)))
