# GNU General Public License v3.0+ (see COPYING)
"""From the log, the inventory and the reports: the orders of the next wave, and the entries that say so. Pure."""

from __future__ import annotations

import collections
import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...module_utils._contract.order import Order
from ...module_utils._errors import Cause, FleetError
from .batches import Schedule
from .beginning import begin, join, lift
from .candidates import Candidate
from .entries import Entry, WaveBegan
from .errands import Errand, errands_before_a_wave, lacking_entries, last_errands
from .fleet import Fleet
from .hosts import LARGE_BYTES, Host, HostState, Operation, Run, Turn, numbered_after
from .judging import judge
from .log import Draft, Log
from .needs import Need, find_needs
from .results import enter_findings, enter_health, enter_turns
from .rollback import roll_back
from .takeover import take_over
from .verdicts import AT_REST, Verdict
from .waves import Hold, Waves

_UNFINISHED = FleetError("Its turn did not finish. See the tasks above.", Cause.UNFINISHED)


@dataclass(frozen=True)
class Assignment:
    """It has errands or turns, never both. With neither, the run is at its end."""

    entries: Sequence[Entry]
    verdicts: Mapping[str, Verdict]
    errands: Mapping[str, Errand] = field(default_factory=dict)
    turns: Mapping[str, Turn] = field(default_factory=dict)  # each with its order
    ahead: Mapping[str, Order] = field(default_factory=dict)  # the orders of the wave after, whose files may travel now
    lacking: Collection[str] = ()  # hosts that are to be brought entries before the run ends
    batches: int = 0  # how many are yet to come, if every turn goes well
    canaries: Sequence[str] = ()  # these two are only forecast by a run that changes nothing
    waves: Sequence[int] = ()
    refusal: FleetError | None = None

    @functools.cached_property
    def remaining(self) -> list[str]:
        """The hosts that the run is not done with. Nothing that it may yet decide concerns the others."""
        busy = {*self.errands, *self.turns, *self.ahead, *self.lacking}
        return [name for name, verdict in self.verdicts.items() if name in busy or verdict.status not in AT_REST]


class _WaveKind(NamedTuple):
    """What the hosts of one WaveBegan entry have in common."""

    rollout: str
    stages: bool
    upgrades: bool


# Decisions.


def _require_not_rolled_back(log: Log, fleet: Fleet) -> None:
    """After a rollback of what this run ships, the rollback has the hosts, and this run must not end as a success."""
    for name, state in fleet.states.items():
        if any(turn.is_forward and log.rejects_order(name, turn.order) for turn in state.turns):
            raise FleetError(
                "What this run was shipping was rolled back meanwhile, so it has stopped. See `edgefleet log`.",
                Cause.CHANGED_MEANWHILE,
            )


def _enter_decisions(draft: Draft, fleet: Fleet) -> None:
    is_first = not fleet.run.has_decided
    if fleet.run.operation == Operation.ROLLBACK:
        if is_first:
            roll_back(draft, fleet)
        return
    _require_not_rolled_back(draft.log, fleet)
    if is_first:
        lift(draft, fleet)
    if not fleet.run.is_over:
        begin(draft, fleet)


def _refused(draft: Draft, fleet: Fleet, refusal: FleetError) -> Assignment:
    nobody_answers = not fleet.reports
    verdicts = {}
    for name, state in fleet.states.items():
        verdict = judge(draft.log, fleet, name, None)
        keeps_its_verdict = verdict.failure or state.is_skipped
        if nobody_answers or not keeps_its_verdict:
            verdict = verdict.failing(refusal)
        verdicts[name] = verdict.replace(is_awaited=False)
    had_turns = any(state.turns for state in fleet.states.values())
    return Assignment(draft.entries if had_turns else [], verdicts, refusal=refusal)


def _with_warning(fleet: Fleet, warning: str) -> Fleet:
    states = {name: state.replace(warnings=[*state.warnings, warning]) for name, state in fleet.states.items()}
    return Fleet(fleet.inventory, states, fleet.run)


# The next wave.


