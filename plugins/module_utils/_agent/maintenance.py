# GNU General Public License v3.0+ (see COPYING)
"""The controller's rarer requests: packages, JetPack, the doctor, diagnostics and uninstalling."""

from __future__ import annotations

import os
from typing import Any

from .._contract.belief import Belief
from .._contract.order import Options, PackageSource, PackageUpgrade
from .._store.layout import Store
from .._system.apt import Apt
from .._tensorrt import packages
from .._tensorrt.versions import VersionSpec
from . import beliefs, diagnostics, jetpack, scratch
from .packaging import Packaging
from .uninstalling import uninstall


class MaintenanceRequests:
    def __init__(self, store: Store, now: float) -> None:
        self._store = store
        self._now = now

    def _packaging(self, source: Any, lock_timeout: int) -> Packaging:
        package_source = PackageSource.from_json(source) if source else None
        return Packaging(self._store, package_source, lock_timeout)

    def choose_tensorrt(self, spec: str, **packaging: Any) -> str:
        return self._packaging(**packaging).choose(VersionSpec(spec))

    def prefetch(self, upgrade: Any, source: Any) -> list[str]:
        wanted = PackageUpgrade.from_json(upgrade)
        return self._packaging(source, wanted.lock_timeout).prefetch_while_serving(wanted)

    def enroll(self, **request: Any) -> Any:
        from .pulling.enrolling import enroll  # urllib is slow to load

        return enroll(self._store, time=self._now, **request)

    def poll(self) -> None:
        from .pulling.agent import try_the_store

        try_the_store(self._store)

    def begin_jetpack(self, services: list[str], lock_timeout: int) -> None:
        jetpack.begin(self._store, Apt(lock_timeout), services)

    def set_apt_hold(self, hold: bool, lock_timeout: int) -> None:
        packages.set_holds(Apt(lock_timeout), hold)

    def uninstall(self, **request: Any) -> list[str]:
        return uninstall(self._store, **request)

    def diagnostics(self) -> str:
        return diagnostics.collect(self._store)

    def try_beliefs(self, options: Any, hands_off: str | None) -> list[Belief]:
        if not hands_off:
            scratch.discard(self._store)
        return beliefs.try_beliefs(Options.from_json(options), hands_off)

    def close_scratch(self, options: Any, findings: str) -> str:
        return scratch.close(self._store, Options.from_json(options), findings)

    def discard_scratch(self) -> str:
        """Returns the kind of CPU."""
        scratch.discard(self._store)
        return os.uname().machine
