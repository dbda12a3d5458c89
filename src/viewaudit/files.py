"""Listing files, and writes that either happen whole or not at all."""

import errno
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from viewaudit.errors import UserError

RESUME = ".resume"  # an experiment's unfinished state, within its folder. Hidden files are not kept as artefacts.
# By its words, since numpy gives no error number, and a kernel or a child process gives only text.
NO_ROOM = re.compile(rf"Errno ({errno.ENOSPC}|{errno.EDQUOT}|{errno.EFBIG})\]|\d+ requested and \d+ written")


class NoRoomError(UserError, OSError):
    """The disk or the user's quota is full."""


class DamagedStateError(UserError):
    """An unfinished run cannot be resumed."""


def no_room(what: Path | str) -> NoRoomError:
    return NoRoomError(
        f"There is no room on the disk for {what}. Free some, and run it again: finished runs are kept. "
        "`viewaudit runs list` shows their sizes."
    )


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names a full disk, whatever a library has made of it."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, NoRoomError) and NO_ROOM.search(f"{error} {error.__context__}"):
            raise no_room(path) from error
        raise


def replace_durably(draft: Path, path: Path) -> None:
    """Without the flush, a power cut could leave an empty file in place of both versions."""
    with draft.open("r+b") as file:
        os.fsync(file.fileno())
    draft.replace(path)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a sibling path with the same suffix, which replaces `path` only if the block succeeds."""
    draft = path.with_name(f".{secrets.randbelow(10**9)}-{path.name}")  # threads and containers share process ids
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            replace_durably(draft, path)
        finally:
            draft.unlink(missing_ok=True)


def remove_drafts(folder: Path, pattern: str) -> None:
    """Those that killed processes left, of files that no other is writing now."""
    for draft in folder.glob(f".[0-9]*-{pattern}"):
        draft.unlink()


def remove(path: Path) -> None:
    """A file, a folder or a link, if it is there. Never what a link points to."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def write_together(texts: Mapping[Path, str]) -> None:
    """A full disk changes none of the files. The first vouches for the rest: it is absent while they change."""
    with ExitStack() as drafts:
        for path, text in texts.items():
            drafts.enter_context(atomic_write(path)).write_text(text, encoding="utf-8", newline="\n")
        next(iter(texts)).unlink(missing_ok=True)


def read_text(path: Path, errors: str = "strict") -> str:
    """A user's file, in any of Unicode's encodings and with any line ends."""
    content = path.read_bytes()
    return content.decode(json.detect_encoding(content), errors).replace("\r\n", "\n").replace("\r", "\n")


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
