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
    host, target = fleet.inventory[name], log.target(name)
    would_stage = host.stages or not fleet.is_in_window(host)
    is_alike = would_stage == (turn.order.action == Action.STAGE)
    return is_alike and target is not None and turn.order.rollout == target.rollout and not turn.order.goes_back


class PulledTurns:
    def __init__(self, log: Log, fleet: Fleet) -> None:
        self._fleet = fleet
        self.of_this_change: dict[str, Turn] = {}
        # By rollout: the hosts that owe it a report, each with its class. And those of them that are awake.
        self._owing: dict[str, dict[str, str]] = collections.defaultdict(dict)
        self._awaited: dict[str, list[str]] = collections.defaultdict(list)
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
        self._told: dict[tuple[str, str | None], str | None] = {}

    def _has_its_order(self, candidate: Candidate) -> bool:
        order = open_order(self._fleet, candidate.host.name)
        return order is not None and order.rollout == candidate.step.rollout

    def _waiting(self, rollout: str, device_class: str | None) -> str | None:
        if (rollout, device_class) not in self._told:
            hosts = [name for name in self._awaited[rollout] if device_class in (None, self._owing[rollout][name])]
            self._told[rollout, device_class] = f"it waits for the report of {some_hosts(hosts)}" if hosts else None
        return self._told[rollout, device_class]

    def awaited_wave(self, candidate: Candidate) -> str | None:
        return None if self._has_its_order(candidate) else self._waiting(candidate.step.rollout, None)

    def awaited_canaries(self, candidate: Candidate, *, most: int) -> str | None:
        """A canary that is overdue gets company. But silence may be what the release does, so only ``most`` have it."""
        owing = self._owing[candidate.step.rollout]
        if self._has_its_order(candidate):
            return None
        if why := self._waiting(candidate.step.rollout, candidate.device_class):
            return why
        silent = [name for name, device_class in owing.items() if device_class == candidate.device_class]
        if len(silent) < most or candidate.host.retries or candidate.host.name in silent:
            return None
        return f"its canaries {some_hosts(silent)} have not reported. To try another, add -e trt_engines_retry=true"
