"""The run store: one folder for each finished experiment, named by a hash of all that it depends on.

An experiment is a function of a frozen configuration and a folder. It writes its artefacts there and returns its
values. It works in a hidden folder, which an interrupted run finds again; `run.json` is written last.
"""

import json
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
from viewaudit.files import RESUME, DamagedStateError, remove, remove_drafts, to_json, write_text, writing
from viewaudit.plain_path import PLAIN_VARIABLE, plain
from viewaudit.runs import machine
from viewaudit.runs.executors import Executor, UnfitWorkerError
from viewaudit.runs.file_hashes import hash_json, hash_path
from viewaudit.runs.fingerprints import describe, hash_source

FORMAT_VERSION = 1
RECORD = "run.json"
LOCKS = ".locks"
DONE = ".done"  # the record, while the artefacts are still on their way out of the hidden folder
SEAL = "record_sha256"  # of the rest of the record. Those from before 0.6 have none
_IDENTITY = "experiment", "config", "source", "plain"
_SHAPE = dict.fromkeys(("config", "hardware", "libraries", "artefacts", "values"), dict) | {"finished": str}
VISIBLE_WITHIN_SECONDS = 90  # a network file system may go on saying for a minute that a new file is not there

Config = TypeVar("Config")
Experiment = Callable[[Config, Path], dict[str, Any]]


class DamagedRunError(UserError):
    """A record is missing, or is not as it was written."""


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

    def is_unaltered(self, artefact: str) -> bool:
        try:
            return hash_path(self.folder / artefact) == self.record["artefacts"][artefact]
        except (UserError, FileNotFoundError):
            return False

    def is_whole(self) -> bool:
        return all(map(self.is_unaltered, self.record["artefacts"]))


def work_folder(folder: Path, name: str) -> Path:
    return folder / f".{name}"


def lock(folder: Path, name: str) -> FileLock:
    """The system releases it however its process ends."""
    return FileLock(folder / LOCKS / name)


def _as_stored(value: Any) -> Any:
    return json.loads(to_json(value))


def _identities(experiment: Experiment[Config], configs: list[Config], executor: Executor) -> list[dict[str, Any]]:
    shared: dict[str, Any] = {"source": hash_source(experiment)}
    shared |= {"plain": True} if plain() else {}  # or an audit of the fast path would be served its results
    hash_once = cache(hash_path)
    with executor.aside():
        described = [_as_stored(describe(own, hash_once)) for own in configs]
    return [{"experiment": experiment.__name__, "config": own, **shared} for own in described]


def _name(identity: dict[str, Any]) -> str:
    return f"{identity['experiment']}-{hash_json(identity)[:12]}"


def _is_as_written(run: Run) -> bool:
    record = run.record
    rest = {key: value for key, value in record.items() if key != SEAL}
    return (
        all(isinstance(record[key], kind) for key, kind in _SHAPE.items())
        and _name({key: record[key] for key in _IDENTITY if key in record}) == run.name
        and (record[SEAL] == hash_json(rest) if SEAL in record else run.values_match_hash())
        and all(name == Path(name).name and name[:1] not in "." for name in record["artefacts"])
    )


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
            f"version of viewaudit or of the files, or another {PLAIN_VARIABLE}."
        )
    store = RunStore(folder)
    with writing(folder / name), lock(folder, name):
        store._publish(name)  # what a process had finished when it was killed
        if not store._finished(name):
            try:
                store._compute(name, identity, experiment, config)
            except DamagedStateError:
                remove(work_folder(folder, name))
                store._compute(name, identity, experiment, config)
            store._publish(name)


class RunStore:
    def __init__(self, folder: Path, executor: Executor | None = None) -> None:
        self.folder, self.executor = folder.absolute(), executor or Executor()

    def read(self, name: str) -> Run:
        """A finished run's record, whether or not its artefacts are still there."""
        path = self.folder / name / RECORD
        try:
            run = Run(path.parent, json.loads(path.read_bytes()))
            newer = run.record["format"] > FORMAT_VERSION
            sound = newer or _is_as_written(run)
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            sound = False
        if not sound:
            raise DamagedRunError(f"{path} is missing, or its contents were changed after the run.")
        if newer:
            raise UserError(f"{run.folder} was written by a newer viewaudit. Upgrade to read it, or delete it.")
        return run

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
            with writing(self.folder):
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
        except DamagedRunError:
            return None
        return run if run.is_whole() else None

    def _compute(self, name: str, identity: dict[str, Any], experiment: Experiment[Config], config: Config) -> None:
        work = work_folder(self.folder, name)
        resumed = (work / RESUME).exists()
        if not resumed:
            remove(work)
        work.mkdir(exist_ok=True)
        for folder in (work, *work.glob("[!.]*/**")):
            remove_drafts(folder, "*")
        started = time.monotonic()
        with machine.memory_samples() as memory:
            values = _as_stored(experiment(config, work))
        if _as_stored(describe(config)) != identity["config"]:  # it may have read either version, or both
            remove(work)
            raise UserError(f"The input files of {name} changed while it ran. Run it again.")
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
        write_text(work / DONE, to_json(record | {SEAL: hash_json(record)}))

    def _publish(self, name: str) -> None:
        """Moves a computed run into view. Wherever this is interrupted, calling it again completes it."""
        work, final = work_folder(self.folder, name), self.folder / name
        if (work / DONE).is_file():
            remove(work / RESUME)
            final.mkdir(exist_ok=True)
            for path in list(work.glob("[!.]*")):
                remove(final / path.name)
                path.replace(final / path.name)
            (work / DONE).replace(final / RECORD)
            remove(work)
