"""Hashes of everything that a result depends on: settings, input files and source code."""

import ast
import dataclasses
import hashlib
import inspect
import json
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from viewaudit.errors import UserError, require_file
from viewaudit.files import visible_files

PACKAGE = Path(__file__).parents[1]
_SOURCE_AT_IMPORT = {path: path.read_bytes() for path in PACKAGE.rglob("*.py")}


def hash_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@cache
def _hash_file(path: Path, _version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _version(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def hash_path(path: Path) -> str:
    """A file's SHA-256, or one over the names and contents of a folder's files."""
    if path.is_dir():
        return hash_json({file.relative_to(path).as_posix(): hash_path(file) for file in visible_files(path)})
    return _hash_file(path, _version(require_file(path, "input")))


@dataclasses.dataclass(frozen=True)
class Subfolders:
    """The part of a dataset that an experiment reads. The rest, which may be terabytes, is not hashed."""

    root: Path
    names: tuple[str, ...]


def describe(value: Any) -> Any:
    """A configuration as JSON. A path becomes its name and hash, since where it lies is private."""
    if isinstance(value, Path):
        return {"name": value.name, "sha256": hash_path(value)}
    if isinstance(value, Subfolders):
        digests = [hash_path(value.root / name) for name in value.names]
        return {"name": value.root.name, "folders": len(digests), "sha256": hash_json(digests)}
    if dataclasses.is_dataclass(value):
        return {field.name: describe(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, tuple | list):
        return [describe(item) for item in value]
    return value


def _imported_files(tree: ast.AST) -> Iterator[Path]:
    for node in ast.walk(tree):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names = [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
        for package, *parts in (name.split(".") for name in names):
            if package == PACKAGE.name:
                base = PACKAGE.joinpath(*parts)
                yield from (file for file in (base.with_suffix(".py"), base / "__init__.py") if file.is_file())


@cache
def _read_module(source: bytes) -> tuple[str, set[Path]]:
    """The hash of a module's code, without comments, docstrings or layout, and the package's modules it imports."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return hash_json(ast.unparse(tree)), set(_imported_files(tree))


def hash_source(function: Callable[..., Any]) -> str:
    """Covers the function's module and every module of this package that it imports, however indirectly."""
    hashes, waiting = {}, [Path(inspect.getfile(function))]
    while waiting:
        path = waiting.pop()
        if path not in hashes:
            source = path.read_bytes()
            hashes[path], imported = _read_module(source)
            # Otherwise the old code's result would be filed under the new code's hash.
            if hashes[path] != _read_module(_SOURCE_AT_IMPORT.get(path, source))[0]:
                raise UserError(
                    f"{path} has changed since it was loaded. Restart the kernel, or run the command again."
                )
            waiting += imported
    return hash_json(sorted(hashes.values()))
