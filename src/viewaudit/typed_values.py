"""Numbers and paths as people type them."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from viewaudit.errors import UserError


def typed_number(text: str, whole: bool = False) -> Decimal:
    """With the digits that were typed. `whole`: it counts something, so 10,000 can only be ten thousand."""
    own = re.sub("[−–]", "-", unicodedata.normalize("NFKC", text)).strip()
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}([ '’_,.])\d{3}(\1\d{3})*", own):
        digits = re.sub(r"[^-\d]", "", own)
        if own.count("." if whole else ",") == 1:
            fraction = "" if whole else f" or {own.replace(',', '.')}"
            raise UserError(f"Its separator could mark thousands or decimals. Write it as {digits}{fraction}.")
        own = own if own.count(".") == 1 else digits
    own = re.sub(r"(?<=\d)_(?=\d)", "", own).replace(",", ".")
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", own):
        raise UserError(f"Write a plain {'whole number, such as 2000' if whole else 'number, such as 0.877'}.")
    if whole and Decimal(own) != int(Decimal(own)):
        raise UserError("It must be a whole number.")
    return Decimal(own)


def number_of(name: str, text: str) -> Decimal:
    try:
        return typed_number(text)
    except UserError as error:
        raise UserError(f"{name} cannot be {text!r}: {error}") from error


def _leaves(annotation: Any) -> Iterator[Any]:
    """The types and literal values in it."""
    arguments = get_args(annotation)[: 1 if get_origin(annotation) is Annotated else None]
    yield from (leaf for own in arguments for leaf in _leaves(own)) if arguments else [annotation]


def with_numbers(value: Any, annotation: Any) -> Any:
    """A setting, with its text read as a number where that is what the setting holds."""
    if isinstance(value, list):
        return [with_numbers(own, annotation) for own in value]
    leaves = list(_leaves(annotation))
    if not isinstance(value, str) or not (int in leaves or float in leaves):
        return value
    if value[:1].isalpha() and any(isinstance(leaf, str) for leaf in leaves):  # one of its words, or meant as one
        return value
    return float(typed_number(value)) if float in leaves else int(typed_number(value, whole=True))


def typed_path(name: object, within: Path = Path()) -> Path:
    """With ~ for the home folder, and Windows's backslashes on any system."""
    portable = Path(str(name).replace("\\", "/"))
    with suppress(RuntimeError):  # ~draft is nobody's home
        portable = portable.expanduser()
    return exact if "\\" in str(name) and (exact := within / str(name)).exists() else within / portable
