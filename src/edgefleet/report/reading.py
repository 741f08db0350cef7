"""Facts come from devices, editors and other releases. A value of the wrong type reads as absent."""

from __future__ import annotations

import datetime
from collections.abc import Mapping
from typing import Any

_LARGEST = 1e15


def mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def entries(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def text(value: Any) -> str:
    """JSON can hold half a surrogate pair, which no file can."""
    return str(value).encode(errors="replace").decode() if isinstance(value, str | int | float) else ""


def texts(value: Any) -> list[str]:
    return [each for each in map(text, entries(value)) if each]


def number(value: Any) -> float | None:
    return value if type(value) in (int, float) and abs(value) < _LARGEST else None


def moment(value: Any) -> datetime.datetime | None:
    try:
        found = datetime.datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return None
    return found if found.tzinfo else found.replace(tzinfo=datetime.UTC)
