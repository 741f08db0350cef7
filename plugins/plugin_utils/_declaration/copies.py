# GNU General Public License v3.0+ (see COPYING)
"""Paths on the device, and the entries of `publish` and `files` that name them."""

from __future__ import annotations

import re
from pathlib import PurePosixPath
from typing import Any

from ...module_utils._contract.order import Placement
from ...module_utils._errors import FleetError
from . import values
from .values import Reader, boolean, list_of, shown, text


def device_path(value: Any) -> str:
    path = PurePosixPath(text(value))
    if path.anchor != "/" or ".." in path.parts or not path.name:
        raise FleetError(f"{shown(value)} must be an absolute path on the device, without '..'.")
    return str(path)


def _publish_path(value: Any) -> str:
    if text(value).endswith("/"):
        raise FleetError(f"{shown(value)} is a directory. Give the path of the file itself.")
    return device_path(value)


def _mode(value: Any) -> int:
    if isinstance(value, int):
        raise FleetError(f'is the number {value}, which may have been written in octal. Put it in quotes, as "0640".')
    if not re.fullmatch(r"(0o?)?[0-7]{3}", text(value).lower()):
        raise FleetError(f'must be three octal digits, such as "0640", not {shown(value)}.')
    return int(text(value), 8)


def _account(value: Any) -> str:
    if not re.fullmatch(r"[0-9]{1,9}|[A-Za-z_][\w.@-]{0,63}\$?", text(value)):
        raise FleetError(f"must be one name or number, not {shown(value)}.")
    return text(value)


def copies(**more_readers: Reader) -> Reader:
    """A reader of `publish`. It gives each entry as its path and its placement."""
    readers = {"path": _publish_path, "owner": _account, "group": _account, "mode": _mode, **more_readers}

    def read(value: Any) -> tuple[str, Placement]:
        entry = values.nested(readers)(value) if isinstance(value, dict) else {"path": _publish_path(value)}
        if "path" not in entry:
            raise FleetError("needs path, the file's place on the device.")
        path = entry.pop("path")
        return path, Placement.from_json(entry)

    return list_of(read)


def companion(value: Any) -> dict[str, Any]:
    readers = {"src": text, "sha256": values.sha256, "publish": copies(), "check": boolean}
    entry = values.nested(readers)(value if isinstance(value, dict) else {"src": value})
    if "src" not in entry:
        raise FleetError("needs src, the path of the file on the controller.")
    return dict(entry)
