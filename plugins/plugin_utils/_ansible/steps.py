# GNU General Public License v3.0+ (see COPYING)
"""What the steps of the collection's playbooks share."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from ...module_utils._contract.order import Order
from ...module_utils._errors import Cause, FleetError
from ...module_utils._system.files import make_directory
from .._cache import Cache
from .._compile.interfaces import InterfaceGuard
from .._compile.recipes import Recipes
from .._compile.releases import Target
from .._declaration.variables import plain
from .._delivery.pulling.device import PullSettings
from .._delivery.pulling.stores import RunStores
from .._delivery.push import PushedDevice, PushOptions
from .._delivery.zipapp import worker_file
from .._fleet.directory import LogDirectories
from .._fleet.hosts import Operation, Run
from .._fleet.log import Log
from .._fleet.loop import Rollout
from .._fleet.verdicts import Status, Verdict
from . import transfers
from .actions import DeviceAction
from .internals import matching_hosts
from .ledger import RunLedger
from .reading import Reader, ReadHost


class Steps:
    """Each public method of a subclass is one task. It takes the task's arguments, and gives its result."""

    def __init__(self, action: DeviceAction) -> None:
        self._action = action
        self._host = action.host
        self._ledger = RunLedger(self._others)

    @functools.cached_property
    def _run(self) -> Run:
        return self._ledger.run()

    @functools.cached_property
    def _reader(self) -> Reader:
        return Reader(self._action, self._run.operation, self._ledger.shared_declaration)

    @functools.cached_property
    def _log_at_first(self) -> Log:
        return self._logs.read()

    def _guard(self, host: str) -> InterfaceGuard:
        return InterfaceGuard(self._log_at_first, Recipes(self._log_directories), host)

    def _read(self, host: str) -> ReadHost:
        """Read a host's declaration, and raise also for the mistakes that only the release log shows."""
        reading = self._reader.read(host)
        if self._run.operation != Operation.ROLLBACK:
            self._guard(host).require_by_the_log(reading.declaration.order.models)
        return reading

    def _others(self) -> Iterator[ReadHost]:
        """The fleet's hosts outside the limit. A mistake in one of them stops no run that leaves it out."""
        for host in matching_hosts(self._ledger.note("fleet")["patterns"], self._action.task_vars):
            if not self._ledger.has_read(host):
                with contextlib.suppress(FleetError):
                    yield self._read(host)

    def _guard_the_interface(self, host: str) -> None:
        state = self._ledger.state(host)
        if state.report is None or not state.report.interfaces:
            return
        try:
            self._guard(host).require_by_the_device(self._ledger.declaration(host).order.models, state.report)
        except FleetError as error:
            self._ledger.save_state(host, state.replace(plan=state.plan.replace(failure=error)))

    def _conclude(self, verdict: Verdict) -> dict[str, Any]:
        """Save this host's verdict, and give the task's result."""
        self._ledger.save_verdict(self._host, verdict)
        return {"status": verdict.status.value}

    def _diff_of(self, changes: Iterable[str]) -> dict[str, str]:
        return {"prepared": "\n".join(f"{self._host}: {change}" for change in changes)}

    def _note_mistake(self, message: str, host: str | None = None) -> dict[str, Any]:
        """A mistake in one host's declaration stops the run for every host."""
        self._ledger.save_verdict(host or self._host, Verdict().failing(FleetError(message, Cause.DECLARATION)))
        self._ledger.save_run(self._run.replace(has_mistakes=True))
        return {"status": Status.FAILED.value}

    def _hosts(self, variable: str) -> list[str]:
        return list(plain(self._action.task_vars[variable]))

    @property
    def _log_directories(self) -> list[Path]:
        return self._action.log_directories or [self._ledger.own_log]

    @functools.cached_property
    def _logs(self) -> LogDirectories:
        scratch = None if self._run.changes_hosts else self._ledger.own_log
        return LogDirectories(self._log_directories, scratch=scratch)

    @functools.cached_property
    def _rollout(self) -> Rollout:
        return Rollout(self._ledger, self._logs)

    def _recipes(self, order: Order) -> Recipes | None:
        """None for a rollout that only devices have told of."""
        if order.rollout in self._logs.read().learned:
            return None
        return Recipes(self._log_directories)

    def _stores(self, hosts: Iterable[str]) -> RunStores:
        declarations = self._ledger.declarations()
        agent = functools.cache(lambda: worker_file(self._action.worker()))

        @functools.cache
        def settings_of(declaration_id: str) -> PullSettings:
            target = Target(self._run.operation, declarations[declaration_id])
            return PullSettings(target, self._run.id, self._recipes, agent)

        by_host = {host: settings_of(self._ledger.declaration_id(host)) for host in hosts}
        return RunStores(by_host, make_directory(Cache().directory / "stores"), time.time)

    def _device(self, *, is_in_turn: bool = False, is_wanted: Callable[[], bool] = lambda: True) -> PushedDevice:
        action = self._action
        limit = self._run.policy.max_transfers
        tell = functools.partial(action.progress, None)
        options = PushOptions(
            read_only=not self._run.changes_hosts,
            is_in_turn=is_in_turn,
            may_go_away=self._run.until_done,
            limits_transfers=limit is not None,
            slot=functools.partial(transfers.slot, self._ledger.directory / "slots", limit, tell, is_wanted),
            is_wanted=is_wanted,
        )
        target = Target(self._run.operation, self._ledger.declaration(self._host))
        return PushedDevice(action, target, options, self._recipes)
