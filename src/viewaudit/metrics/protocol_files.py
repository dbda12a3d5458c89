"""Choosing protocols: by name, or from a user's YAML file."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import yaml

from viewaudit.errors import UserError, choose, unknown_name
from viewaudit.metrics.records import Protocol

P = TypeVar("P", bound=Protocol)
Chosen = str | Path | Protocol | Iterable[str | Path | Protocol]


def _from_settings(settings: Any, named: Mapping[str, P], path: Path) -> P:
    from pydantic import TypeAdapter, ValidationError

    if not isinstance(settings, dict):
        raise UserError(f"{path} must hold keys and values, such as `base: viewaudit`, or a list of such protocols.")
    base = choose("base protocol", str(settings.get("base", "viewaudit")), named)
    own = {key: value for key, value in settings.items() if key != "base"}
    own |= {key: str(own[key]) for key in ("name", "library") if own.get(key) is not None}
    if unknown := [key for key in own if key not in asdict(base)]:
        raise unknown_name(f"key in {path}:", str(unknown[0]), ["base", *asdict(base)])
    try:
        return TypeAdapter(type(base)).validate_python(asdict(base) | {"name": path.stem} | own)
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{first['loc'][0]} cannot be {first['input']!r}: " if first["loc"] else ""
        raise UserError(f"In {path}: {fault}{first['msg'].removeprefix('Value error, ')}") from error


def read_protocols(path: Path, named: Mapping[str, P]) -> list[P]:
    """Each takes the choices of its `base`, but for those that it states."""
    from viewaudit.yaml_files import read_yaml

    content = read_yaml(path)
    return [
        _from_settings(own, named, path) for own in (content if content and isinstance(content, list) else [content])
    ]


def as_yaml(protocols: Iterable[Protocol]) -> str:
    """With every choice stated, as `read_protocols` takes it."""
    listed = [asdict(own) for own in protocols]
    return yaml.safe_dump(listed if listed[1:] else listed[0], sort_keys=False, default_flow_style=None)


def _each(chosen: Chosen, named: Mapping[str, P]) -> list[Any]:
    if isinstance(chosen, Protocol):
        return [chosen]
    if not isinstance(chosen, str | Path):
        return [protocol for own in chosen for protocol in _each(own, named)]
    if chosen == "all" or chosen in named:
        return list(named.values()) if chosen == "all" else [named[str(chosen)]]
    if Path(chosen).is_file():
        return read_protocols(Path(chosen), named)
    if "," in str(chosen):
        return _each([part.strip() for part in str(chosen).split(",")], named)
    if Path(chosen).suffix.lower() in (".yaml", ".yml"):
        raise UserError(f"No protocol file at {chosen}.")
    raise unknown_name("protocol", str(chosen), ["all", *named])


def select_protocols(chosen: Chosen, named: Mapping[str, P]) -> list[P]:
    """Names, `all`, YAML files or records; several in a list or between commas. One name never means two things."""
    found: dict[str, P] = {}
    for protocol in _each(chosen, named):
        if type(protocol) is not type(named["viewaudit"]):
            raise UserError(f"{protocol.name} is not a protocol for these metrics.")
        if found.setdefault(protocol.name, named.get(protocol.name, protocol)) != protocol:
            raise UserError(f"Two different protocols are called {protocol.name}. Give yours another `name`.")
    if not found:
        raise UserError("Name at least one protocol.")
    return list(found.values())
