# GNU General Public License v3.0+ (see COPYING)
"""The turns of hosts that pull, which outlast the run that gave them, and who waits for their reports."""

from __future__ import annotations

import collections

from ...module_utils._contract.order import Action
from .candidates import Candidate
from .fleet import Fleet
from .hosts import Turn
from .log import Log
from .silence import is_overdue, open_order
from .wording import some_hosts


def _is_of_this_change(log: Log, fleet: Fleet, name: str, turn: Turn) -> bool:
    """Whether this run would give the host a turn of the same rollout, and likewise to stage or to switch."""
    host = fleet.inventory[name]
    target = log.target(name)
    if target is None or turn.order.rollout != target.rollout or turn.order.goes_back:
        return False
    would_stage = host.stages or not fleet.is_in_window(host)
    return would_stage == (turn.order.action == Action.STAGE)


class PulledTurns:
    def __init__(self, log: Log, fleet: Fleet) -> None:
        self._fleet = fleet
        self.of_this_change: dict[str, Turn] = {}
        # By rollout: the hosts that owe it a report, each with its class.
        self._owing: dict[str, dict[str, str]] = collections.defaultdict(dict)
        # By rollout: those of them that have an open order, and are not overdue.
        self._awaited: dict[str, list[str]] = collections.defaultdict(list)
        self._reasons: dict[tuple[str, str | None], str | None] = {}  # the answers of `_why_wait`
        for name in fleet.reports:
            pulled = fleet.states[name].pulled
            if pulled is None or pulled.turn is None or pulled.prefetches_packages:
                continue
            turn = pulled.turn
            if pulled.is_as_declared and _is_of_this_change(log, fleet, name, turn):
                self.of_this_change[name] = turn
            if turn.order.goes_back:
                continue
            if pulled.open_turn or name in log.progress(turn.order.rollout).probation:
                self._owing[turn.order.rollout][name] = turn.device_class
            if open_order(fleet, name) and not is_overdue(fleet, name):
                self._awaited[turn.order.rollout].append(name)

    def _has_its_order(self, candidate: Candidate) -> bool:
        order = open_order(self._fleet, candidate.host.name)
        return order is not None and order.rollout == candidate.step.rollout

    def _why_wait(self, rollout: str, device_class: str | None) -> str | None:
        """None if no report is awaited. A ``device_class`` of None means every class."""
        if (rollout, device_class) not in self._reasons:
            hosts = self._awaited[rollout]
            if device_class is not None:
                hosts = [name for name in hosts if self._owing[rollout][name] == device_class]
            self._reasons[rollout, device_class] = f"it waits for the report of {some_hosts(hosts)}" if hosts else None
        return self._reasons[rollout, device_class]

    def why_await_wave(self, candidate: Candidate) -> str | None:
        return None if self._has_its_order(candidate) else self._why_wait(candidate.step.rollout, None)

    def why_await_canaries(self, candidate: Candidate, *, most: int) -> str | None:
        """An overdue canary is joined by another, but only up to ``most``: the release may be what silences them."""
        owing = self._owing[candidate.step.rollout]
        if self._has_its_order(candidate):
            return None
        if why := self._why_wait(candidate.step.rollout, candidate.device_class):
            return why
        silent = [name for name, device_class in owing.items() if device_class == candidate.device_class]
        if len(silent) < most or candidate.host.retries or candidate.host.name in silent:
            return None
        return f"its canaries {some_hosts(silent)} have not reported. To try another, add -e trt_engines_retry=true"
