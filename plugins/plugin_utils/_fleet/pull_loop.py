# GNU General Public License v3.0+ (see COPYING)
"""The loop's steps for the hosts that pull. One process takes them for all, since none waits for a device.

A turn ends here when its order is in the store. From then on its `PullStatus` tells of it, in this run and the next.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from ...module_utils._contract.order import Order
from ...module_utils._errors import FleetError, explain
from .assign import Assignment
from .copies import Copies
from .entries import Entry
from .errands import Errand
from .hosts import HostPlan, HostState, Turn
from .log import Log
from .loop import UNDECLARED_TASKS, Ledger, Logs, Survey, require_still_wanted


class PullingDevice(Protocol):
    """One host, as the store shows it. Each call raises FleetError if it fails."""

    def survey(self) -> Survey:
        """Compare the host's last report with what is declared."""

    def look_after(self) -> None:
        """Sign its order anew, if the device cannot have it as it is, or its report is missed."""

    def require_order(self, number: int) -> None:
        """Read the store again. Raises FleetError if another run has written to the host."""

    def post(self, turn: Turn, ends: Sequence[str]) -> None: ...

    def withdraw(self) -> None: ...

    def prefetch_packages(self) -> None: ...

    def send_ahead(self, order: Order) -> None: ...


class Stores(Protocol):
    """The stores of the hosts in one run."""

    @property
    def hosts(self) -> Collection[str]: ...

    def unknown_entries(self, log: Log) -> Sequence[Entry]: ...

    def keep_entries(self, log: Log, names: Collection[str]) -> None: ...

    def read(self, hosts: Collection[str], log: Log) -> None:
        """Read the orders and reports of those hosts, all at once."""

    def device(self, host: str, log: Log) -> PullingDevice: ...


def learn(logs: Logs, stores: Stores) -> Log:
    """The log, with the entries added that only the stores had. A store keeps the newest for all its hosts."""
    log = logs.read()
    if entries := stores.unknown_entries(log):
        logs.add(entries, are_learned=True)
        return logs.read()
    return log


def _is_news(log: Log, host: str, turn: Turn) -> bool:
    """Whether the log has yet to learn how that turn has ended."""
    progress = log.progress(turn.order.rollout)
    has_failed_its_probation = host in progress.probation and turn.failure is not None
    return host in progress.open or has_failed_its_probation


def _with_failed_turn(state: HostState, turn: Turn, error: FleetError | OSError) -> HostState:
    failed = turn.replace(failure=explain(error), is_over=True)
    return state.replace(turns=[*state.turns[:-1], failed])


class PullLoop:
    def __init__(self, ledger: Ledger, logs: Logs, stores: Stores) -> None:
        self._ledger = ledger
        self._logs = logs
        self._stores = stores

    def _lose(self, host: str, error: FleetError | OSError) -> None:
        state = self._ledger.state(host)
        self._ledger.save_state(host, state.replace(report=None, plan=HostPlan(), pulled=None, silence=explain(error)))

    def _survey(self, host: str, device: PullingDevice, log: Log) -> None:
        survey = device.survey()
        state = self._ledger.state(host)
        pulled = survey.pulled
        if pulled and pulled.turn and pulled.turn.is_over:
            is_news = _is_news(log, host, pulled.turn)
            was_news = state.pulled is not None and state.pulled.is_news
            pulled = pulled.replace(is_news=is_news or was_news)
        surveyed = state.replace(
            report=survey.report,
            plan=survey.plan,
            is_skipped=not survey.is_ours,
            silence=None,
            pulled=pulled,
            was_revoked=False,
        )
        self._ledger.save_state(host, surveyed)

    def gather(self, hosts: Collection[str]) -> None:
        try:
            log = learn(self._logs, self._stores)
            self._stores.read(hosts, log)
        except (FleetError, OSError) as error:
            for host in hosts:
                self._lose(host, error)
            return
        changes_hosts = self._ledger.run().changes_hosts
        for host in hosts:
            try:
                device = self._stores.device(host, log)
                if changes_hosts:
                    device.look_after()
                self._survey(host, device, log)
            except (FleetError, OSError) as error:
                self._lose(host, error)

    def _device_as_surveyed(self, host: str, log: Log) -> PullingDevice:
        device = self._stores.device(host, log)
        pulled = self._ledger.state(host).pulled
        device.require_order(pulled.number if pulled else 0)
        return device

    def _run_errand(self, host: str, errand: Errand, log: Log) -> None:
        try:
            device = self._device_as_surveyed(host, log)
            if errand.revokes:
                device.withdraw()
            elif errand.prefetches_packages:
                device.prefetch_packages()
            elif errand.receives:
                device.send_ahead(errand.receives)
            self._survey(host, device, log)
        except (FleetError, OSError) as error:
            self._lose(host, error)
        state = self._ledger.state(host)
        if errand.revokes:
            self._ledger.save_state(host, state.replace(was_revoked=True))
        else:
            self._ledger.save_state(host, state.replace(has_had_errand=True))

    def _post(self, host: str, turn: Turn, log: Log) -> None:
        state = self._ledger.state(host)
        open_waves = (log.progress(step.rollout).open.get(host) for step in log.recent(host))
        warnings = state.warnings
        if state.report and state.report.in_turn:
            warnings = [*warnings, UNDECLARED_TASKS]
        try:
            require_still_wanted(log, host, turn)
            device = self._device_as_surveyed(host, log)
            replaced_waves = [wave.id for wave in open_waves if wave and wave.id != turn.order.wave]
            device.post(turn, replaced_waves)
            self._ledger.save_state(host, state.replace(turns=state.turns[:-1], pulled=None, warnings=warnings))
            self._survey(host, device, log)
        except (FleetError, OSError) as error:
            self._ledger.save_state(host, _with_failed_turn(state, turn, error))

    def _share_the_log(self) -> Log:
        log = learn(self._logs, self._stores)
        self._stores.keep_entries(log, Copies(log).for_a_store(self._stores.hosts))
        return log

    def carry_out(self, assignment: Assignment) -> Assignment | None:
        """Returns what is left for the hosts that are pushed to. None if there is nothing, and more to decide."""
        hosts = [host for host in self._stores.hosts if self._ledger.state(host).pulled]
        errands: Mapping[str, Errand] = {host: assignment.errands[host] for host in hosts if host in assignment.errands}
        turns: Mapping[str, Turn] = {host: assignment.turns[host] for host in hosts if host in assignment.turns}
        run = self._ledger.run()
        if not hosts or not run.changes_hosts or assignment.refusal:
            return assignment
        try:
            log = self._share_the_log()  # before the orders, so that whoever finds one can know its rollout
        except (FleetError, OSError) as error:
            for host in hosts:
                if host in turns:
                    self._ledger.save_state(host, _with_failed_turn(self._ledger.state(host), turns[host], error))
                self._lose(host, error)
        else:
            if not (errands or turns):
                return assignment
            for host, errand in errands.items():
                self._run_errand(host, errand, log)
            for host, turn in turns.items():
                self._post(host, turn, log)
        left = dataclasses.replace(
            assignment,
            errands={host: errand for host, errand in assignment.errands.items() if host not in errands},
            turns={host: turn for host, turn in assignment.turns.items() if host not in turns},
        )
        return left if left.errands or left.turns else None
