"""Choosing protocols: by name, or from a user's YAML file."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, TypeVar

import yaml

from viewaudit.errors import UserError, choose, unknown_name
from viewaudit.metrics.records import Protocol
from viewaudit.typed_values import typed_path, with_numbers
from viewaudit.yaml_files import place_of, read_yaml, refusal

P = TypeVar("P", bound=Protocol)
Chosen = str | Path | Protocol | Iterable[str | Path | Protocol]


def _from_settings(settings: Any, named: Mapping[str, P], path: Path) -> P:
    from pydantic import TypeAdapter, ValidationError

    if not isinstance(settings, dict):
        raise UserError(f"{path} must hold keys and values, such as `base: viewaudit`, or a list of such protocols.")
    base = choose("base protocol", str(settings.get("base", "viewaudit")), named)
    types, own = {field.name: field.type for field in fields(base)}, {}
    for key in (key for key in settings if key != "base"):
        if key not in types:
            raise UserError(f"{place_of(key)}{unknown_name('key', key, ['base', *types])}")
        try:
            own[key] = with_numbers(settings[key], types[key])
        except UserError as error:
            raise refusal(key, settings[key], error) from error
    if isinstance(own.get("metrics"), str):
        own["metrics"] = own["metrics"].replace(",", " ").split()
    try:
        return TypeAdapter(type(base)).validate_python(asdict(base) | {"name": path.stem} | own)
    except ValidationError as error:
        first = error.errors()[0]
        if faulty := [key for key in own if (key,) == first["loc"][:1]]:
            raise refusal(faulty[0], settings[faulty[0]], first["msg"]) from error
        raise UserError(f"In {path}: {first['msg'].removeprefix('Value error, ')}") from error


def read_protocols(path: Path, named: Mapping[str, P]) -> list[P]:
    """Each takes the choices of its `base`, but for those that it states."""
    content = read_yaml(path)
    return [
        _from_settings(own, named, path) for own in (content if content and isinstance(content, list) else [content])
    ]


def as_yaml(protocols: Iterable[Protocol]) -> str:
    """With every choice stated, as `read_protocols` takes it."""
    listed = [asdict(own) for own in protocols]
    return yaml.safe_dump(
        listed if listed[1:] else listed[0], sort_keys=False, default_flow_style=None, allow_unicode=True
    )


def _each(chosen: Chosen, named: Mapping[str, P]) -> list[Any]:
    if isinstance(chosen, Protocol):
        return [chosen]
    if not isinstance(chosen, str | Path):
        return [protocol for own in chosen for protocol in _each(own, named)]
    if chosen == "all" or chosen in named:
        return list(named.values()) if chosen == "all" else [named[str(chosen)]]
    if (path := typed_path(chosen)).is_file():
        return read_protocols(path, named)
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
