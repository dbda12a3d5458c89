"""What image and shape protocols share: a name, checked choices, and single changes."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self, get_args, get_origin

from viewaudit.errors import UserError, unknown_name


def spoken(value: Any) -> str:
    """As YAML writes it."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(spoken, value))}]"
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    return f"{value:g}" if isinstance(value, float) else str(value)


@dataclass(frozen=True)
class Protocol:
    name: str
    metrics: tuple[str, ...]  # those that its codebase reports
    library: str = ""  # the version, where another would give other values

    def __post_init__(self) -> None:
        for field in fields(self):
            if get_origin(field.type) is Literal and getattr(self, field.name) not in get_args(field.type):
                raise unknown_name(field.name, spoken(getattr(self, field.name)), map(spoken, get_args(field.type)))

    def require(self, what: str, holds: bool, *keys: str) -> None:
        if not holds:
            given = " and ".join(spoken(getattr(self, key)) for key in keys)
            raise UserError(f"In the protocol {self.name}, {' and '.join(keys)} must be {what}, not {given}.")

    def choices(self, metric: str) -> dict[str, Any]:
        """Those that can move this metric, in the order in which they act."""
        raise NotImplementedError

    def differences(self, other: Self) -> str:
        keys = (field.name for field in fields(self) if field.name not in ("name", "metrics"))
        return ", ".join(f"{key}: {spoken(own)}" for key in keys if (own := getattr(self, key)) != getattr(other, key))

    def but(self, **changes: Any) -> Self:
        """A changed protocol is another protocol, so its name says what changed."""
        changes = {key: tuple(value) if isinstance(value, list) else value for key, value in changes.items()}
        changes = {key: value for key, value in changes.items() if value != getattr(self, key)}
        suffix = "".join(f"+{key}={spoken(value)}" for key, value in changes.items())
        return replace(self, name=self.name + suffix, **changes)
