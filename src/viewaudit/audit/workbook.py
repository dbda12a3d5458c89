"""What a notebook opens first: a profile, and the folder that its results go to."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from viewaudit.data.datasets import DATASETS
from viewaudit.errors import require_outside
from viewaudit.runs.cluster import Cluster
from viewaudit.runs.executors import SCHEDULER_VARIABLE
from viewaudit.runs.profiles import PROFILES, Profile, load_profile
from viewaudit.runs.store import RunStore

OUT_VARIABLE = "VIEWAUDIT_OUT"


@dataclass(frozen=True)
class Workbook:
    profile: Profile
    out: Path
    scheduler: str | None = None  # the address of Dask's

    def __post_init__(self) -> None:
        profile, splatting = self.profile, self.profile.splatting
        tested = (folder for own in (profile.objects, profile.scenes) for folder in (own.folder, own.point_e, own.mcc))
        require_outside(self.out, *tested, profile.finetuning.folder, splatting.clutter, *splatting.captures)
        require_outside(
            self.out, *profile.rivals.folders.values(), *(profile.data and profile.data / own for own in DATASETS)
        )

    @cached_property
    def store(self) -> RunStore:
        return RunStore(self.out / "results", Cluster(self.scheduler) if self.scheduler else None)

    def expect(self, what: str, value: float, reference: float, within: float) -> None:
        """Check a trained result against the unchanged `quick` profile's, which moves a little between processors."""
        if self.profile != PROFILES["quick"]:
            print(f"{what}: no reference value for this profile")
        elif abs(value - reference) <= within:
            print(f"{what}: within {within:g} of {reference:g}")
        else:
            raise AssertionError(f"{what} is {value:.4g}, which is not within {within:g} of {reference:g}.")


def open_workbook(profile: str, out: str | Path | None = None, overrides: Mapping[str, Any] | None = None) -> Workbook:
    """With no `out`, results go to $VIEWAUDIT_OUT or the current folder. $VIEWAUDIT_SCHEDULER takes the runs."""
    folder = Path(out or os.environ.get(OUT_VARIABLE, "."))
    return Workbook(load_profile(profile, overrides), folder, os.environ.get(SCHEDULER_VARIABLE))
