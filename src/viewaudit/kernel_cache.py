"""numba reuses compiled code while a kernel's own file is unchanged, even if a helper that it inlines has changed."""

from contextlib import suppress
from pathlib import Path

# Files whose functions or constants are compiled into kernels of other files.
HELPERS = (
    "geometry/shading.py",
    "splatting/limits.py",
    "splatting/cpu/binning.py",
    "splatting/cpu/lanes.py",
    "splatting/cpu/tiles.py",
    "splatting/cpu/vectors.py",
)


def drop_stale_kernels(package: Path) -> None:
    edited = max((package / helper).stat().st_mtime for helper in HELPERS)
    for index in package.rglob("*.nbi"):
        with suppress(OSError):  # another process got there first, or the folder is read-only
            if index.stat().st_mtime < edited:
                index.unlink()
