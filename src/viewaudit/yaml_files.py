"""The one reader of users' YAML.

Values stay text, or None, until the setting that they are for gives them a type. YAML's own guesses would make 8 of
`010`, False of a folder called `no`, and text of `1e-3`.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from viewaudit.errors import UserError
from viewaudit.files import read_text

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000  # once aliases are written out


class Key(str):
    place = ""  # opens a message, as in "In mine.yaml, line 3: "

    @classmethod
    def at(cls, name: str, place: str) -> "Key":
        key = cls(name)
        key.place = place
        return key


def place_of(key: object) -> str:
    return key.place if isinstance(key, Key) else ""


def refusal(key: str, value: Any, why: object) -> UserError:
    return UserError(f"{place_of(key)}{key} cannot be {value!r:.200}: {str(why).removeprefix('Value error, ')}")


class _TextLoader(yaml.SafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in own if tag.endswith((":null", ":merge"))]
        for first, own in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_scalar(self, node: Any) -> Any:
        text = super().construct_scalar(node)
        return text if node.style else re.sub("^[“”„‘’](.*)[“”‘’]$", r"\1", text)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        own = set()
        for key, _ in node.value:
            if (name := self.construct_scalar(key)) in own:  # PyYAML would keep only the last
                raise yaml.MarkedYAMLError(problem=f"the key {name!r} appears twice", problem_mark=key.start_mark)
            own.add(name)
        self.flatten_mapping(node)
        return {
            Key.at(self.construct_scalar(key), self.place(key.start_mark)): self.construct_object(value, deep)
            for key, value in node.value
        }

    def place(self, mark: Any) -> str:
        return f"In {self.name}, line {mark.line + 1}: "


def _literal_backslashes(quoted: re.Match[str]) -> str:
    r"""In "C:\new\table" they are no escapes. Programs write only those that are removed here."""
    by_hand = "\\" in re.sub(r"\\(\\|/|x[0-9A-F]{2}|u[0-9a-fA-F]{4}|U[0-9A-F]{8})", "", quoted[0])
    return quoted[0].replace("\\", "\\\\") if by_hand else quoted[0]


def _as_meant(text: str) -> str:
    """Undoes what editors do to layout, and what YAML would take for an escape or a comment."""
    text = "\n".join(text.replace("\u200b", "").expandtabs(4).splitlines())
    text = re.sub(r"[^\S\n]+", _plain_spaces, text)
    text = re.sub(r'"[^"\n]*"', _literal_backslashes, text)
    return re.sub(r"(?m)(?<=background:) +(#[0-9a-fA-F]{6})\b", r' "\1"', text)


def _plain_spaces(run: re.Match[str]) -> str:
    """A non-breaking space between two words may be part of a folder's name, so it stays."""
    before, after = run.string[run.start() - 1 : run.start()], run.string[run.end() : run.end() + 1]
    return run[0] if before.isalnum() and after.isalnum() else " " * len(run[0])


def _require_few_values(root: yaml.Node, path: Path) -> None:
    nodes = [root]
    for node in nodes:
        if isinstance(node, yaml.CollectionNode):
            nodes += [own for pair in node.value for own in pair] if isinstance(node, yaml.MappingNode) else node.value
        if len(nodes) > MAX_VALUES:
            raise UserError(f"{path} holds more than {MAX_VALUES:,} values once its aliases are written out.")


def read_yaml(path: Path) -> Any:
    """Dictionaries by `Key`, lists, text and None."""
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES:,} bytes, which no file of settings is.")
    try:
        loader = _TextLoader(_as_meant(text := read_text(path)))
    except (UnicodeError, yaml.YAMLError) as error:
        raise UserError(f"{path} is not plain text in UTF-8 or UTF-16. Save it as UTF-8.") from error
    loader.name = str(path)
    try:
        if (root := loader.get_single_node()) is None:
            return None
        _require_few_values(root, path)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        fault = ", ".join(filter(None, [error.context, error.problem]))
        mark = error.context_mark if isinstance(error, yaml.scanner.ScannerError) else None
        hint = " It has tabs: indent with spaces alone." * ("\t" in text)
        raise UserError(f"{loader.place(mark or error.problem_mark)}not valid YAML: {fault}.{hint}") from error
    except RecursionError as error:
        raise UserError(f"{path} is nested too deeply to be a file of settings.") from error
