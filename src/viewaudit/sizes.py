"""Sizes on disk, in words."""

import shutil
from pathlib import Path


def rough_size(gigabytes: float | None) -> str:
    if gigabytes is None:
        return "size not known"
    return f"about {gigabytes:.{int(gigabytes < 10)}f} GB" if gigabytes >= 1 else f"about {1000 * gigabytes:.0f} MB"


def free_space(folder: Path) -> str:
    """The folder need not exist yet."""
    existing = next(own for own in (folder.absolute(), *folder.absolute().parents) if own.exists())
    return f"{shutil.disk_usage(existing).free / 1e9:,.0f} GB is free in {existing}"
