"""Hashes of everything that a result depends on: settings, input files and source code."""

import ast
import dataclasses
import inspect
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from viewaudit.errors import UserError
from viewaudit.runs.file_hashes import hash_json, hash_path, hash_subfolders

PACKAGE = Path(__file__).parents[1]
_SOURCE_AT_IMPORT = {path: path.read_bytes() for path in PACKAGE.rglob("*.py")}


@dataclasses.dataclass(frozen=True)
class Subfolders:
    """The part of a dataset that an experiment reads. The rest, which may be terabytes, is not hashed."""

    root: Path
    names: tuple[str, ...]


def describe(value: Any, hash_of: Callable[[Path], str] = hash_path) -> Any:
    """A configuration as JSON. A path becomes its name and hash, since where it lies is private."""
    if isinstance(value, Path):
        return {"name": value.name, "sha256": hash_of(value)}
    if isinstance(value, Subfolders):
        digest = hash_subfolders(value.root, value.names)
        return {"name": value.root.name, "folders": len(value.names), "sha256": digest}
    if dataclasses.is_dataclass(value):
        return {field.name: describe(getattr(value, field.name), hash_of) for field in dataclasses.fields(value)}
    if isinstance(value, tuple | list):
        return [describe(item, hash_of) for item in value]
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
