"""Hashes of everything that a result depends on: settings, input files and source code."""

import ast
import dataclasses
import inspect
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from viewaudit.errors import UserError
from viewaudit.runs.file_hashes import hash_json, hash_path, hash_subfolders

PACKAGE = Path(__file__).parents[1]
_SOURCE_AT_IMPORT = {path: path.read_bytes() for path in PACKAGE.rglob("*.py")}
# Of users' modules: the spec that each was loaded with, and its text.
_first_seen: dict[Path, tuple[object, bytes]] = {}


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
    if isinstance(value, dict):
        return {key: describe(item, hash_of) for key, item in value.items()}
    return value


def _code(node: Any) -> Any:
    """A syntax tree as JSON, without docstrings. Unlike `ast.dump` and `ast.unparse`, it is the same in each Python."""
    if isinstance(node, list):
        return [_code(item) for item in node]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if not isinstance(node, ast.AST):
        return node
    fields = {name: _code(value) for name, value in ast.iter_fields(node)}
    if isinstance(node, ast.JoinedStr):
        fields["values"] = [part for part in fields["values"] if part != "''"]
    elif isinstance(getattr(node, "body", None), list):
        fields["body"] = [part for part in fields["body"] if part[0] != "Expr" or not isinstance(part[1]["value"], str)]
    return [type(node).__name__, {name: value for name, value in fields.items() if value not in (None, [])}]


def _imports(tree: ast.AST) -> Iterator[tuple[int, str]]:
    """The number of leading dots and the name of whatever may be an imported module."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for name in ("", *(alias.name for alias in node.names)):
                yield node.level, f"{node.module or ''}.{name}".strip(".")


@cache
def _read_module(source: bytes) -> tuple[str, set[tuple[int, str]]]:
    """The hash of a module's code, without comments, docstrings or layout, and what it imports."""
    tree = ast.parse(source)
    return hash_json(_code(tree)), set(_imports(tree))


def _imported_files(path: Path, dots: int, name: str) -> Iterator[Path]:
    """In this package, or beside a user's script or package. Installed libraries do not count."""
    parts = name.split(".")
    if dots:
        root = path.parents[dots - 1]
    elif parts[0] == PACKAGE.name:
        root = PACKAGE.parent
    elif path.is_relative_to(PACKAGE):
        return
    else:
        root = next(folder for folder in path.parents if not (folder / "__init__.py").is_file())
        if root.name in ("site-packages", "dist-packages") and not path.is_relative_to(root / parts[0]):
            return
    base = root.joinpath(*parts)
    yield from (file for file in (Path(f"{base}.py"), base / "__init__.py") if file.is_file())


def _outdates(path: Path, bytecode: str | None) -> bool:
    """Whether a module was saved in this process's lifetime, and after the import that wrote its bytecode."""
    if not (bytecode and Path(bytecode).is_file()):
        return False
    return path.stat().st_mtime > max(Path(bytecode).stat().st_mtime, psutil.Process().create_time())


def _as_loaded(path: Path, source: bytes) -> bytes:
    if path in _SOURCE_AT_IMPORT:
        return _SOURCE_AT_IMPORT[path]
    for module in filter(inspect.ismodule, list(sys.modules.values())):
        if (names := object.__getattribute__(module, "__dict__")).get("__file__") == str(path):  # wakes no lazy module
            if path not in _first_seen or _first_seen[path][0] is not names["__spec__"]:
                _first_seen[path] = names["__spec__"], b"" if _outdates(path, names.get("__cached__")) else source
            return _first_seen[path][1]
    return source


def _source_file(function: Callable[..., Any]) -> Path:
    """What a closure or a notebook's cell depends on is in no file, so its results could not be told apart."""
    own = inspect.unwrap(function)
    at_top = inspect.isfunction(own) and own.__qualname__.isidentifier()
    if at_top and (path := Path(inspect.getfile(own)).absolute()).is_file():
        return path
    raise UserError(
        f"The experiment {getattr(own, '__name__', own)} must be a function at the top level of a .py file, so that "
        "a change to its code is noticed. Move it to one and import it, with every setting in its configuration."
    )


def hash_source(function: Callable[..., Any]) -> str:
    """Covers the function's module, and every one of ours or the user's that it imports, however indirectly."""
    hashes, waiting, seen = {}, [_source_file(function)], set()
    while waiting:
        path = waiting.pop()
        if path not in hashes:
            source = path.read_bytes()
            hashes[path], imported = _read_module(source)
            # Otherwise the old code's result would be filed under the new code's hash.
            if hashes[path] != _read_module(_as_loaded(path, source))[0]:
                raise UserError(
                    f"{path} has changed since it was loaded. Restart the kernel, or run the command again."
                )
            for dots, name in imported:
                if (key := (path.parent, dots, name)) not in seen:
                    seen.add(key)
                    waiting += _imported_files(path, dots, name)
    return hash_json(sorted(hashes.values()))
