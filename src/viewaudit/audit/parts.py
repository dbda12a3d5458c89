"""The parts of the audit that can be run alone, and the notebooks that belong to each."""

from collections.abc import Iterable
from pathlib import Path

from viewaudit.runs.profiles import Part, Profile

# A notebook that is not listed, such as the verdicts' or a user's own, takes all of the profile's parts.
_NEEDS: dict[str, tuple[Part, ...]] = {
    **dict.fromkeys(("01_cameras", "02_training_views"), ()),
    "03_finetuning": ("zero123", "finetuning"),
    **dict.fromkeys(
        ("00_start_here", "04_novel_views", "05_sjc", "06_mesh_thresholds", "10_metric_protocols"), ("zero123",)
    ),
    **dict.fromkeys(("07_gaussian_splatting", "08_spotless_masks", "09_spotless_ablations"), ("spotless",)),
}


def parts_of(notebooks: Iterable[Path], profile: Profile) -> tuple[Part, ...]:
    return tuple(dict.fromkeys(part for path in notebooks for part in _NEEDS.get(path.stem, profile.parts)))


def within_parts(notebooks: Iterable[Path], profile: Profile) -> list[Path]:
    return [path for path in notebooks if set(parts_of([path], profile)) <= set(profile.parts)]
