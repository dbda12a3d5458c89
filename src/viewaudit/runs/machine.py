"""What a run records about where it ran."""

import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from typing import Any

import psutil

LIBRARIES = ("torch", "numpy", "numba", "scipy", "diffusers", "transformers", "gsplat", "scikit-image", "pycolmap")


def library_versions() -> dict[str, str]:
    installed = {name: next(iter(metadata.distributions(name=name)), None) for name in LIBRARIES}
    return {"python": platform.python_version()} | {name: found.version for name, found in installed.items() if found}


def hardware() -> dict[str, Any]:
    import torch

    return {
        "processor": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
        "threads": torch.get_num_threads(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
    }


@contextmanager
def memory_samples() -> Iterator[list[int]]:
    """Yields a list that fills with this process's resident bytes, five times a second."""
    process, finished = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def watch() -> None:
        while not finished.wait(0.2):
            samples.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield samples
    finally:
        finished.set()
