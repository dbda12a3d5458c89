"""Mistakes that the user can fix, and the checks that name them."""

import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


class UserError(ValueError):
    """The command line prints this as one message and exits with status 2."""


class UnavailableError(UserError):
    """One metric cannot be computed. Among several, its cell gives this reason and the others still run."""


class NotebookError(RuntimeError):
    """A notebook failed for a reason that is not the user's mistake. The exit status is 1."""


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> UserError:
    names = list(valid)
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.5)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return UserError(f"Unknown {kind} {name!r}. {hint}")


def choose(kind: str, name: str, options: Mapping[str, T]) -> T:
    if name not in options:
        raise unknown_name(kind, name, options)
    return options[name]


def require_positive(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < float("inf"):
            raise UserError(f"{name} must be a positive number, not {value}.")


def require_file(path: Path, kind: str) -> Path:
    if not path.is_file():
        raise UserError(f"No {kind} file at {path}.")
    return path


def require_outside(out: Path, *data_folders: Path | None) -> None:
    for folder in filter(None, data_folders):
        if out.resolve().is_relative_to(folder.resolve()):
            raise UserError(f"Nothing is written into a data folder, such as {folder}. Choose a folder elsewhere.")


def require_folder(path: Path, kind: str) -> Path:
    if not path.is_dir():
        raise UserError(f"No {kind} folder at {path}.")
    return path
