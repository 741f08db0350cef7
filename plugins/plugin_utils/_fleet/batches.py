# GNU General Public License v3.0+ (see COPYING)
"""Of the hosts that nothing holds: who is a canary, and who goes in which wave."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .candidates import Candidate
from .entries import WaveBegan
from .fleet import Fleet
from .hosts import NO_FAULT, Host, Turn
from .log import Log
from .silence import is_unlikely_to_answer, seconds_unheard


class Schedule(NamedTuple):
    """The batches in the order in which they go, if every turn goes well."""

    urgent: list[list[Candidate]]
    canaries: list[list[Candidate]]
    waves: list[list[Candidate]]

    @property
    def batches(self) -> list[list[Candidate]]:
        return [*self.urgent, *self.canaries, *self.waves]


class _CanaryRank(NamedTuple):
    """The lowest of each class is its canary. False comes before True."""

    is_not_in_turn: bool
    is_unhealthy: bool
    is_unlikely_to_answer: bool
    is_untried: bool  # a fixed cause is tried again where it failed
    builds_nothing: bool  # so it proves nothing for those that do, however it was named
    is_not_named: bool
    failed_before: bool
    fewer_builds: int
    seconds_unheard: float


class _WaveRank(NamedTuple):
    """The lowest goes first. False comes before True."""

    is_not_in_turn: bool
    is_unlikely_to_answer: bool
    orders_unanswered: int
    failed_before: bool


class _Batch:
    """Hosts that have their turns at once. Those that are in a turn already count against their groups' limits."""

    def __init__(self, size: int, in_turn: Mapping[str, Host]) -> None:
        self.candidates: list[Candidate] = []
        self._size = size
        self._groups: dict[str | None, dict[str, Host]] = collections.defaultdict(dict)
        for host in in_turn.values():
            self._groups[host.group][host.name] = host

    def has_room(self, host: Host) -> bool:
        if len(self.candidates) >= self._size:
            return False
        if host.group is None:
            return True
        mates = self._groups[host.group]
        if host.name in mates:  # it is out of service already
            return True
        return all(len(mates) < member.group_limit for member in (host, *mates.values()) if member.group_limit)

    def add(self, candidate: Candidate) -> None:
        self.candidates.append(candidate)
        self._groups[candidate.host.group][candidate.host.name] = candidate.host


class Scheduler:
    def __init__(
        self, log: Log, fleet: Fleet, *, in_turn: Mapping[str, Host], pulled_turns: Mapping[str, Turn], last_wave: int
    ) -> None:
        """``pulled_turns`` are the turns that hosts which pull have had for this change."""
        self._log = log
        self._fleet = fleet
        self._policy = fleet.run.policy
        self._in_turn = in_turn
        self._pulled_turns = pulled_turns
        self._last_wave = last_wave
        self._empty_batch = _Batch(1, in_turn)

    def group_has_room(self, host: Host) -> bool:
        """Whether the host could have a turn all by itself, beside the turns that have begun."""
        return self._empty_batch.has_room(host)

    def _failed_before(self, host: str) -> bool:
        failures = [self._fleet.reports[host].last_failure]
        failures += [turn.failure for turn in self._fleet.states[host].turns]
        return any(failure.cause not in NO_FAULT for failure in failures if failure)

    def _canary_rank(self, candidate: Candidate) -> _CanaryRank:
        name = candidate.host.name
        builds = self._fleet.states[name].plan.builds
        return _CanaryRank(
            is_not_in_turn=name not in self._in_turn,
            is_unhealthy=self._fleet.reports[name].is_unhealthy,
            is_unlikely_to_answer=is_unlikely_to_answer(self._fleet, name),
            is_untried=not (candidate.is_move and self._log.has_reached(name, candidate.step)),
            builds_nothing=not builds,
            is_not_named=not candidate.host.is_named_canary,
            failed_before=self._failed_before(name),
            fewer_builds=-len(builds),
            seconds_unheard=seconds_unheard(self._fleet, name),
        )

    def _wave_rank(self, candidate: Candidate) -> _WaveRank:
        name = candidate.host.name
        pulled = self._fleet.states[name].pulled
        return _WaveRank(
            is_not_in_turn=name not in self._in_turn,
            is_unlikely_to_answer=is_unlikely_to_answer(self._fleet, name),
            orders_unanswered=pulled.tries if pulled and pulled.open_turn else 0,
            failed_before=self._failed_before(name),
        )

    def _pack(self, candidates: Iterable[Candidate], sizes: Sequence[int]) -> list[list[Candidate]]:
        """The last size repeats. A group's limit may leave a wave smaller, or keep a host out of every one."""
        batches: list[_Batch] = []
        first_with_room: dict[str | None, int] = {}  # by group
        for candidate in candidates:
            if not self.group_has_room(candidate.host):
                continue
            index = first_with_room.get(candidate.host.group, 0)
            while index < len(batches) and not batches[index].has_room(candidate.host):
                index += 1
            if index == len(batches):
                size = sizes[min(index, len(sizes) - 1)]
                batches.append(_Batch(size, self._in_turn))
            batches[index].add(candidate)
            first_with_room[candidate.host.group] = index
        return [batch.candidates for batch in batches]

    def _waves_of_earlier_runs(self, candidates: Sequence[Candidate]) -> list[WaveBegan]:
        """A run that a long probation has ended is taken up at its next wave."""
        rollouts = {candidate.step.rollout for candidate in candidates if candidate.is_move}
        waves = (wave for rollout in rollouts for wave in self._log.progress(rollout).long_waves.values())
        counted = {turn.order.wave for turn in self._pulled_turns.values()}
        return [wave for wave in waves if wave.stamp.run != self._fleet.run.id and wave.id not in counted]

    def _sizes(self, candidates: Sequence[Candidate]) -> list[int]:
        """The sizes of the waves that are yet to come."""
        earlier_waves = self._waves_of_earlier_runs(candidates)
        taking_part = {candidate.host.name for candidate in candidates}
        taking_part.update(name for name, state in self._fleet.states.items() if state.turns)
        taking_part.update(self._pulled_turns)
        for wave in earlier_waves:
            for hosts in wave.classes.values():
                taking_part.update(hosts)

        sizes = []
        for amount in self._policy.waves:
            size = min(self._fleet.count(amount, len(taking_part)), self._policy.max_in_flight)
            sizes.append(max(1, size))
        waves_done = self._last_wave + len(earlier_waves)
        next_wave = min(waves_done, len(sizes) - 1)
        return sizes[next_wave:]

    def _choose_canaries(self, unproven: Sequence[Candidate]) -> list[Candidate]:
        by_class: dict[str, Candidate] = {}
        for candidate in sorted(unproven, key=self._canary_rank):
            if self.group_has_room(candidate.host):
                by_class.setdefault(candidate.device_class, candidate)
        return list(by_class.values())

    def schedule(self, candidates: Sequence[Candidate], unproven: Sequence[Candidate]) -> Schedule:
        """The waves contain ``unproven`` candidates only if their class has a canary that can go."""
        canaries = self._choose_canaries(unproven)
        canary_names = {candidate.host.name for candidate in canaries}
        urgent = []
        rest = []
        for candidate in sorted(candidates, key=self._wave_rank):
            if candidate.cannot_wait:
                urgent.append(candidate)
            elif candidate.host.name not in canary_names:
                rest.append(candidate)
        sizes = self._sizes(candidates)
        return Schedule(
            urgent=self._pack(urgent, sizes),
            canaries=self._pack(canaries, [self._policy.max_in_flight]),
            waves=self._pack(rest, sizes),
        )
