# GNU General Public License v3.0+ (see COPYING)
"""Of the hosts that have work, who is held and why. `batches` puts the others in order."""

from __future__ import annotations

import collections
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ...module_utils._errors import Cause
from .batches import Schedule, Scheduler
from .candidates import Candidate, is_in_turn, runs_rejected
from .entries import Failed
from .fleet import Fleet
from .health import RolloutHealth
from .hosts import Host, Turn, counts_against_release, is_hosts_own, runs_release
from .log import Log
from .pulled_turns import PulledTurns
from .should_run import canary_failures, own_failures, wave_failures
from .silence import is_resting, must_make_room
from .wording import some_hosts

_CANARIES_TRIED = 3


class Hold(NamedTuple):
    why: str
    may_end: bool = False  # by itself, so that --until-done waits for it
    is_planned: bool = False  # a probation or a window, so it is no failure


def _is_absence(turn: Turn) -> bool:
    return turn.cause in (Cause.BUSY, Cause.OFFLINE, Cause.WINDOW)


def _counts_as_failed(turn: Turn) -> bool:
    if turn.failure is None or not turn.is_forward or turn.order.goes_back:
        return False
    return not _is_absence(turn) and turn.cause != Cause.UNHEALTHY


def _has_vanished(turn: Turn) -> bool:
    """Ansible drops a host that is unreachable in the operator's tasks, which leaves its turn unfinished."""
    return turn.cause in (Cause.UNREACHABLE, Cause.UNFINISHED)


