"""Finding the files that another file names, however the machine that saved it spelt their paths."""

import posixpath
import unicodedata
from pathlib import Path

from viewaudit.errors import UserError


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _in_any_case(folder: Path, parts: list[str]) -> Path:
    for part in parts:
        entries = [] if (folder / part).exists() or not folder.is_dir() else folder.iterdir()
        folder = min((entry for entry in entries if _folded(entry.name) == _folded(part)), default=folder / part)
    return folder


def file_named_by(owner: Path, name: str) -> Path | None:
    """The longest end of that path that lies below the owner's folder. Nothing outside it is opened."""
    parts = posixpath.normpath(name.strip('"').replace("\\", "/")).split("/")
    parts = [part for part in parts if part not in ("", ".", "..") and ":" not in part]
    homes = owner.parent.resolve(), owner.resolve().parent  # they differ in a cache that links to each file
    for end in (*(parts[start:] for start in range(len(parts))), ["textures", *parts[-1:]]):
        found = _in_any_case(owner.parent, end)
        if found.is_file() and any(map(found.resolve().is_relative_to, homes)):
            return found
    return None


def missing_file(owner: Path, name: str, purpose: str) -> UserError:
    return UserError(
        f"{owner} needs {name} for its {purpose}, and that file is missing from its folder. "
        "Copy it there: nothing is read from other folders or from the web."
    )


def require_named(owner: Path, name: str, purpose: str) -> Path:
    if (found := file_named_by(owner, name)) is None:
        raise missing_file(owner, name, purpose)
    return found
