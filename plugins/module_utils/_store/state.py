# GNU General Public License v3.0+ (see COPYING)
"""What the worker must remember across a loss of power."""

from __future__ import annotations

from dataclasses import field
from typing import Any

from .._contract.codec import Record
from .._contract.engine import Rejection
from .._contract.survey import PowerMode
from .._system.files import entries, read_json, write_json
from .layout import Store


class PendingPackages(Record):
    held: list[str]
    lock_timeout: int


class PendingSwitch(Record):
    end_at: str | None  # the release that is to be live if the job goes no further
    restart: list[str]


class Pending(Record):
    """Each change to the device stands here before it is made, until it is undone or confirmed."""

    services: list[str] | None = None
    clocks: str | None = None  # the boot in which they were locked
    power_mode: PowerMode | None = None
    packages: PendingPackages | None = None
    switch: PendingSwitch | None = None


class DeviceState(Record, frozen=False):
    pending: Pending = field(default_factory=Pending)
    published: dict[str, dict[str, str]] = field(default_factory=dict)
    rejections: list[Rejection] = field(default_factory=list)
    last_release: int | None = None

    @classmethod
    def of(cls, store: Store) -> DeviceState:
        state = cls.from_json(read_json(store.state))
        on_disk = max((int(path.name) for path in entries(store.releases) if path.name.isdecimal()), default=0)
        # Release 0.1.0 kept no count, but each release that it rejected took a number.
        state.last_release = max(on_disk, state.last_release or on_disk + len(state.rejections))
        return state._at(store)

    def _at(self, store: Store) -> DeviceState:
        self._store = store
        return self

    def save(self) -> None:
        write_json(self._store.state, self.to_json(defaults=True))

    def new_release_name(self, live: str | None) -> str:
        """Never that of an earlier one."""
        self.last_release = max(self.last_release or 0, int(live) if live and live.isdecimal() else 0) + 1
        self.save()
        return f"{self.last_release:06d}"

    def intend(self, **changes: Any) -> None:
        """None stands for a change that is over."""
        if any(changes.values()) or self.pending.replace(**changes) != self.pending:
            self.pending = self.pending.replace(**changes)
            self.save()