def _missed(
    log: Log, fleet: Fleet, needs: Mapping[str, Need], rollout: str, wave: Sequence[Candidate]
) -> list[str] | None:
    """The hosts that the run leaves without that rollout. None unless ``wave`` is the last that it has for it."""
    going = {candidate.host.name for candidate in wave}
    missed = []
    for host in fleet.in_run():
        target = log.target(host.name)
        if target is None or target.rollout != rollout:
            continue
        if host.name in going or log.has_passed(host.name, target):
            continue
        need = needs.get(host.name)
        if need and (need.is_forward or need.hold or need.is_outside_the_ring):
            return None
        missed.append(host.name)
    return missed


def _is_worth_an_entry(candidate: Candidate) -> bool:
    """A repair is entered only where another run must count it against a limit."""
    if not candidate.step.rollout:
        return False
    return candidate.is_move or candidate.order.goes_back or bool(candidate.host.group_limit)


def _enter_wave(draft: Draft, fleet: Fleet, needs: Mapping[str, Need], wave: Sequence[Candidate]) -> dict[str, str]:
    """Returns the id of each host's entry."""
    by_kind = collections.defaultdict(list)
    for candidate in filter(_is_worth_an_entry, wave):
        name = candidate.host.name
        upgrades = needs[name].is_forward and fleet.states[name].plan.upgrades
        by_kind[_WaveKind(candidate.step.rollout, candidate.stages, upgrades)].append(candidate)

    entry_ids = {}
    for kind, candidates in by_kind.items():
        classes = collections.defaultdict(list)
        for candidate in candidates:
            classes[candidate.device_class].append(candidate.host.name)
        is_forward = any(needs[candidate.host.name].is_forward for candidate in candidates)
        missed = _missed(draft.log, fleet, needs, kind.rollout, wave) if is_forward and not kind.stages else None
        entry = draft.add(
            WaveBegan,
            rollout=kind.rollout,
            classes=dict(classes),
            stages=kind.stages,
            upgrades=kind.upgrades,
            missed=missed,
        )
        entry_ids.update({candidate.host.name: entry.id for candidate in candidates})
    return entry_ids


def _turn(log: Log, fleet: Fleet, candidate: Candidate, wave_number: int, entry_id: str) -> Turn:
    name = candidate.host.name
    is_canary = wave_number == 0
    order = numbered_after(candidate.order, fleet.reports[name].receipt)
    target = log.target(name)
    return Turn(
        order=order.replace(wave=entry_id, run=fleet.run.id, is_proven=not is_canary, takes_samples=is_canary),
        wave=wave_number,
        device_class=candidate.device_class,
        newest=target.rollout if target else "",
        round=fleet.run.round,
        failure=_UNFINISHED,  # so a turn that ends in a way that no task can record is a failure all the same
    )


def _begin_next_wave(
    draft: Draft, fleet: Fleet, needs: Mapping[str, Need], schedule: Schedule, last_wave: int
) -> dict[str, Turn]:
    wave = schedule.batches[0]
    is_of_canaries = bool(schedule.canaries) and not schedule.urgent
    wave_number = 0 if is_of_canaries else last_wave + 1
    entry_ids = _enter_wave(draft, fleet, needs, wave)
    turns = {}
    for candidate in wave:
        name = candidate.host.name
        turns[name] = _turn(draft.log, fleet, candidate, wave_number, entry_ids.get(name, ""))
    return turns


def _schedule(fleet: Fleet, needs: Mapping[str, Need], waves: Waves) -> Schedule:
    """An earlier release goes out last, since a canary that passes may yet free the declared one."""
    everyone = []
    first = []
    for name in fleet.within_reach:
        need = needs[name]
        if need.candidate is None:
            continue
        everyone.append(need.candidate)
        if need.is_forward or need.candidate.cannot_wait:
            first.append(need.candidate)

    if fleet.run.changes_hosts and len(first) < len(everyone):
        schedule = waves.schedule(first)
        if schedule.batches:
            return schedule
    return waves.schedule(everyone)


