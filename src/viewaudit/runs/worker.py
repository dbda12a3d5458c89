"""One job on a Dask worker."""

import getpass
import os
import pickle
import tempfile
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from viewaudit.errors import UserError
from viewaudit.runs.executors import UnfitWorkerError


class Outcome(NamedTuple):
    worker: str
    unfit: str = ""  # why this worker cannot do the job, though another might


def _device_lock() -> FileLock:
    """A worker with several threads would mix their random numbers, and two runs on one GPU may not fit in it."""
    import torch

    if not torch.cuda.is_available() and os.environ.get("CUDA_VISIBLE_DEVICES", "") not in ("", "-1"):
        raise UnfitWorkerError("It was given a GPU that torch cannot use, and would take days on its CPU.")
    device = torch.cuda.get_device_properties(0).uuid if torch.cuda.is_available() else os.getpid()
    return FileLock(Path(tempfile.gettempdir(), f"viewaudit-{getpass.getuser()}-{device}.lock"))


def work(job: bytes) -> Outcome:
    """The job comes pickled, so that the scheduler never has to import a method."""
    import torch
    from distributed import get_worker

    try:
        with _device_lock():
            pickle.loads(job)()
    except (UnfitWorkerError, torch.AcceleratorError) as error:  # after a CUDA error, every later call fails too
        return Outcome(get_worker().address, str(error))
    except UserError as error:
        raise UserError(str(error)) from None  # not every subclass survives the way back
    return Outcome(get_worker().address)
