"""Which objects and views a profile's tables rest on, so that somebody else can score the very same ones."""

from itertools import chain
from typing import Any

from viewaudit.audit.manifest import Manifest
from viewaudit.audit.splat_items import capture_name
from viewaudit.runs.store import Run

EVALUATED = "evaluated.json"
_SCORES_VIEWS = "views", "baselines", "scene-views"
_SCORES_SHAPES = "shapes", "scene-shapes"


def _objects(role: str, run: Run) -> dict[str, Any]:
    objects, names = run.config["objects"], list(dict.fromkeys(run.values["items"]["unit"]))
    targets = {"target_views": list(range(1, 1 + objects["targets"]))} if role in _SCORES_VIEWS else {}
    return {"folder": objects["folder"], "input_view": 0, **targets, "objects": names}


def _capture(run: Run) -> dict[str, Any]:
    files, values = run.config["source"]["files"], run.values
    described = {key: files[key] for key in ("images", "factor")}
    described |= {key: values[key] for key in ("size", "split", "training_views")}
    return described | {"test_views": values["items"]["view"]}


def evaluated(manifest: Manifest) -> dict[str, Any]:
    roles = [role for role in (*_SCORES_VIEWS, *_SCORES_SHAPES) if role in manifest.others]
    cluttered = (run for run in chain(*manifest.splats.values()) if not run.config["on_clean_views"])
    return {
        "objects": {role: _objects(role, manifest.others[role]) for role in roles},
        "captures": {capture_name(run): _capture(run) for run in cluttered},
    }
