"""Reproduce, teach and audit Zero-1-to-3 and SpotLessSplats."""

from pathlib import Path

from viewaudit.kernel_cache import drop_stale_kernels

__version__ = "0.4.0"

drop_stale_kernels(Path(__file__).parent)
