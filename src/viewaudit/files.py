"""Listing files, and writes that either happen whole or not at all."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from viewaudit.errors import UserError

RESUME = ".resume"  # an experiment's unfinished state, within its folder. Hidden files are not kept as artefacts.


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a sibling path with the same suffix, which replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.getpid()}-{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}") from error


def to_json(value: Any) -> str:
    """Strict JSON. Infinity, which it lacks, becomes the string "Infinity", and NaN becomes null."""
    constants = {"Infinity": "Infinity", "-Infinity": "-Infinity", "NaN": None}
    plain = json.loads(json.dumps(value), parse_constant=constants.get)
    return json.dumps(plain, indent=1, ensure_ascii=False) + "\n"


def visible_entries(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    """Every file below `folder`, sorted, except hidden ones such as .DS_Store."""
    entries = os.scandir(folder) if os.access(folder, os.R_OK) else ()  # a disk's own lost+found is not readable
    for entry in sorted(entries, key=lambda entry: entry.name):
        if not entry.name.startswith(".") and entry.name != "__MACOSX":
            yield from visible_entries(entry.path) if entry.is_dir() else (entry,)


def visible_files(folder: Path) -> list[Path]:
    return list(map(Path, visible_entries(folder)))
