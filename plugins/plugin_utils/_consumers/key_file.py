# GNU General Public License v3.0+ (see COPYING)
"""A key file as GLib reads it. configparser would take away the blanks after a value, which GLib keeps."""

from __future__ import annotations

import re

_GROUP = re.compile(r"\[([^][]+)\][ \t]*")
_NUMBER = re.compile(r"\s*\+?([0-9]{1,9})(\s.*)?")  # what follows a blank is not read


def parse(text: str) -> dict[str, dict[str, str]]:
    """By group, its keys and values. Raises ValueError."""
    groups: dict[str, dict[str, str]] = {}
    group = None
    for line in map(str.lstrip, text.splitlines()):
        if not line or line.startswith("#"):
            continue
        key, equals, value = line.partition("=")
        if heading := _GROUP.fullmatch(line):
            group = groups.setdefault(heading[1], {})
        elif group is not None and key and equals:
            group[key.rstrip()] = value.lstrip()
        else:
            raise ValueError(f"the line {line[:60]!r} is no group, and no key=value in one")
    return groups


def numbers(value: str) -> list[int] | None:
    """None if it is no list of numbers. After a last semicolon, even a blank is one more entry."""
    matches = [_NUMBER.fullmatch(entry) for entry in value.removesuffix(";").split(";")]
    return [int(match[1]) for match in matches if match] if all(matches) else None
