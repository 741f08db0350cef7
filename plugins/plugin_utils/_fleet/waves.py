# GNU General Public License v3.0+ (see COPYING)
"""Of the hosts that have work, who goes now, who goes next, and who is held."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from ...module_utils._errors import Cause
from .candidates import Candidate, is_in_turn, runs_rejected
from .entries import Failed, WaveBegan
from .fleet import Fleet
from .health import RolloutHealth
from .hosts import NO_FAULT, Host, Turn, counts_against_release, is_hosts_own, runs
from .log import Log
from .pulled_turns import PulledTurns
from .should_run import canary_failures, own_failures, wave_failures
from .silence import is_resting, is_unlikely_to_answer, must_make_room, seconds_unheard
from .wording import some_hosts

_CANARIES_TRIED = 3


class Hold(NamedTuple):
    why: str
    may_end: bool = False  # by itself, so that --until-done waits for it
    is_planned: bool = False  # a probation or a window, so it is no failure


class Schedule(NamedTuple):
    """If every turn goes well."""

    urgent: list[list[Candidate]]
    canaries: list[list[Candidate]]
    waves: list[list[Candidate]]


class _CanaryRank(NamedTuple):
    """False comes before True."""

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
    is_not_in_turn: bool
    is_unlikely_to_answer: bool
    orders_unanswered: int
    failed_before: bool


class _Batch:
    def __init__(self, size: int, in_turn: Mapping[str, Host]) -> None:
        self.candidates: list[Candidate] = []
        self._size = size
        self._groups: dict[str | None, dict[str, Host]] = collections.defaultdict(dict)
        for host in in_turn.values():
            self._groups[host.group][host.name] = host

    def has_room(self, host: Host) -> bool:
        if len(self.candidates) >= self._size:
            return False
        mates = self._groups[host.group]
        if host.group is None or host.name in mates:  # it is out of service already
            return True
        return all(len(mates) < each.group_limit for each in (host, *mates.values()) if each.group_limit)

    def add(self, candidate: Candidate) -> None:
        self.candidates.append(candidate)
        self._groups[candidate.host.group][candidate.host.name] = candidate.host


def _is_absence(turn: Turn) -> bool:
    return turn.cause in (Cause.BUSY, Cause.OFFLINE, Cause.WINDOW)


def _counts_as_failed(turn: Turn) -> bool:
    is_excused = _is_absence(turn) or turn.cause == Cause.UNHEALTHY
    return turn.failure is not None and turn.is_forward and not (is_excused or turn.order.goes_back)


def _has_vanished(turn: Turn) -> bool:
    """Ansible drops a host that is unreachable in the operator's tasks, which leaves its turn unfinished."""
    return turn.cause in (Cause.UNREACHABLE, Cause.UNFINISHED)


