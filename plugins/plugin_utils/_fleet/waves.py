# GNU General Public License v3.0+ (see COPYING)
"""Of the hosts that have work, who goes now, who goes next, and who is held."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...module_utils._contract.order import Action, Order
from ...module_utils._errors import Cause
from .fleet import Fleet
from .hosts import Host, Operation, Turn, is_hosts_own
from .log import HostRelease, Log
from .results import recent
from .should_run import canary_failures, own_failure, wave_failures
from .wording import some_hosts

_CANARIES_TRIED = 3


class Candidate(NamedTuple):
    host: Host
    step: HostRelease
    order: Order
    device_class: str
    is_move: bool  # the host has not passed this release before
    is_urgent: bool  # it has no engines, or rejected ones

    @property
    def stages(self) -> bool:
        return self.order.action == Action.STAGE


class Hold(NamedTuple):
    why: str
    may_end: bool = False  # by itself, so that --until-done waits for it


def _is_absence(turn: Turn) -> bool:
    return turn.failure is not None and turn.failure.cause in (Cause.BUSY, Cause.OFFLINE)


class Waves:
    def __init__(self, log: Log, fleet: Fleet) -> None:
        self._log = log
        self._fleet = fleet
        self._policy = fleet.run.policy
        self._canaries: dict[str, dict[str, Turn]] = collections.defaultdict(dict)  # of this run, by class and host
        self._failed: dict[str, Turn] = {}  # of this run, past the canaries
        self._last_wave = 0
        for name, state in fleet.states.items():
            for turn in state.turns:
                self._last_wave = max(self._last_wave, turn.wave)
                if turn.wave == 0:
                    self._canaries[turn.device_class][name] = turn
                elif turn.failure and not _is_absence(turn) and not turn.order.goes_back:
                    self._failed[name] = turn
        self._taking_part = sum(1 for state in fleet.states.values() if state.turns or state.plan.has_work)
        self.in_turn = {name for name in fleet.inventory if self._is_in_another_turn(name)}

    def _is_in_another_turn(self, host: str) -> bool:
        """One that another run began, and that has not ended."""
        report = self._fleet.reports.get(host)
        if self._fleet.state(host).turns:
            return False
        if report and (report.job_runs or report.in_turn):
            return True
        return any(host in self._log.progress(step.rollout).open for step in recent(self._log, host))

    # Canaries.

    def _degraded(self, candidate: Candidate) -> list[str]:
        tried = self._canaries[candidate.device_class]
        found = {name for name, turn in tried.items() if turn.degraded and not turn.failure}
        if candidate.is_move:
            progress = self._log.progress(candidate.step.rollout)
            found |= progress.degraded.get((candidate.device_class, candidate.stages), set())
        return sorted(found)

    def is_proven(self, candidate: Candidate) -> bool:
        """Going back is urgent, and what it goes back to has run before."""
        if candidate.order.goes_back:
            return True
        if candidate.is_move:
            name, platform = candidate.host.name, self._fleet.platforms[candidate.host.name]
            if next(canary_failures(self._log, name, candidate.step, platform), None):
                return False
            progress = self._log.progress(candidate.step.rollout)
            if progress.is_proven(candidate.device_class, stages=candidate.stages):
                return True
        elif any(not (turn.failure or turn.degraded) for turn in self._canaries[candidate.device_class].values()):
            return True
        return self._policy.allow_degraded and bool(self._degraded(candidate))

    def _class_hold(self, candidate: Candidate) -> Hold | None:
        log, run, name = self._log, self._fleet.run, candidate.host.name
        tried = self._canaries[candidate.device_class]
        if candidate.is_move:
            failures = list(canary_failures(log, name, candidate.step, self._fleet.platforms[name]))
            if failures and all(failed.host != name for failed in failures):
                is_away = failures[0].host not in self._fleet.reports
                advice = ", and is not here to try again. Run with it, or with -e trt_engines_retry=true"
                return Hold(f"its canary {failures[0].host} failed{advice if is_away else ''}")
        if self.is_proven(candidate):
            return None

        for other, turn in tried.items():
            if turn.failure and not is_hosts_own(turn.failure, run.operation):
                has_vanished = turn.failure.cause == Cause.UNREACHABLE
                if not has_vanished or turn.round == run.round:
                    return Hold(f"its canary {other} failed", may_end=has_vanished)
        if len(degraded := self._degraded(candidate)) > 1 and name not in degraded:
            return Hold(f"its canaries {' and '.join(degraded[:2])} both degraded (see rollout_allow_degraded)")
        if len(tried) >= _CANARIES_TRIED:
            may_end = any(name not in self._fleet.reports or _is_absence(turn) for name, turn in tried.items())
            return Hold("no canary of its class finished undegraded", may_end)

        progress = log.progress(candidate.step.rollout)
        for other in progress.open if name not in progress.open else ():
            is_beyond_this_run = other in self.in_turn and other not in self._fleet.reports
            if is_beyond_this_run and progress.classes[other] == candidate.device_class:
                return Hold(f"its canary {other} has not ended a turn that another run began", may_end=True)
        return None

    def _halt(self, candidate: Candidate) -> Hold | None:
        name, step = candidate.host.name, candidate.step
        if candidate.order.goes_back or (candidate.is_urgent and self._log.is_stable(name, step)):
            return None
        failed = set(self._failed)
        # A host that has failed is tried again, so that a cause that is fixed ends the hold.
        if candidate.is_move and not own_failure(self._log, name, step):
            failed |= {entry.host for entry in wave_failures(self._log, name, step.rollout)}
        if not failed:
            return None
        hosts = max(self._taking_part, len(step.began.releases) if step.began and candidate.is_move else 0)
        if len(failed) <= self._fleet.count(self._policy.max_failures, hosts):
            return None
        have_vanished = all(host in self._failed and host not in self._fleet.reports for host in failed)
        why = f"{len(failed)} failed past the canaries, and rollout_max_failures is {self._policy.max_failures}"
        earlier = sorted(failed - self._fleet.reports.keys() - self._failed.keys())
        if earlier:
            why += f". Run with {some_hosts(earlier)}, or with -e trt_engines_retry=true"
        return Hold(why, may_end=have_vanished)

    def hold(self, candidate: Candidate) -> Hold | None:
        return None if candidate.order.goes_back else self._class_hold(candidate) or self._halt(candidate)

    # Batches.

    def _failed_before(self, candidate: Candidate) -> bool:
        failure = self._fleet.reports[candidate.host.name].last_failure
        return failure is not None and failure.cause not in (Cause.BUSY, Cause.REPLACED)

    def _as_canary(self, candidate: Candidate) -> _CanaryRank:
        name, builds = candidate.host.name, self._fleet.states[candidate.host.name].plan.builds
        return _CanaryRank(
            is_not_in_turn=name not in self.in_turn,
            is_untried=not (candidate.is_move and self._log.has_reached(name, candidate.step)),
            builds_nothing=not builds,
            is_not_named=not candidate.host.is_named_canary,
            failed_before=self._failed_before(candidate),
            fewer_builds=-len(builds),
        )

    def _pack(self, candidates: Iterable[Candidate], sizes: Sequence[int], busy: Sequence[Host]) -> list[list[Candidate]]:
        """The last size repeats, and a group's limit may leave a wave smaller. ``busy`` hosts count in each."""
        batches: list[_Batch] = []
        first_with_room: dict[str | None, int] = {}  # by group
        for candidate in candidates:
            if not _Batch(1, busy).has_room(candidate.host):
                continue
            index = first_with_room.get(candidate.host.group, 0)
            while index < len(batches) and not batches[index].has_room(candidate.host):
                index += 1
            if index == len(batches):
                batches.append(_Batch(sizes[min(index, len(sizes) - 1)], busy))
            batches[index].add(candidate)
            first_with_room[candidate.host.group] = index
        return [batch.candidates for batch in batches]

    def blockers(self, host: Host) -> list[str]:
        """The hosts of its group that are in another run's turn."""
        mates = (name for name in self.in_turn if self._fleet.inventory[name].group == host.group)
        return sorted(name for name in mates if host.group and name != host.name)

    def schedule(self, candidates: Sequence[Candidate]) -> Schedule:
        """If every turn goes well. Turns that have begun come first, then what cannot wait, then the canaries."""
        canaries: dict[str, Candidate] = {}
        unproven = [candidate for candidate in candidates if not self.is_proven(candidate)]
        for candidate in sorted(unproven, key=self._as_canary):
            canaries.setdefault(candidate.device_class, candidate)
        chosen = {candidate.host.name for candidate in canaries.values()}
        waiting = {candidate.host.name for candidate in unproven} - chosen

        resumed = [each for each in candidates if each.host.name in self.in_turn and each.host.name not in waiting]
        placed = {candidate.host.name for candidate in resumed}
        busy = [self._fleet.inventory[name] for name in self.in_turn - {each.host.name for each in candidates}]
        if waiting & self.in_turn:  # they wait for a canary, and are out of service meanwhile
            resumed += [each for each in candidates if each.host.name in waiting & self.in_turn and each.order.goes_back]

        most = self._policy.max_in_flight
        sizes = [max(1, min(self._fleet.count(size, self._hosts(candidates)), most)) for size in self._policy.waves]
        sizes = sizes[min(self._last_wave, len(sizes) - 1) :]
        going_back = [each for each in candidates if each.order.goes_back and each.host.name not in placed]
        placed |= {candidate.host.name for candidate in going_back}
        rest = [each for each in candidates if each.host.name not in placed | chosen]

        first = [[each for each in resumed if each.host.name not in chosen], *self._pack(going_back, sizes, busy)]
        trials = [
            [each for each in resumed if each.host.name in chosen],
            *self._pack((each for each in canaries.values() if each.host.name not in placed), [most], busy),
        ]
        later = self._pack(sorted(rest, key=self._in_wave), sizes, busy)
        return Schedule(list(filter(None, first)), list(filter(None, trials)), later, self._last_wave + 1)

    def _hosts(self, candidates: Sequence[Candidate]) -> int:
        return len({each.host.name for each in candidates} | {name for name, each in self._fleet.states.items() if each.turns})

    def _in_wave(self, candidate: Candidate) -> tuple[bool, bool]:
        return candidate.host.name not in self.in_turn, self._failed_before(candidate)
