"""A real Dask scheduler and worker processes, on loopback."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


@contextmanager
def dask_cluster(folder, *threads, **variables):
    """Yields the address, and one process for each number of `threads`. They start in another folder than the test."""
    folder.mkdir(exist_ok=True)
    paths = os.pathsep.join([str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])])
    environment, file = os.environ | {"PYTHONPATH": paths} | variables, folder / "scheduler.json"
    processes = []

    def start(kind, *options):
        private = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        command = [sys.executable, "-m", "dask", kind, *private, "--scheduler-file", file, *options]
        with (folder / f"{kind}-{len(processes)}.log").open("w") as log:
            processes.append(subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log))

    try:
        start("scheduler", "--port", "0")
        for count in threads:
            start("worker", "--no-nanny", "--nthreads", str(count), "--memory-limit", "0")
        wait_for(lambda: all("Registered to" in log.read_text() for log in folder.glob("worker-*.log")))
        yield json.loads(file.read_text())["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()
