"""Splatting runs as rows of numbers, and the words that say in which setting they were measured."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import pandas as pd

from viewaudit.audit.spotless_plan import MAIN
from viewaudit.audit.statistics import run_items
from viewaudit.audit.table_files import RUNS
from viewaudit.data.tabletop import RARE
from viewaudit.runs.store import Run

Key = TypeVar("Key")


def capture_name(run: Run) -> str:
    return run.config["source"]["files"]["name"]


def on_shared_captures(runs: Mapping[Key, Sequence[Run]]) -> dict[Key, Sequence[Run]]:
    """A variant that several of the paper's studies use has runs on more scenes than the others of each."""
    shared = min(map(len, runs.values()), default=0)
    return {key: own[:shared] for key, own in runs.items()}


def _row(run: Run) -> dict[str, Any]:
    values, views = run.values, run_items(run).set_index("view").astype(float)
    rare = views.index.str.endswith(RARE)
    leakage = {f"leakage_{kind}".removesuffix("_all"): value for kind, value in values.get("leakage", {}).items()}
    return {
        "capture": capture_name(run),
        RUNS: run.name,
        **{str(metric): value for metric, value in views.mean().items()},
        **({"psnr_common": views.psnr[~rare].mean(), "psnr_rare": views.psnr[rare].mean()} if rare.any() else {}),
        "gaussians": values["gaussians"],
        "seconds": values["training_seconds"],
        **{f"mask_{name}": value for name, value in values["mask"].items()},
        **leakage,
        "absorbed": values.get("absorbed", {}).get("all", leakage.get("leakage", float("nan"))),
    }


def splat_items(runs: Mapping[Any, Sequence[Run]]) -> pd.DataFrame:
    """One row for each run, with its test views averaged. Keys are (scene, method), or methods on the main scene.

    Runs at one `position` share their capture and seed, and those of one `unit` share their scene as well.
    """
    rows = []
    for key, own in runs.items():
        scene, method = (MAIN, key) if isinstance(key, str) else key
        for position, run in enumerate(own):
            rows.append(
                {"scene": scene, "method": method, "position": position, "unit": f"{scene} {position}"} | _row(run)
            )
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["scene", "method", "position", "unit"])


def splat_setting(runs: Mapping[Any, Sequence[Run]]) -> str:
    every = [run for own in runs.values() for run in own]
    if not every:
        return "no runs: the profile's studies need other captures"

    def listed(words: Any) -> str:
        return ", ".join(dict.fromkeys(words))

    def scene(run: Run) -> str:
        (width, height), occlusion = run.values["size"], run.values["occlusion"]
        hidden = "" if occlusion is None else f", {100 * occlusion:.0f} percent occluded"
        return f"{capture_name(run)} ({width}x{height}, {run.values['training_views']} views{hidden})"

    recipes, seeds = [run.config["recipe"] for run in every], len({run.config["seed"] for run in every})
    names = list(dict.fromkeys(recipe["name"] for recipe in recipes))
    # Records of version 0.1.0 name no features, since it had only these.
    features = listed(run.config["features"].get("label", "DINOv2-small") for run in every if run.config["features"])
    cluttered = [run for run in every if not run.config["on_clean_views"]]
    hardware = listed(
        run.record["hardware"]["gpu"] or f"{run.record['hardware']['threads']}-thread CPU" for run in every
    )
    return (
        f"the {' and '.join(names)} recipe{'s' * (len(names) > 1)} at {recipes[0]['splat']['steps']} steps"
        + (f", features from {features}" if features else "")
        + f", on {listed(map(scene, cluttered or every))}, {seeds} seed{'s' * (seeds > 1)}; protocol viewaudit"
        + f"; seconds are for training on {hardware}"
    )