class Waves:
    def __init__(self, log: Log, fleet: Fleet, outside_the_ring: Collection[str]) -> None:
        self._log = log
        self._outside_the_ring = outside_the_ring
        self._fleet = fleet
        self._policy = fleet.run.policy
        self._pulled = PulledTurns(log, fleet)
        self._health: dict[str, RolloutHealth] = {}  # by rollout
        self._taking_part = sum(1 for state in fleet.states.values() if state.turns or state.plan.has_work)
        self.in_turn = {name: host for name, host in fleet.inventory.items() if is_in_turn(log, fleet, name)}

        self._canaries: dict[str, dict[str, Turn]] = collections.defaultdict(dict)  # of this run, by class and host
        self._failed: dict[str, Turn] = {}  # of this run, past the canaries
        self.last_wave = 0
        self._count_turns_of_this_run()
        self._count_pulled_turns(self._pulled.of_this_change)

        self._scheduler = Scheduler(
            log, fleet, in_turn=self.in_turn, pulled_turns=self._pulled.of_this_change, last_wave=self.last_wave
        )

    def _count_turns_of_this_run(self) -> None:
        for name, state in self._fleet.states.items():
            for turn in state.turns:
                self.last_wave = max(self.last_wave, turn.wave)
                if turn.wave == 0:
                    self._canaries[turn.device_class][name] = turn
                elif _counts_as_failed(turn):
                    self._failed[name] = turn
                if not turn.failure and turn.is_forward:  # it had vanished, and is back
                    self._failed.pop(name, None)

    def _count_pulled_turns(self, turns: Mapping[str, Turn]) -> None:
        """What hosts that pull have done counts as if it were of this run, since no run sees it out."""
        for name, turn in turns.items():
            self.last_wave = max(self.last_wave, turn.wave)
            is_to_be_repeated = turn.failure is not None and not is_resting(self._fleet, name)
            if not turn.is_over or is_to_be_repeated:
                continue
            pulled = self._fleet.states[name].pulled
            is_news = pulled is not None and pulled.is_news
            if turn.wave == 0:
                self._canaries[turn.device_class].setdefault(name, turn)
            elif _counts_as_failed(turn) and (is_news or counts_against_release(turn.failure)):
                self._failed[name] = turn

    # Canaries.

    def _degraded_canaries(self, candidate: Candidate) -> list[str]:
        tried = self._canaries[candidate.device_class]
        degraded = {name for name, turn in tried.items() if turn.degraded and not turn.failure}
        if candidate.is_move:
            progress = self._log.progress(candidate.step.rollout)
            degraded |= progress.degraded.get((candidate.device_class, candidate.stages), set())
        return sorted(degraded)

    def _inconclusive_canaries(self, candidate: Candidate) -> list[str]:
        """The canaries of its class that prove nothing. They concern only a host that would prove no more."""
        if not candidate.is_move or candidate.stages:
            return []
        if not self._fleet.reports[candidate.host.name].is_unhealthy:
            return []
        progress = self._log.progress(candidate.step.rollout)
        return sorted(host for host in progress.inconclusive if progress.classes.get(host) == candidate.device_class)

    def _canary_failures(self, candidate: Candidate) -> list[Failed]:
        """The failures in the log that hold the candidate's class. None of them holds a repair."""
        if not candidate.is_move:
            return []
        name = candidate.host.name
        return list(canary_failures(self._log, name, candidate.step, self._fleet.platforms[name]))

    def _has_canary_passed_in_this_run(self, device_class: str) -> bool:
        return any(not turn.failure and not turn.degraded for turn in self._canaries[device_class].values())

    def is_proven(self, candidate: Candidate) -> bool:
        """Whether the candidate needs no canary before it."""
        if candidate.cannot_wait:  # going back is urgent, and what it goes back to has run before
            return True
        if self._canary_failures(candidate):
            return False
        # A repair has a canary in each run, since its builds are new.
        if not candidate.is_move and self._has_canary_passed_in_this_run(candidate.device_class):
            return True
        progress = self._log.progress(candidate.step.rollout)
        goes_by_the_log = candidate.is_move or candidate.is_empty
        if goes_by_the_log and progress.is_proven(candidate.device_class, stages=candidate.stages):
            return True
        if candidate.host.retries and self._inconclusive_canaries(candidate):
            return True
        return self._policy.allow_degraded and bool(self._degraded_canaries(candidate))

    def _advice_on_canary(self, failed: Failed) -> str:
        if failed.host in self._outside_the_ring:
            return ", and is outside the ring now. Widen that, or run with -e trt_engines_retry=true"
        if self._fleet.can_try_again(self._log, failed):
            return ""
        if failed.host in self._fleet.reports:
            return ", and is of another class now. To try again, run with -e trt_engines_retry=true"
        return ", and is not here to try again. Run with it, or with -e trt_engines_retry=true"

    def _failed_canary_hold(self, candidate: Candidate) -> Hold | None:
        """A canary of this run holds its class, unless the fault was its own."""
        run = self._fleet.run
        for canary, turn in self._canaries[candidate.device_class].items():
            if turn.failure is None or is_hosts_own(turn.failure, run.operation):
                continue
            is_forgiven = _has_vanished(turn) and turn.round < run.round
            if not is_forgiven:
                return Hold(f"its canary {canary} failed", may_end=_has_vanished(turn))
        return None

    def _doubtful_canaries_hold(self, candidate: Candidate) -> Hold | None:
        degraded = self._degraded_canaries(candidate)
        if len(degraded) > 1 and candidate.host.name not in degraded:
            return Hold(f"its canaries {degraded[0]} and {degraded[1]} both degraded (see rollout_allow_degraded)")
        inconclusive = self._inconclusive_canaries(candidate)
        if len(inconclusive) >= _CANARIES_TRIED:
            return Hold(
                f"the application is unhealthy on its canaries {some_hosts(inconclusive)}, as it was before, so "
                "nothing shows that this release works. Mend one host, or add -e trt_engines_retry=true"
            )
        return None

    def _out_of_canaries_hold(self, candidate: Candidate) -> Hold | None:
        tried = self._canaries[candidate.device_class]
        tried_in_this_round = sum(turn.round == self._fleet.run.round for turn in tried.values())
        if tried_in_this_round < _CANARIES_TRIED:
            return None
        may_end = any(canary not in self._fleet.reports or _is_absence(turn) for canary, turn in tried.items())
        return Hold("no canary of its class finished undegraded", may_end=may_end)

    def _other_runs_canary_hold(self, candidate: Candidate) -> Hold | None:
        progress = self._log.progress(candidate.step.rollout)
        if candidate.host.name in progress.open:
            return None
        for canary in progress.open:
            is_beyond_this_run = canary in self.in_turn and canary not in self._fleet.reports
            if is_beyond_this_run and progress.classes[canary] == candidate.device_class:
                return Hold(f"its canary {canary} has not ended a turn that another run began", may_end=True)
        return None

    def _class_hold(self, candidate: Candidate) -> Hold | None:
        """None if the candidate's class is proven, or if it may be the canary."""
        failures = self._canary_failures(candidate)
        has_failed_itself = any(failed.host == candidate.host.name for failed in failures)
        if failures and not has_failed_itself:
            return Hold(f"its canary {failures[0].host} failed{self._advice_on_canary(failures[0])}")
        if self.is_proven(candidate):
            return None

        if hold := self._failed_canary_hold(candidate) or self._doubtful_canaries_hold(candidate):
            return hold
        if self._awaits_its_canary(candidate):
            return self._probation_hold(candidate)
        if why := self._pulled.why_await_canaries(candidate, most=_CANARIES_TRIED):
            return Hold(why, may_end=True, is_planned=True)
        return self._out_of_canaries_hold(candidate) or self._other_runs_canary_hold(candidate)

    # Failures past the canaries.

    def _vanished_in_this_run(self, host: str) -> bool:
        return host in self._failed and _has_vanished(self._failed[host])

    def _advice_on_halt(self, failed: set[str]) -> str:
        if not_in_this_run := sorted(failed - self._fleet.reports.keys() - self._failed.keys()):
            return f". Run with {some_hosts(not_in_this_run)}, or with -e trt_engines_retry=true"
        if outside := sorted(failed.intersection(self._outside_the_ring)):
            return f". Widen the ring to {some_hosts(outside)}, or run with -e trt_engines_retry=true"
        return ""

    def _max_failures_hold(self, candidate: Candidate) -> Hold | None:
        name = candidate.host.name
        step = candidate.step
        if candidate.is_empty and self._log.is_stable(name, step):
            return None
        if self._vanished_in_this_run(name):  # it is back, and its turn may end the hold
            return None

        failed = set(self._failed)
        # A host that has failed is tried again, so that a cause that is fixed ends the hold.
        if candidate.is_move and not own_failures(self._log, name, step):
            failed |= {entry.host for entry in wave_failures(self._log, name, step.rollout)}
        if not failed:
            return None
        hosts = max(self._taking_part, step.rollout_size) if candidate.is_move else self._taking_part
        if len(failed) <= self._fleet.count(self._policy.max_failures, hosts):
            return None

        why = f"{len(failed)} failed past the canaries, and rollout_max_failures is {self._policy.max_failures}"
        have_all_vanished = all(self._vanished_in_this_run(host) for host in failed)
        return Hold(why + self._advice_on_halt(failed), may_end=have_all_vanished)

    # The application.

    def _health_of(self, candidate: Candidate) -> RolloutHealth:
        rollout = candidate.step.rollout
        if rollout not in self._health:
            self._health[rollout] = RolloutHealth(self._log, self._fleet, rollout)
        return self._health[rollout]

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
        """Whether the host has no engines, or only rejected ones."""
        host = candidate.host
        if candidate.is_empty:
            return True
        if not runs_rejected(self._log, self._fleet, host):
            return False
        # A rejected release may have the very engines of the one before it.
        step = self._fleet.should_run(self._log, host.name, but=candidate.step.rollout)
        return step is None or not runs_release(host, self._fleet.states[host.name], step.release)

    def _health_hold(self, candidate: Candidate) -> Hold | None:
        name = candidate.host.name
        step = candidate.step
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
        holds = [self._class_hold(candidate), self._max_failures_hold(candidate), self._health_hold(candidate)]
        if self.is_proven(candidate) and (why := self._pulled.why_await_wave(candidate)):
            holds.append(Hold(why, may_end=True, is_planned=True))
        return min(filter(None, holds), key=lambda hold: hold.is_planned, default=None)

    # Groups.

    def _mates_in_turn(self, host: Host) -> list[str]:
        return sorted(name for name, mate in self.in_turn.items() if mate.group == host.group)

    def group_hold(self, host: Host) -> Hold | None:
        if self._scheduler.group_has_room(host):
            return None
        mates = self._mates_in_turn(host)
        if pulling := [name for name in mates if self._fleet.state(name).pulled]:
            return Hold(f"its group has no room until {some_hosts(pulling)} reports", may_end=True, is_planned=True)
        return Hold(
            f"its group has no room while {some_hosts(mates)} has not ended its turn. "
            "Run with it, or with it and -e trt_engines_retry=true if it stays away",
            may_end=True,
        )

    def in_the_way_of(self, host: Host) -> list[str]:
        """The hosts of its group that have kept an order for so long that they must give it up."""
        if self._scheduler.group_has_room(host):
            return []
        return [name for name in self._mates_in_turn(host) if must_make_room(self._fleet, name)]

    # The run as a whole.

    def schedule(self, candidates: Sequence[Candidate]) -> Schedule:
        unproven = [candidate for candidate in candidates if not self.is_proven(candidate)]
        return self._scheduler.schedule(candidates, unproven)

    @property
    def has_halted(self) -> bool:
        """Whether the failures of this run have stopped it for good."""
        failed = [turn for turn in self._failed.values() if not _has_vanished(turn)]
        return len(failed) > self._fleet.count(self._policy.max_failures, self._taking_part)
