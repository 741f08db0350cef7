# GNU General Public License v3.0+ (see COPYING)
"""Check a record against its annotations. The codec does not, and a report may come from a device that lies."""

from __future__ import annotations

import dataclasses
import functools
import types
import typing
from typing import Any

from ....module_utils._contract.codec import Record
from ....module_utils._errors import FleetError

_LARGEST = 1e18


@functools.cache
def _annotations(kind: type) -> list[tuple[str, Any]]:
    hints = typing.get_type_hints(kind)
    return [(field.name, hints[field.name]) for field in dataclasses.fields(kind)]


def conforms(value: Any, hint: Any) -> bool:
    origin = typing.get_origin(hint)
    arguments = typing.get_args(hint)
    if hint is Any:
        return True
    if origin in (types.UnionType, typing.Union):
        return any(conforms(value, argument) for argument in arguments)
    if origin is list:
        return isinstance(value, list) and all(conforms(item, arguments[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(conforms(item, arguments[1]) for item in value.values())
    if hint in (int, float):
        return type(value) in (int, hint) and abs(value) < _LARGEST
    if not isinstance(value, hint):
        return False
    if isinstance(value, FleetError):
        return isinstance(value.message, str)
    if isinstance(value, Record):
        return all(conforms(getattr(value, name), inner) for name, inner in _annotations(hint))
    return True
