# GNU General Public License v3.0+ (see COPYING)
"""The device's part in an upgrade of JetPack. A file marks an upgrade that has begun, so that a later run ends it."""

from __future__ import annotations

import contextlib
from dataclasses import field
from pathlib import Path
from typing import Sequence

from .._board import sensors
from .._contract.codec import Record
from .._errors import FleetError
from .._store.layout import Store
from .._system import systemd
from .._system.apt import Apt
from .._system.dpkg import installed_packages
from .._system.files import read_json, remove, write_json
from .._tensorrt import packages


class _Begun(Record):
    boot_id: str = ""
    booted_with: dict[str, str] = field(default_factory=dict)
    services: list[str] = field(default_factory=list)  # those that ran when the upgrade began


def _read(store: Store) -> _Begun:
    with contextlib.suppress(FleetError):
        return _Begun.from_json(read_json(store.jetpack))
    return _Begun()


def _boot_packages() -> dict[str, str]:
    installed = installed_packages("*")
    return {name: package.version for name, package in installed.items() if packages.BOOT_CRITICAL.match(name)}


def begin(store: Store, tool: Apt, services: Sequence[str]) -> None:
    begun = _read(store.create())
    if begun.boot_id != sensors.boot_id():
        begun = begun.replace(boot_id=sensors.boot_id(), booted_with=_boot_packages())
    running = sorted({*begun.services, *filter(systemd.is_running, services)})
    write_json(store.jetpack, begun.replace(services=running).to_json())
    packages.set_holds(tool, False)


def needs_reboot(store: Store) -> bool:
    begun = _read(store)
    has_changed_since_boot = begun.boot_id == sensors.boot_id() and begun.booted_with != _boot_packages()
    return has_changed_since_boot or Path("/run/reboot-required").exists()


def services(store: Store) -> list[str]:
    return _read(store).services


def finish(store: Store) -> None:
    remove(store.jetpack)
