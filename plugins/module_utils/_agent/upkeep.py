# GNU General Public License v3.0+ (see COPYING)
"""The controller's rarer requests: packages, JetPack, the doctor, diagnostics and uninstalling."""

from __future__ import annotations

from typing import Any

from .._contract.belief import Belief
from .._contract.job import Options, PackageSource
from .._store.layout import Store
from .._system.apt import Apt
from .._system.busy import require_idle
from .._system.process import run_checked
from .._tensorrt import packages
from .._tensorrt.versions import VersionSpec
from . import beliefs, diagnostics, jetpack, scratch
from .packaging import Packaging
from .uninstalling import uninstall


class Upkeep:
    def __init__(self, store: Store) -> None:
        self._store = store

    def _packaging(self, source: Any, lock_timeout: int) -> Packaging:
        return Packaging(self._store, source and PackageSource.from_json(source), lock_timeout)

    def choose_tensorrt(self, spec: str, **packaging: Any) -> str:
        return self._packaging(**packaging).choose(VersionSpec(spec))

    def stage(self, version: str, allow_no_way_back: bool, **packaging: Any) -> list[str]:
        return self._packaging(**packaging).stage(version, allow_no_way_back=allow_no_way_back)

    def begin_jetpack(self, services: list[str], lock_timeout: int) -> None:
        jetpack.begin(self._store, Apt(lock_timeout), services)

    def hold(self, hold: bool, lock_timeout: int) -> None:
        packages.set_holds(Apt(lock_timeout), hold)

    def jetpack_state(self) -> tuple[bool, list[str]]:
        """Whether it needs a reboot, and the services that ran before."""
        return jetpack.needs_reboot(self._store), jetpack.services(self._store)

    def finish_jetpack(self) -> None:
        jetpack.finish(self._store)

    def reboot(self, busy_command: list[str]) -> None:
        require_idle(busy_command)
        run_checked(["systemctl", "reboot"])

    def uninstall(self, **how: Any) -> list[str]:
        return uninstall(self._store, **how)

    def diagnostics(self) -> str:
        return diagnostics.collect(self._store)

    def try_beliefs(self, options: Any, hands_off: str | None) -> list[Belief]:
        if not hands_off:
            scratch.discard(self._store)
        return beliefs.try_beliefs(Options.from_json(options), hands_off)

    def close_scratch(self, options: Any, findings: str) -> str:
        return scratch.close(self._store, Options.from_json(options), findings)
