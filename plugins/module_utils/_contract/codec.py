# GNU General Public License v3.0+ (see COPYING)
"""The one way to and from JSON. It keeps the fields and the enum values that a later version has added."""

from __future__ import annotations

import dataclasses
import enum
import functools
import hashlib
import json
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Mapping, NamedTuple, TypeVar

if TYPE_CHECKING:
    from typing import dataclass_transform
else:  # Python 3.8 lacks it
    dataclass_transform = lambda **_: lambda kind: kind  # noqa: E731

R = TypeVar("R", bound="Record")


class OpenEnum(str, enum.Enum):
    """An enum that also takes a value that it does not know."""

    __str__ = str.__str__

    @classmethod
    def _missing_(cls, value: object) -> OpenEnum:
        member = str.__new__(cls, value)
        member._name_ = str(value).upper()
        member._value_ = str(value)
        return member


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


def _decoder(annotation: str, namespace: Mapping[str, Any]) -> Callable[[Any], Any] | None:
    """Returns None for a type that needs no decoding. Annotations are read as text: Python 3.8 cannot evaluate ours."""
    container, type_name = re.match(r"(list\[|dict\[str, )?(\w*)", annotation).groups()  # type: ignore[union-attr]
    kind = namespace.get(type_name)
    is_made_by_calling = kind is Path or isinstance(kind, enum.EnumMeta)
    decode = kind if is_made_by_calling else getattr(kind, "from_json", None)
    if not decode or not container:
        return decode
    if container == "list[":
        return lambda items: list(map(decode, items))
    return lambda items: {name: None if item is None else decode(item) for name, item in items.items()}


class _Field(NamedTuple):
    default: Any
    decode: Callable[[Any], Any] | None


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
class Record:
    """What travels or is stored. Each subclass is a dataclass, and frozen unless it says otherwise."""

    _unknown: Mapping[str, Any] = {}  # the fields that its JSON had, and that this version does not know

    def __init_subclass__(cls, frozen: bool = True) -> None:
        dataclasses.dataclass(cls, frozen=frozen)  # type: ignore[call-overload]

    @classmethod
    @functools.lru_cache(maxsize=None)
    def _fields(cls) -> dict[str, _Field]:
        namespace = vars(sys.modules[cls.__module__])
        fields = {}
        for field in dataclasses.fields(cls):  # type: ignore[arg-type]
            default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
            fields[field.name] = _Field(default, _decoder(str(field.type), namespace))
        return fields

    def _with_unknown(self: R, unknown: Mapping[str, Any]) -> R:
        object.__setattr__(self, "_unknown", unknown)
        return self

    def replace(self: R, **changes: Any) -> R:
        return dataclasses.replace(self, **changes)._with_unknown(self._unknown)  # type: ignore[type-var]

    def to_json(self, *, defaults: bool = False) -> dict[str, Any]:
        """What is at its default is left out, so that a new field changes no digest, and so no engine's key."""
        content = {}
        for name, field in self._fields().items():
            value = getattr(self, name)
            if defaults or value != field.default:
                content[name] = encode(value)
        return {**content, **self._unknown}

    @classmethod
    def from_json(cls: type[R], content: Mapping[str, Any]) -> R:
        """Raises TypeError if a field that has no default is missing."""
        unknown = dict(content)
        known = {}
        for name, field in cls._fields().items():
            if name in unknown:
                value = unknown.pop(name)
                known[name] = field.decode(value) if field.decode and value is not None else value
        return cls(**known)._with_unknown(unknown)