class Waves:
    def __init__(self, log: Log, fleet: Fleet, outside_the_ring: Collection[str]) -> None:
        self._log = log
        self._outside_the_ring = outside_the_ring
        self._fleet = fleet
        self._policy = fleet.run.policy
        self._canaries: dict[str, dict[str, Turn]] = collections.defaultdict(dict)  # of this run, by class and host
        self._failed: dict[str, Turn] = {}  # of this run, past the canaries
        self._witnesses: dict[str, RolloutHealth] = {}  # by rollout
        self.last_wave = 0
        for name, state in fleet.states.items():
            for turn in state.turns:
                self.last_wave = max(self.last_wave, turn.wave)
                if turn.wave == 0:
                    self._canaries[turn.device_class][name] = turn
                elif _counts_as_failed(turn):
                    self._failed[name] = turn
                if not turn.failure and turn.is_forward:  # it had vanished, and is back
                    self._failed.pop(name, None)
        self._pulled = PulledTurns(log, fleet)
        self._take_in(self._pulled.of_this_change)
        self._taking_part = sum(1 for state in fleet.states.values() if state.turns or state.plan.has_work)
        self.in_turn = {name: host for name, host in fleet.inventory.items() if is_in_turn(log, fleet, name)}

    def _take_in(self, turns: Mapping[str, Turn]) -> None:
        """What hosts that pull have done counts as if it were of this run, since no run sees it out."""
        for name, turn in turns.items():
            self.last_wave = max(self.last_wave, turn.wave)
            if not turn.is_over or (turn.failure and not is_resting(self._fleet, name)):
                continue
            pulled = self._fleet.states[name].pulled
            is_news = pulled is not None and pulled.is_news
            if turn.wave == 0:
                self._canaries[turn.device_class].setdefault(name, turn)
            elif _counts_as_failed(turn) and (is_news or counts_against_release(turn.failure)):
                self._failed[name] = turn

    # Canaries.

    def _degraded(self, candidate: Candidate) -> list[str]:
        tried = self._canaries[candidate.device_class]
        found = {name for name, turn in tried.items() if turn.degraded and not turn.failure}
        if candidate.is_move:
            progress = self._log.progress(candidate.step.rollout)
            found |= progress.degraded.get((candidate.device_class, candidate.stages), set())
        return sorted(found)

    def _inconclusive(self, candidate: Candidate) -> list[str]:
        """The canaries of its class that prove nothing. They concern only a host that would prove no more."""
        if not (candidate.is_move and self._fleet.reports[candidate.host.name].is_unhealthy) or candidate.stages:
            return []
        progress = self._log.progress(candidate.step.rollout)
        return sorted(host for host in progress.inconclusive if progress.classes.get(host) == candidate.device_class)

    def is_proven(self, candidate: Candidate) -> bool:
        """Going back is urgent, and what it goes back to has run before."""
        if candidate.cannot_wait:
            return True
        name, progress = candidate.host.name, self._log.progress(candidate.step.rollout)
        if not candidate.is_move:  # a repair has a canary in each run, since its builds are new
            if any(not (turn.failure or turn.degraded) for turn in self._canaries[candidate.device_class].values()):
                return True
        elif next(canary_failures(self._log, name, candidate.step, self._fleet.platforms[name]), None):
            return False
        goes_by_the_log = candidate.is_move or candidate.is_empty
        if goes_by_the_log and progress.is_proven(candidate.device_class, stages=candidate.stages):
            return True
        if candidate.host.retries and self._inconclusive(candidate):
            return True
        return self._policy.allow_degraded and bool(self._degraded(candidate))

    def _advice(self, failed: Failed) -> str:
        if failed.host in self._outside_the_ring:
            return ", and is outside the ring now. Widen that, or run with -e trt_engines_retry=true"
        if self._fleet.can_try_again(self._log, failed):
            return ""
        if failed.host in self._fleet.reports:
            return ", and is of another class now. To try again, run with -e trt_engines_retry=true"
        return ", and is not here to try again. Run with it, or with -e trt_engines_retry=true"

    def _class_hold(self, candidate: Candidate) -> Hold | None:
        log, run, name = self._log, self._fleet.run, candidate.host.name
        tried = self._canaries[candidate.device_class]
        if candidate.is_move:
            failures = list(canary_failures(log, name, candidate.step, self._fleet.platforms[name]))
            if failures and all(failed.host != name for failed in failures):
                return Hold(f"its canary {failures[0].host} failed{self._advice(failures[0])}")
        if self.is_proven(candidate):
            return None

        for other, turn in tried.items():
            is_forgiven = _has_vanished(turn) and turn.round < run.round
            if turn.failure and not (is_forgiven or is_hosts_own(turn.failure, run.operation)):
                return Hold(f"its canary {other} failed", may_end=_has_vanished(turn))
        if len(degraded := self._degraded(candidate)) > 1 and name not in degraded:
            return Hold(f"its canaries {' and '.join(degraded[:2])} both degraded (see rollout_allow_degraded)")
        if len(inconclusive := self._inconclusive(candidate)) >= _CANARIES_TRIED:
            return Hold(
                f"the application is unhealthy on its canaries {some_hosts(inconclusive)}, as it was before, so "
                "nothing shows that this release works. Mend one host, or add -e trt_engines_retry=true"
            )
        if self._awaits_its_canary(candidate):
            return self._probation_hold(candidate)
        if why := self._pulled.awaited_canaries(candidate, most=_CANARIES_TRIED):
            return Hold(why, may_end=True, is_planned=True)
        if len([turn for turn in tried.values() if turn.round == run.round]) >= _CANARIES_TRIED:
            may_end = any(other not in self._fleet.reports or _is_absence(turn) for other, turn in tried.items())
            return Hold("no canary of its class finished undegraded", may_end)

        progress = log.progress(candidate.step.rollout)
        for other in progress.open if name not in progress.open else ():
            is_beyond_this_run = other in self.in_turn and other not in self._fleet.reports
            if is_beyond_this_run and progress.classes[other] == candidate.device_class:
                return Hold(f"its canary {other} has not ended a turn that another run began", may_end=True)
        return None

    def _halt(self, candidate: Candidate) -> Hold | None:
        name, step = candidate.host.name, candidate.step
        if candidate.is_empty and self._log.is_stable(name, step):
            return None
        if name in self._failed and _has_vanished(self._failed[name]):  # it is back, and its turn may end the hold
            return None
        failed = set(self._failed)
        # A host that has failed is tried again, so that a cause that is fixed ends the hold.
        if candidate.is_move and not own_failures(self._log, name, step):
            failed |= {entry.host for entry in wave_failures(self._log, name, step.rollout)}
        if not failed:
            return None
        hosts = max(self._taking_part, len(step.began.releases) if step.began and candidate.is_move else 0)
        if len(failed) <= self._fleet.count(self._policy.max_failures, hosts):
            return None
        have_vanished = all(host in self._failed and _has_vanished(self._failed[host]) for host in failed)
        why = f"{len(failed)} failed past the canaries, and rollout_max_failures is {self._policy.max_failures}"
        earlier = sorted(failed - self._fleet.reports.keys() - self._failed.keys())
        if earlier:
            why += f". Run with {some_hosts(earlier)}, or with -e trt_engines_retry=true"
        elif outside := sorted(failed.intersection(self._outside_the_ring)):
            why += f". Widen the ring to {some_hosts(outside)}, or run with -e trt_engines_retry=true"
        return Hold(why, may_end=have_vanished)

    # The application.

    def _health_of(self, candidate: Candidate) -> RolloutHealth:
        rollout = candidate.step.rollout
        if rollout not in self._witnesses:
            self._witnesses[rollout] = RolloutHealth(self._log, self._fleet, rollout)
        return self._witnesses[rollout]

    def _awaits_its_canary(self, candidate: Candidate) -> bool:
        if not candidate.is_move or candidate.stages:
            return False
        classes = self._log.progress(candidate.step.rollout).classes
        hosts = self._health_of(candidate).awaited(candidate.host.name)
        return any(classes.get(host, candidate.device_class) == candidate.device_class for host in hosts)

    def _probation_hold(self, candidate: Candidate) -> Hold | None:
        hosts = self._health_of(candidate).awaited(candidate.host.name)
        if not hosts or candidate.stages:
            return None
        why = f"it waits for the end of the probation on {some_hosts(hosts)}"
        if absent := [host for host in hosts if host not in self._fleet.reports]:
            why += f". Run with {some_hosts(absent)}, or with -e trt_engines_retry=true if it stays away"
        return Hold(why, may_end=True, is_planned=True)

    def _has_nothing_to_lose(self, candidate: Candidate) -> bool:
        """A rejected release may have the very engines of the one before it."""
        host = candidate.host
        if candidate.is_empty or not runs_rejected(self._log, self._fleet, host):
            return candidate.is_empty
        step = self._fleet.should_run(self._log, host.name, but=candidate.step.rollout)
        return step is None or not runs(host, self._fleet.states[host.name], step.release)

    def _health_hold(self, candidate: Candidate) -> Hold | None:
        name, step = candidate.host.name, candidate.step
        if not candidate.is_move:
            return None
        if self._has_nothing_to_lose(candidate) and self._log.is_stable(name, step):
            return None
        if why := self._health_of(candidate).objection(name, step):
            return Hold(why)
        return self._probation_hold(candidate) if self.is_proven(candidate) else None

    def hold(self, candidate: Candidate) -> Hold | None:
        """A failure is told before a wait. Nothing holds a host from what it runs already, in its probation."""
        if candidate.cannot_wait or candidate.host.name in self._health_of(candidate).in_probation:
            return None
        holds = [self._class_hold(candidate), self._halt(candidate), self._health_hold(candidate)]
        if self.is_proven(candidate) and (why := self._pulled.awaited_wave(candidate)):
            holds.append(Hold(why, may_end=True, is_planned=True))
        return min(filter(None, holds), key=lambda hold: hold.is_planned, default=None)

    # Batches.

    def _failed_before(self, candidate: Candidate) -> bool:
        name = candidate.host.name
        failures = [self._fleet.reports[name].last_failure, *(turn.failure for turn in self._fleet.states[name].turns)]
        return any(failure.cause not in NO_FAULT for failure in failures if failure)

    def _as_canary(self, candidate: Candidate) -> _CanaryRank:
        name, builds = candidate.host.name, self._fleet.states[candidate.host.name].plan.builds
        return _CanaryRank(
            is_not_in_turn=name not in self.in_turn,
            is_unhealthy=self._fleet.reports[name].is_unhealthy,
            is_unlikely_to_answer=is_unlikely_to_answer(self._fleet, name),
            is_untried=not (candidate.is_move and self._log.has_reached(name, candidate.step)),
            builds_nothing=not builds,
            is_not_named=not candidate.host.is_named_canary,
            failed_before=self._failed_before(candidate),
            fewer_builds=-len(builds),
            seconds_unheard=seconds_unheard(self._fleet, name),
        )

    def _pack(self, candidates: Iterable[Candidate], sizes: Sequence[int]) -> list[list[Candidate]]:
        """The last size repeats. A group's limit may leave a wave smaller, or keep a host out of every one."""
        batches: list[_Batch] = []
        empty = _Batch(1, self.in_turn)
        first_with_room: dict[str | None, int] = {}  # by group
        for candidate in candidates:
            if not empty.has_room(candidate.host):
                continue
            index = first_with_room.get(candidate.host.group, 0)
            while index < len(batches) and not batches[index].has_room(candidate.host):
                index += 1
            if index == len(batches):
                batches.append(_Batch(sizes[min(index, len(sizes) - 1)], self.in_turn))
            batches[index].add(candidate)
            first_with_room[candidate.host.group] = index
        return [batch.candidates for batch in batches]

    def _mates(self, host: Host) -> list[str]:
        return sorted(name for name, mate in self.in_turn.items() if mate.group == host.group)

    def group_hold(self, host: Host) -> Hold | None:
        if _Batch(1, self.in_turn).has_room(host):
            return None
        mates = self._mates(host)
        if pulling := [name for name in mates if self._fleet.state(name).pulled]:
            return Hold(f"its group has no room until {some_hosts(pulling)} reports", may_end=True, is_planned=True)
        return Hold(
            f"its group has no room while {some_hosts(mates)} has not ended its turn. "
            "Run with it, or with it and -e trt_engines_retry=true if it stays away",
            may_end=True,
        )

    def in_the_way_of(self, host: Host) -> list[str]:
        """The hosts of its group that have kept an order for so long that they must give it up."""
        if _Batch(1, self.in_turn).has_room(host):
            return []
        return [name for name in self._mates(host) if must_make_room(self._fleet, name)]

    def _in_wave(self, candidate: Candidate) -> _WaveRank:
        name = candidate.host.name
        pulled = self._fleet.states[name].pulled
        return _WaveRank(
            is_not_in_turn=name not in self.in_turn,
            is_unlikely_to_answer=is_unlikely_to_answer(self._fleet, name),
            orders_unanswered=pulled.tries if pulled and pulled.open_turn else 0,
            failed_before=self._failed_before(candidate),
        )

    def _waves_of_earlier_runs(self, candidates: Sequence[Candidate]) -> list[WaveBegan]:
        """A run that a long probation has ended is taken up at its next wave."""
        rollouts = {candidate.step.rollout for candidate in candidates if candidate.is_move}
        waves = (wave for rollout in rollouts for wave in self._log.progress(rollout).long_waves.values())
        counted = {turn.order.wave for turn in self._pulled.of_this_change.values()}
        return [wave for wave in waves if wave.stamp.run != self._fleet.run.id and wave.id not in counted]

    def _sizes(self, candidates: Sequence[Candidate]) -> list[int]:
        """Of the waves that are yet to come."""
        had_turns = {name for name, state in self._fleet.states.items() if state.turns}
        had_turns.update(self._pulled.of_this_change)
        earlier = self._waves_of_earlier_runs(candidates)
        had_turns.update(host for wave in earlier for hosts in wave.classes.values() for host in hosts)
        hosts = len(had_turns | {candidate.host.name for candidate in candidates})
        sizes = [max(1, min(self._fleet.count(size, hosts), self._policy.max_in_flight)) for size in self._policy.waves]
        return sizes[min(self.last_wave + len(earlier), len(sizes) - 1) :]

    def schedule(self, candidates: Sequence[Candidate]) -> Schedule:
        """The waves hold hosts that are yet unproven only if their class has a canary that can go."""
        room = _Batch(1, self.in_turn)
        unproven = [candidate for candidate in candidates if not self.is_proven(candidate)]
        canaries: dict[str, Candidate] = {}
        for candidate in sorted(unproven, key=self._as_canary):
            if room.has_room(candidate.host):
                canaries.setdefault(candidate.device_class, candidate)
        chosen = {candidate.host.name for candidate in canaries.values()}
        in_order = sorted(candidates, key=self._in_wave)
        rest = [each for each in in_order if not each.cannot_wait and each.host.name not in chosen]
        sizes = self._sizes(candidates)
        return Schedule(
            urgent=self._pack((candidate for candidate in in_order if candidate.cannot_wait), sizes),
            canaries=self._pack(canaries.values(), [self._policy.max_in_flight]),
            waves=self._pack(rest, sizes),
        )

    @property
    def has_halted(self) -> bool:
        """For good, by failures of this run."""
        failed = [turn for turn in self._failed.values() if not _has_vanished(turn)]
        return len(failed) > self._fleet.count(self._policy.max_failures, self._taking_part)
