# GNU General Public License v3.0+ (see COPYING)
"""The one way to and from JSON. It keeps the fields and the words that a later release has added."""

from __future__ import annotations

import dataclasses
import enum
import functools
import hashlib
import json
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Mapping, TypeVar

if TYPE_CHECKING:
    from typing import dataclass_transform
else:  # Python 3.8 lacks it
    dataclass_transform = lambda **_: lambda kind: kind  # noqa: E731

R = TypeVar("R", bound="Record")


class OpenEnum(str, enum.Enum):
    __str__ = str.__str__

    @classmethod
    def _missing_(cls, value: object) -> OpenEnum:
        word = str.__new__(cls, value)
        word._name_, word._value_ = str(value).upper(), str(value)
        return word


_SCALARS = {str, int, float, bool, type(None)}


def encode(value: Any) -> Any:
    if type(value) in _SCALARS:
        return value
    if isinstance(value, (list, tuple)):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        return {name: encode(item) for name, item in value.items()}
    if isinstance(value, (OpenEnum, Path)):
        return str(value)
    return value.to_json() if hasattr(value, "to_json") else value


def digest_value(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _decoder(annotation: str, names: Mapping[str, Any]) -> Callable[[Any], Any] | None:
    """None for what JSON holds as it is. Annotations are read as text: Python 3.8 cannot evaluate ours."""
    container, inner = re.match(r"(list\[|dict\[str, )?(\w*)", annotation).groups()  # type: ignore[union-attr]
    kind = names.get(inner)
    decode = kind if kind is Path or isinstance(kind, enum.EnumMeta) else getattr(kind, "from_json", None)
    if not decode or not container:
        return decode
    if container == "list[":
        return lambda items: list(map(decode, items))
    return lambda items: {name: None if item is None else decode(item) for name, item in items.items()}


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
class Record:
    """What travels or is stored. Each subclass is a dataclass, and frozen unless it says otherwise."""

    _unknown: Mapping[str, Any] = {}

    def __init_subclass__(cls, frozen: bool = True) -> None:
        dataclasses.dataclass(cls, frozen=frozen)  # type: ignore[call-overload]

    @classmethod
    @functools.lru_cache(maxsize=None)
    def _fields(cls) -> dict[str, tuple[Any, Callable[[Any], Any] | None]]:
        """The default and the decoder of each."""
        return {
            each.name: (
                each.default if each.default_factory is dataclasses.MISSING else each.default_factory(),
                _decoder(str(each.type), vars(sys.modules[cls.__module__])),
            )
            for each in dataclasses.fields(cls)  # type: ignore[arg-type]
        }

    def _keeping(self: R, unknown: Mapping[str, Any]) -> R:
        object.__setattr__(self, "_unknown", unknown)
        return self

    def replace(self: R, **changes: Any) -> R:
        return dataclasses.replace(self, **changes)._keeping(self._unknown)  # type: ignore[type-var]

    def to_json(self, *, defaults: bool = False) -> dict[str, Any]:
        """What is at its default is left out, so that a new field changes no digest, and so no engine's key."""
        names = [name for name, each in self._fields().items() if defaults or getattr(self, name) != each[0]]
        return {**{name: encode(getattr(self, name)) for name in names}, **self._unknown}

    @classmethod
    def from_json(cls: type[R], content: Mapping[str, Any]) -> R:
        """Raises TypeError if a field that has no default is missing."""
        unknown, known = dict(content), {}
        for name, (_, decode) in cls._fields().items():
            if name in unknown:
                value = unknown.pop(name)
                known[name] = decode(value) if decode and value is not None else value
        return cls(**known)._keeping(unknown)
