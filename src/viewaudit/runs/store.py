"""The run store: one folder for each finished experiment, named by a hash of all that it depends on.

An experiment is a function of a frozen configuration and a folder. It writes its artefacts there and returns its
values. It works in a hidden folder, which an interrupted run finds again; `run.json` is written last.
"""

import json
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from viewaudit import __version__
from viewaudit.errors import UserError
from viewaudit.files import RESUME, to_json, write_text
from viewaudit.runs import machine
from viewaudit.runs.fingerprints import describe, hash_json, hash_path, hash_source

FORMAT_VERSION = 1
RECORD = "run.json"

Config = TypeVar("Config")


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


class RunStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read(self, name: str) -> Run:
        """A finished run's record, whether or not its artefacts are still there."""
        record = json.loads((self.folder / name / RECORD).read_text(encoding="utf-8"))
        if record["format"] > FORMAT_VERSION:
            raise UserError(f"The run {name} was written by a newer viewaudit. Upgrade to read it.")
        return Run(self.folder / name, record)

    def run(self, experiment: Callable[[Config, Path], dict[str, Any]], config: Config) -> Run:
        """The finished run if there is one, and otherwise its result, computed or resumed now."""
        identity = {"experiment": experiment.__name__, "config": describe(config), "source": hash_source(experiment)}
        name = f"{experiment.__name__}-{hash_json(identity)[:12]}"
        if finished := self._finished(name):
            return finished
        (self.folder / ".locks").mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".locks" / name):
            return self._finished(name) or self._compute(name, identity, lambda work: experiment(config, work))

    def _finished(self, name: str) -> Run | None:
        try:
            run = self.read(name)
            return run if run.values_match_hash() and run.is_whole() else None
        except (FileNotFoundError, json.JSONDecodeError, UnicodeDecodeError, KeyError):
            return None

    def _compute(self, name: str, identity: dict[str, Any], compute: Callable[[Path], dict[str, Any]]) -> Run:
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
        return self.read(name)
