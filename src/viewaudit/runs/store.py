"""The run store: one folder for each finished experiment, named by a hash of all that it depends on.

An experiment is a function of a frozen configuration and a folder. It writes its artefacts there and returns its
values. It works in a hidden folder, which an interrupted run finds again; `run.json` is written last.
"""

import json
import shutil
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from viewaudit import __version__
from viewaudit.errors import UserError
from viewaudit.files import RESUME, to_json, write_text
from viewaudit.plain_path import PLAIN_VARIABLE, plain
from viewaudit.runs import machine
from viewaudit.runs.executors import Executor, UnfitWorkerError
from viewaudit.runs.file_hashes import hash_json, hash_path
from viewaudit.runs.fingerprints import describe, hash_source

FORMAT_VERSION = 1
RECORD = "run.json"
LOCKS = ".locks"
VISIBLE_WITHIN_SECONDS = 90  # a network file system may go on saying for a minute that a new file is not there

Config = TypeVar("Config")
Experiment = Callable[[Config, Path], dict[str, Any]]


@dataclass(frozen=True)
class Run:
    folder: Path
    record: dict[str, Any]

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def config(self) -> dict[str, Any]:
        return self.record["config"]

    @property
    def values(self) -> dict[str, Any]:
        return self.record["values"]

    def values_match_hash(self) -> bool:
        return self.record["values_sha256"] == hash_json(self.values)

    def is_whole(self) -> bool:
        artefacts = {self.folder / name: digest for name, digest in self.record["artefacts"].items()}
        return all(path.exists() and hash_path(path) == digest for path, digest in artefacts.items())


def _identities(experiment: Experiment[Config], configs: list[Config], executor: Executor) -> list[dict[str, Any]]:
    shared: dict[str, Any] = {"source": hash_source(experiment)}
    shared |= {"plain": True} if plain() else {}  # or an audit of the fast path would be served its results
    hash_once = cache(hash_path)
    with executor.aside():
        return [{"experiment": experiment.__name__, "config": describe(own, hash_once), **shared} for own in configs]


def _name(identity: dict[str, Any]) -> str:
    return f"{identity['experiment']}-{hash_json(identity)[:12]}"


def _soon(find: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + VISIBLE_WITHIN_SECONDS
    while not (found := find()) and time.monotonic() < deadline:
        time.sleep(1)
    return found


def _ensure(folder: Path, name: str, experiment: Experiment[Config], config: Config) -> None:
    """One job, on any machine. It hashes for itself, since the code and data there are what give the result."""
    if not (folder / LOCKS).is_dir():
        raise UnfitWorkerError(f"It cannot see {folder}. All machines must share the results, at the same path.")
    try:
        (identity,) = _identities(experiment, [config], Executor())
    except UserError as error:
        raise UnfitWorkerError(str(error)) from error
    if _name(identity) != name:
        raise UnfitWorkerError(
            "The code or data is not what the run was asked for with: it has changed since, or a worker has another "
            f"version of viewaudit, of Python or of the files, or another {PLAIN_VARIABLE}."
        )
    store = RunStore(folder)
    with FileLock(folder / LOCKS / name):
        if not store._finished(name):
            store._compute(name, identity, partial(experiment, config))


class RunStore:
    def __init__(self, folder: Path, executor: Executor | None = None) -> None:
        self.folder, self.executor = folder.absolute(), executor or Executor()

    def read(self, name: str) -> Run:
        """A finished run's record, whether or not its artefacts are still there."""
        record = json.loads((self.folder / name / RECORD).read_text(encoding="utf-8"))
        if record["format"] > FORMAT_VERSION:
            raise UserError(f"The run {name} was written by a newer viewaudit. Upgrade to read it.")
        return Run(self.folder / name, record)

    def run(self, experiment: Experiment[Config], config: Config) -> Run:
        """The finished run if there is one, and otherwise its result, computed or resumed now."""
        return self.run_all(experiment, [config])[0]

    def run_all(self, experiment: Experiment[Config], configs: Iterable[Config]) -> list[Run]:
        """As `run`. A cluster takes them all at once."""
        configs = list(configs)
        names = list(map(_name, _identities(experiment, configs, self.executor)))
        wanted = dict(zip(names, configs, strict=True))
        runs = {name: run for name in wanted if (run := self._finished(name))}
        if missing := [name for name in wanted if name not in runs]:
            (self.folder / LOCKS).mkdir(parents=True, exist_ok=True)
            jobs = {name: partial(_ensure, self.folder, name, experiment, wanted[name]) for name in missing}
            self.executor.compute({f"{name}-{hash_json(str(self.folder))[:8]}": job for name, job in jobs.items()})
        for name in missing:
            if not (run := _soon(partial(self._finished, name))):
                raise UserError(f"The run {name} finished, but is not in {self.folder}. All machines must share that.")
            runs[name] = run
        return [runs[name] for name in names]

    def _finished(self, name: str) -> Run | None:
        try:
            run = self.read(name)
            return run if run.values_match_hash() and run.is_whole() else None
        except (FileNotFoundError, json.JSONDecodeError, UnicodeDecodeError, KeyError):
            return None

    def _compute(self, name: str, identity: dict[str, Any], compute: Callable[[Path], dict[str, Any]]) -> None:
        work, final = self.folder / f".{name}", self.folder / name
        resumed = (work / RESUME).exists()
        if not resumed:
            shutil.rmtree(work, ignore_errors=True)
        work.mkdir(exist_ok=True)
        started = time.monotonic()
        with machine.memory_samples() as memory:
            values = json.loads(to_json(compute(work)))
        artefacts = sorted(path for path in work.iterdir() if not path.name.startswith("."))
        record = {
            "format": FORMAT_VERSION,
            "viewaudit": __version__,
            **identity,
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "seconds": round(time.monotonic() - started, 2),
            "resumed": resumed,
            "peak_memory_gb": round(max(memory) / 1e9, 2),
            "hardware": machine.hardware(),
            "libraries": machine.library_versions(),
            "artefacts": {path.name: hash_path(path) for path in artefacts},
            "values_sha256": hash_json(values),
            "values": values,
        }
        final.mkdir(exist_ok=True)
        for path in artefacts:
            shutil.rmtree(final / path.name, ignore_errors=True)
            path.replace(final / path.name)
        write_text(final / RECORD, to_json(record))
        shutil.rmtree(work)
