# GNU General Public License v3.0+ (see COPYING)
"""What the worker must remember across a loss of power."""

from __future__ import annotations

from typing import Any

from .._system.files import read_json, write_json
from .layout import Store


class DeviceState:
    """``pending`` holds each change to the device before it is made, until it is undone or confirmed."""

    def __init__(self, store: Store) -> None:
        self._path = store.state
        content = read_json(self._path)
        self.pending: dict[str, Any] = content.get("pending", {})
        self.rejections: list[dict[str, Any]] = content.get("rejections", [])
        self.published: dict[str, dict[str, Any]] = content.get("published", {})

    def save(self) -> None:
        write_json(self._path, {"pending": self.pending, "rejections": self.rejections, "published": self.published})

    def intend(self, change: str, details: Any) -> None:
        self.pending[change] = details
        self.save()

    def finish(self, *changes: str) -> None:
        if [self.pending.pop(change) for change in changes if change in self.pending]:
            self.save()
