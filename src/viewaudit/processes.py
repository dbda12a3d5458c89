"""Running one function in several processes of this machine, under accelerate.

`accelerate launch` would read the user's configuration file, and its workers outlive it when it is killed.
"""

import gc
import hmac
import os
import pickle
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import psutil

from viewaudit.errors import UserError
from viewaudit.files import atomic_write

T = TypeVar("T")
PROCESSES_VARIABLE = "VIEWAUDIT_PROCESSES"
LOOPBACK = "127.0.0.1"
PATIENCE = timedelta(days=1)  # for a process that is busy, as in saving. The parent notices one that has died
_OTHER_LAUNCHERS = ("ACCELERATE_", "TORCHELASTIC_", "PMI_", "OMPI_", "MV2_", "RANK", "LOCAL_RANK", "WORLD_SIZE")


def count_from_environment(variable: str) -> int | None:
    if not (text := os.environ.get(variable)):
        return None
    if not (text.isdecimal() and int(text)):
        raise UserError(f"{variable} must be a positive whole number, not {text!r}.")
    return int(text)


def process_count(every_gpu: bool = True) -> int:
    """What the user asks for. Otherwise one, or one for `every_gpu` that is visible."""
    import torch

    asked, gpus = count_from_environment(PROCESSES_VARIABLE), torch.cuda.is_available() * torch.cuda.device_count()
    if asked and 0 < gpus < asked:
        raise UserError(f"{PROCESSES_VARIABLE} is {asked}, but each process needs a GPU, and there are only {gpus}.")
    return asked or (gpus if gpus and every_gpu else 1)


def _environment(rank: int, count: int, port: int) -> dict[str, str]:
    import torch

    kept = {name: value for name, value in os.environ.items() if not name.startswith(_OTHER_LAUNCHERS)}
    own: dict[str, Any] = {"PYTHONPATH": os.pathsep.join(sys.path)}
    own["OMP_NUM_THREADS"] = max(1, torch.get_num_threads() // count)
    if rank:
        own["TQDM_DISABLE"] = 1
    if count > 1:
        interface = next(name for name, all_ in psutil.net_if_addrs().items() if LOOPBACK in (a.address for a in all_))
        own |= {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
        own |= {"MASTER_ADDR": LOOPBACK, "MASTER_PORT": port}
        own |= {"GLOO_SOCKET_IFNAME": interface, "NCCL_SOCKET_IFNAME": interface}
    return kept | {name: str(value) for name, value in own.items()}


def _meeting_place() -> tuple[Any, int]:
    """A store and its port. Left to bind for itself, it would listen on every interface."""
    from torch.distributed import TCPStore

    listener = socket.create_server((LOOPBACK, 0))
    port = listener.getsockname()[1]
    return TCPStore(LOOPBACK, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()), port


def launch(job: Callable[[Any], T], count: int, folder: Path) -> T:
    """Calls `job`, which must pickle, with each process's `Accelerator`, and returns what the first one gives.

    Outcomes come back through hidden files in `folder`. Others may be able to write there, so each is signed.
    """
    import torch

    gc.collect()
    torch.cuda.empty_cache()  # or the children could not use what this process has finished with
    key, outcome_files = secrets.token_bytes(), [folder / f".outcome-{rank}" for rank in range(count)]
    orders = pickle.dumps((key, pickle.dumps(job)))
    store, port = _meeting_place() if count > 1 else (None, 0)
    children: list[subprocess.Popen[bytes]] = []
    try:
        for rank, outcome in enumerate(outcome_files):
            outcome.unlink(missing_ok=True)
            command = [sys.executable, "-P", "-m", __name__, str(outcome)]
            children.append(subprocess.Popen(command, stdin=subprocess.PIPE, env=_environment(rank, count, port)))
        for pipe in filter(None, (child.stdin for child in children)):
            pipe.write(orders)
            pipe.flush()
        return _first_outcome(children, outcome_files, key)
    finally:
        for child in children:
            child.kill()
            child.communicate()
        del store


def _read_signed(file: Path, key: bytes) -> Any:
    stored = file.read_bytes()
    if not hmac.compare_digest(stored[:32], hmac.digest(key, stored[32:], "sha256")):
        raise UserError(f"{file} was not written by this run, so it was not read. Run again to resume.")
    return pickle.loads(stored[32:])


def _first_outcome(children: list[subprocess.Popen[bytes]], files: list[Path], key: bytes) -> Any:
    """Once all have finished. The first failure is raised at once, since the others would wait for that process."""
    outcomes: dict[int, Any] = {}
    while len(outcomes) < len(children):
        time.sleep(0.1)
        for rank, child in enumerate(children):
            if child.poll() is not None:
                raise RuntimeError(f"Process {rank} ended with status {child.returncode}. Run again to resume.")
        for rank, file in enumerate(files):
            if rank not in outcomes and file.exists():
                outcomes[rank] = _read_signed(file, key)
                if isinstance(outcomes[rank], Exception):
                    raise outcomes[rank]
    return outcomes[0]


def _exit_with_parent() -> None:
    """The parent writes no more to this pipe, and the system closes it however the parent ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _accelerator() -> Any:
    import torch
    from accelerate import Accelerator, DistributedDataParallelKwargs
    from accelerate.utils import check_cuda_p2p_ib_support

    on_gpu = torch.cuda.is_available()
    if on_gpu and not check_cuda_p2p_ib_support():  # accelerate refuses such cards otherwise
        os.environ.update(NCCL_P2P_DISABLE="1", NCCL_IB_DISABLE="1")
    if "RANK" in os.environ:
        rank, count, port = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "MASTER_PORT"))
        store = torch.distributed.TCPStore(LOOPBACK, port, timeout=PATIENCE)
        backend = "nccl" if on_gpu else "gloo"
        torch.distributed.init_process_group(backend, store=store, rank=rank, world_size=count, timeout=PATIENCE)
    # Cross-attention to one token leaves its queries and keys without gradients.
    options = DistributedDataParallelKwargs(find_unused_parameters=True)
    return Accelerator(cpu=not on_gpu, device_placement=False, kwargs_handlers=[options])


def _child(outcome_file: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    key, job = pickle.load(sys.stdin.buffer)
    watch = threading.Thread(target=_exit_with_parent, daemon=True)
    watch.start()
    try:
        accelerator = _accelerator()
        outcome = pickle.loads(job)(accelerator)
    except UserError as error:
        outcome = error
    except Exception:
        outcome = RuntimeError(traceback.format_exc())
    sys.stdout.flush()
    pickled = pickle.dumps(outcome)
    with atomic_write(outcome_file) as draft:
        draft.write_bytes(hmac.digest(key, pickled, "sha256") + pickled)
    watch.join()  # leaving now would break the connections of the others


if __name__ == "__main__":
    _child(Path(sys.argv[1]))
