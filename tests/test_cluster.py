"""Runs on a real scheduler with two worker processes."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
import torch
from clusters import dask_cluster, wait_for

from viewaudit.audit.experiments import splats
from viewaudit.audit.splat_runs import SplatJob, run_splatting
from viewaudit.data.capture_files import find_capture
from viewaudit.data.clutter import CaptureSource
from viewaudit.errors import UserError
from viewaudit.networks import MissingNetworkError
from viewaudit.resume import ResumeFile
from viewaudit.runs.cluster import Cluster
from viewaudit.runs.store import RunStore
from viewaudit.spotless.recipes import named_recipe


@dataclass(frozen=True)
class Note:
    log: str
    number: int


def noted(config, _folder):
    """Appends a line when it starts, and another when it ends."""
    for event in ("start", "end"):
        with Path(config.log).open("a") as log:
            log.write(f"{os.getpid()} {event} {config.number}\n")
        time.sleep(0.3)
    if config.number < 0:
        raise MissingNetworkError("a/b", "c", "d")
    return {"square": config.number**2}


def events(log):
    return [tuple(line.split()) for line in log.read_text().splitlines()] if log.exists() else []


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """One worker has several threads, as `dask worker` does by default."""
    with dask_cluster(tmp_path_factory.mktemp("dask"), 1, 3) as (address, _):
        yield Cluster(address)


def test_both_workers_work_one_run_at_a_time_and_nothing_is_computed_twice(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store, log = RunStore(Path("results"), cluster), tmp_path / "log"
    cluster.client.run(events, log)  # so that neither is still importing while the other does all the work
    overlapping = [[Note(str(log), number) for number in numbers] for numbers in (range(8), [5, 5, *range(4, 12)])]
    found = cluster.each(lambda notes: [run.values["square"] for run in store.run_all(noted, notes)], overlapping)
    assert found == [[own.number**2 for own in notes] for notes in overlapping]
    RunStore(tmp_path / "results").run_all(noted, overlapping[0])
    assert sorted(int(number) for _, event, number in events(log) if event == "start") == list(range(12))
    workers = {worker for worker, _, _ in events(log)}
    assert (len(workers), str(os.getpid()) in workers) == (2, False)
    for worker in workers:
        own = [event for who, event, _ in events(log) if who == worker]
        assert own == ["start", "end"] * (len(own) // 2)


def test_connecting_to_a_scheduler_starts_no_server(cluster):
    sockets = psutil.Process().net_connections()
    assert {own.raddr.ip for own in sockets if own.raddr} >= {"127.0.0.1"}
    assert [own.laddr for own in sockets if own.status == psutil.CONN_LISTEN] == []


def test_a_failed_run_gives_its_message_and_spares_the_others(cluster, tmp_path):
    store = RunStore(tmp_path, cluster)
    with pytest.raises(UserError, match="The network a/b is not on this machine"):
        store.run_all(noted, [Note(str(tmp_path / "log"), number) for number in (-1, 1, 2, 3, 4)])
    assert len(list(tmp_path.glob("*/run.json"))) == 4


def test_a_worker_with_other_code_is_refused(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("viewaudit.runs.store.hash_source", lambda _: "edited here alone")
    with pytest.raises(UserError, match="a worker has another version"):
        RunStore(tmp_path, cluster).run(noted, Note(str(tmp_path / "log"), 1))
    assert not events(tmp_path / "log")


def test_one_unfit_worker_is_stopped_and_the_other_does_its_share(tmp_path):
    with dask_cluster(tmp_path / "dask", 1, 1) as (address, workers):
        cluster, log = Cluster(address), tmp_path / "log"
        cluster.client.run(
            exec, "import os; os.environ['VIEWAUDIT_PLAIN'] = '1'", workers=[*cluster.client.nthreads()][:1]
        )
        runs = RunStore(tmp_path, cluster).run_all(noted, [Note(str(log), number) for number in range(12)])
        assert [run.values["square"] for run in runs] == [number**2 for number in range(12)]
        assert (len(events(log)), cluster.workers) == (24, 1)
        wait_for(lambda: [own.poll() is None for own in workers].count(True) == 1)


def test_after_an_interrupt_the_queue_is_dropped_and_the_cluster_still_works(cluster, tmp_path):
    store, log = RunStore(tmp_path, cluster), tmp_path / "log"
    halves = [[Note(str(log), number) for number in range(start, 60, 2)] for start in (0, 1)]
    with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt):
        pool.submit(lambda: wait_for(lambda: events(log)) and os.kill(os.getpid(), signal.SIGINT))
        cluster.each(lambda notes: store.run_all(noted, notes), halves)
    assert cluster.each(lambda note: store.run(noted, note).values, [Note(str(log), 70)]) == [{"square": 4900}]
    wait_for(lambda: not any(cluster.client.processing().values()))
    assert len(events(log)) < 30


def test_an_address_where_nothing_answers_is_named(tmp_path, monkeypatch, viewaudit):
    monkeypatch.setattr("viewaudit.runs.cluster.CONNECT_SECONDS", 0.5)
    status, _, errors = viewaudit("run", "--out", tmp_path, "--scheduler", "tcp://127.0.0.1:1")
    assert (status, "No Dask scheduler answers at tcp://127.0.0.1:1" in errors) == (2, True)


class Watched(ResumeFile):
    """Logs each step, saves every 20th, and hangs at the 50th of the first training to get there."""

    def save_if_due(self, state):
        step, log = state()["progress"][2], Path(os.environ["STEP_LOG"])
        with log.open("a") as file:
            file.write(f"{os.getpid()} {self.path.parent.name} {step}\n")
        self.due = 0 if step % 20 == 0 else float("inf")
        super().save_if_due(state)
        if step == 50 and not (victim := log.with_name("victim")).is_symlink():
            victim.symlink_to(str(os.getpid()))
            time.sleep(600)


def watch_steps():
    splats.ResumeFile = Watched


@pytest.mark.skipif(torch.cuda.is_available(), reason="only the CPU repeats a training bit for bit")
def test_a_killed_worker_loses_only_its_unsaved_steps_and_results_are_the_local_ones(tiny_scene, tmp_path):
    source, log, victim = CaptureSource(find_capture(tiny_scene)), tmp_path / "steps", tmp_path / "victim"
    jobs = [SplatJob(source, named_recipe("paper", "robust-filter", 60, ubp=True), seed) for seed in range(3)]
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    with dask_cluster(tmp_path / "dask", 1, 1, STEP_LOG=str(log), **threads) as (address, workers):
        cluster = Cluster(address)
        cluster.client.run(watch_steps)

        def kill():
            wait_for(victim.is_symlink)
            next(own for own in workers if own.pid == int(victim.readlink().name)).kill()

        with ThreadPoolExecutor() as pool:
            killed = pool.submit(kill)
            shared = run_splatting(RunStore(tmp_path / "shared", cluster), jobs)
            killed.result()
    local = run_splatting(RunStore(tmp_path / "local"), jobs)
    for theirs, ours in zip(shared, local, strict=True):
        assert (theirs.name, theirs.record["artefacts"]) == (ours.name, ours.record["artefacts"])
        assert theirs.values["items"] == ours.values["items"]
        steps = [int(step) for _, name, step in events(log) if name == f".{theirs.name}"]
        assert steps == ([*range(1, 51), *range(41, 61)] if theirs.record["resumed"] else list(range(1, 61)))
    assert sum(run.record["resumed"] for run in shared) == 1