def _without_turns(fleet: Fleet, needs: Mapping[str, Need], waves: Waves) -> dict[str, Need]:
    """At a run's end, a host that still needs an order is held."""
    left = dict(needs)
    for name, need in needs.items():
        if need.candidate:
            hold = waves.group_hold(fleet.inventory[name]) or Hold("the run ended before its turn", may_end=True)
            left[name] = need._replace(candidate=None, hold=need.hold or hold)
    return left


def _orders_ahead(fleet: Fleet, needs: Mapping[str, Need], schedule: Schedule) -> dict[str, Order]:
    """The orders of the wave after the next that have much to send."""
    if schedule.urgent or schedule.canaries:  # nothing travels before the canaries have proved it
        return {}
    if len(schedule.waves) < 2:
        return {}
    orders = {}
    for candidate in schedule.waves[1]:
        name = candidate.host.name
        state = fleet.states[name]
        has_much_to_get = state.plan.bytes_to_send > LARGE_BYTES or state.plan.downloads
        if needs[name].is_forward and has_much_to_get and state.pulled is None:
            orders[name] = candidate.order
    return orders


# The assignment.


def _verdicts(log: Log, fleet: Fleet, needs: Mapping[str, Need], waves: Waves) -> dict[str, Verdict]:
    verdicts = {name: judge(log, fleet, name, needs.get(name)) for name in fleet.states}
    if waves.has_halted:
        return {name: verdict.replace(is_awaited=False) for name, verdict in verdicts.items()}
    return verdicts


def _forecast(log: Log, fleet: Fleet, needs: Mapping[str, Need], waves: Waves, schedule: Schedule) -> Assignment:
    """What a run that changes nothing says that a real one would do."""
    canaries = [candidate.host.name for batch in schedule.canaries for candidate in batch]
    sizes = [len(batch) for batch in (*schedule.urgent, *schedule.waves)]
    return Assignment([], _verdicts(log, fleet, needs, waves), canaries=canaries, waves=sizes)


def _next_step(draft: Draft, fleet: Fleet, needs: Mapping[str, Need], waves: Waves, schedule: Schedule) -> Assignment:
    """The errands that cannot wait, or else the next wave, or else the last errands."""
    batches = len(schedule.batches)
    if fleet.run.is_over or not batches:
        verdicts = _verdicts(draft.log, fleet, _without_turns(fleet, needs, waves), waves)
    else:
        verdicts = _verdicts(draft.log, fleet, needs, waves)
    if fleet.run.is_over:
        return Assignment(draft.entries, verdicts)

    errands = errands_before_a_wave(draft.log, fleet, needs, waves)
    if errands or not batches:
        lacking = lacking_entries(draft.log, fleet)
        errands = errands or last_errands(fleet, needs) or lacking
        return Assignment(draft.entries, verdicts, errands=errands, lacking=lacking, batches=batches + 1)

    turns = _begin_next_wave(draft, fleet, needs, schedule, waves.last_wave)
    ahead = _orders_ahead(fleet, needs, schedule)
    lacking = lacking_entries(draft.log, fleet)
    return Assignment(draft.entries, verdicts, turns=turns, ahead=ahead, lacking=lacking, batches=batches)


def assign(log: Log, inventory: Mapping[str, Host], states: Mapping[str, HostState], run: Run) -> Assignment:
    """``inventory`` has every host of the fleet, and ``states`` those of the run."""
    fleet = Fleet(inventory, states, run)
    draft = Draft(log, run.id, run.when)
    take_over(draft, fleet)
    if run.operation != Operation.ROLLBACK:
        join(draft, fleet)
    enter_turns(draft, fleet)
    try:
        _enter_decisions(draft, fleet)
    except FleetError as refusal:
        if run.operation != Operation.AUDIT:
            return _refused(draft, fleet, refusal)
        fleet = _with_warning(fleet, refusal.message)
    enter_findings(draft, fleet)
    enter_health(draft, fleet)

    needs, waves = find_needs(draft, fleet)
    schedule = _schedule(fleet, needs, waves)
    if not run.changes_hosts:
        return _forecast(draft.log, fleet, needs, waves, schedule)
    return _next_step(draft, fleet, needs, waves, schedule)
