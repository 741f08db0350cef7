"""Facts come from devices, editors and other versions. A value of the wrong type reads as absent."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

T = TypeVar("T")
_LARGEST = 1e15


def mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def entries(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def text(value: Any) -> str:
    """JSON can contain half a surrogate pair, which cannot be written to a file."""
    if type(value) is str and value.isascii():
        return value
    if not isinstance(value, str | int | float):
        return ""
    return str(value).encode(errors="replace").decode()


def texts(value: Any) -> list[str]:
    return [line for line in map(text, entries(value)) if line]


def number(value: Any) -> float | None:
    return value if type(value) in (int, float) and abs(value) < _LARGEST else None


def moment(value: Any) -> datetime.datetime | None:
    try:
        parsed = datetime.datetime.fromisoformat(value)
        if parsed.tzinfo is None:
            return parsed.replace(tzinfo=datetime.UTC)
        parsed.astimezone(datetime.UTC)  # raises for a time that UTC cannot express
    except (TypeError, ValueError, OverflowError):
        return None
    return parsed


def timestamp(value: Any) -> str | None:
    """The time in UTC, written as the facts write it."""
    parsed = moment(value)
    return parsed.astimezone(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if parsed else None


def read_as(kind: type[T], source: Mapping[str, Any], **special: Any) -> T:
    """A dataclass whose fields are read from ``source`` by their types, but for the ``special`` ones."""
    fields = {
        name: _BY_TYPE[hint](source.get(name)) for name, hint in kind.__annotations__.items() if name not in special
    }
    return kind(**fields, **special)


_BY_TYPE: dict[str, Callable[[Any], Any]] = {
    "str": text,
    "list[str]": texts,
    "float | None": number,
    "bool": lambda value: value is True,
    "bool | None": lambda value: value if isinstance(value, bool) else None,
    "int": lambda value: int(number(value) or 0),
}
