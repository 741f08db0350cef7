# GNU General Public License v3.0+ (see COPYING)
"""What the worker must remember across a loss of power."""

from __future__ import annotations

from typing import Any

from .._contract.codec import encode
from .._contract.engine import Rejection
from .._system.files import entries, read_json, write_json
from .layout import Store


class DeviceState:
    """``pending`` holds each change to the device before it is made, until it is undone or confirmed."""

    def __init__(self, store: Store) -> None:
        self._path = store.state
        self._content = content = read_json(self._path)
        self.pending: dict[str, Any] = content.setdefault("pending", {})
        self.published: dict[str, dict[str, str]] = content.setdefault("published", {})
        self.rejections = [Rejection.from_json(each) for each in content.get("rejections", [])]
        on_disk = max((int(path.name) for path in entries(store.releases) if path.name.isdecimal()), default=0)
        # Release 0.1.0 kept no count, but each release that it rejected took a number.
        content["last_release"] = max(on_disk, content.get("last_release", on_disk + len(self.rejections)))

    def save(self) -> None:
        write_json(self._path, {**self._content, "rejections": encode(self.rejections)})

    def new_release_name(self, live: str | None) -> str:
        """Never that of an earlier one."""
        self._content["last_release"] = (
            max(self._content["last_release"], int(live) if live and live.isdecimal() else 0) + 1
        )
        self.save()
        return f"{self._content['last_release']:06d}"

    def intend(self, change: str, details: Any) -> None:
        self.pending[change] = details
        self.save()

    def finish(self, *changes: str) -> None:
        if [self.pending.pop(change) for change in changes if change in self.pending]:
            self.save()
