# GNU General Public License v3.0+ (see COPYING)
"""From the log, the inventory and the reports: the orders of the next wave, and the entries that say so. Pure."""

from __future__ import annotations

import collections
import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ...module_utils._contract.codec import Record
from ...module_utils._contract.order import Order
from ...module_utils._engines.tally import WAITED_OUT_SECONDS
from ...module_utils._errors import Cause, FleetError
from .beginning import begin, join, lift
from .candidates import Candidate, as_ordered, has_rejected_job
from .copies import Copies
from .entries import Entry, WaveBegan
from .fleet import Fleet
from .hosts import LARGE_BYTES, Host, HostState, Operation, Run, Turn, in_place_of
from .log import Draft, Log
from .needs import Need, needs
from .results import enter_findings, enter_health, enter_turns
from .rollback import roll_back
from .silence import is_overdue
from .takeover import take_over
from .verdicts import AT_REST, Verdict, judge
from .waves import Hold, Schedule, Waves

_UNFINISHED = FleetError("Its turn did not finish. See the tasks above.", Cause.UNFINISHED)


class Errand(Record):
    """What a host is asked outside its turn, while it stays in service."""

    revokes: str | None = None  # the order, by its receipt's name. If the host pulls, that is withdrawn
    prefetches_packages: bool = False
    receives: Order | None = None  # the files of that order, while it waits for its window
    awaits: int | None = None  # the job whose probation is about to end
    # With none of these, it is brought the entries that it lacks.


@dataclass(frozen=True)
class Assignment:
    """It has errands or turns, never both. With neither, the run is at its end."""

    entries: Sequence[Entry]
    verdicts: Mapping[str, Verdict]
    errands: Mapping[str, Errand] = field(default_factory=dict)
    turns: Mapping[str, Turn] = field(default_factory=dict)  # each with its order
    ahead: Mapping[str, Order] = field(default_factory=dict)  # of the wave after, whose files may travel now
    lacking: Collection[str] = ()  # hosts that are to be brought entries before the run ends
    batches: int = 0  # that are yet to come, if every turn goes well
    canaries: Sequence[str] = ()  # these two are only forecast by a run that changes nothing
    waves: Sequence[int] = ()
    refusal: FleetError | None = None

    @functools.cached_property
    def remaining(self) -> list[str]:
        """Nothing that the run may yet decide concerns the other hosts."""
        busy = {*self.errands, *self.turns, *self.ahead, *self.lacking}
        return [name for name, verdict in self.verdicts.items() if name in busy or verdict.status not in AT_REST]


def _require_not_rolled_back(log: Log, fleet: Fleet) -> None:
    """The rollback has the hosts now, and this run must not end as a success."""
    for name, state in fleet.states.items():
        for order in (turn.order for turn in state.turns if turn.is_forward):
            if order.rollout in log.rejected_rollouts or (order.release and log.objections(name, order.release)):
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
    verdicts = {}
    for name, state in fleet.states.items():
        verdict = judge(draft.log, fleet, name, None)
        is_concerned = not (verdict.failure or state.is_skipped) or not fleet.reports
        verdicts[name] = (verdict.failing(refusal) if is_concerned else verdict).replace(is_awaited=False)
    had_turns = any(state.turns for state in fleet.states.values())
    return Assignment(draft.entries if had_turns else [], verdicts, refusal=refusal)


def _with_warning(fleet: Fleet, warning: str) -> Fleet:
    states = {name: state.replace(warnings=[*state.warnings, warning]) for name, state in fleet.states.items()}
    return Fleet(fleet.inventory, states, fleet.run)


def _within_reach(fleet: Fleet) -> list[str]:
    return [name for name in fleet.reports if not fleet.states[name].has_left_the_play]


def _pushed(fleet: Fleet) -> list[str]:
    return [name for name in _within_reach(fleet) if fleet.states[name].pulled is None]


def _lacking_entries(log: Log, fleet: Fleet) -> dict[str, Errand]:
    """A device that has no store yet is not given one for this."""
    turns = (turn for state in fleet.states.values() for turn in state.turns)
    if any(turn.is_forward and turn.cause == Cause.CHANGED_MEANWHILE for turn in turns):
        return {}  # it has lost to another run, which its entries would only alarm
    copies, errands = Copies(log), {}
    for name in _pushed(fleet):
        report = fleet.reports[name]
        if (report.release or report.receipt) and copies.lacks_decisive(report.entries):
            errands[name] = Errand()
    return errands


def _withdrawals(log: Log, fleet: Fleet, found: Mapping[str, Need], waves: Waves) -> dict[str, Errand]:
    """An order that waits in the store is taken back once it would not be given, or if it keeps a group waiting."""
    hosts = set()
    for name in _within_reach(fleet):
        pulled, ordered = fleet.states[name].pulled, as_ordered(log, fleet, fleet.inventory[name])
        if pulled is None or ordered is None or (pulled.is_at_work and not is_overdue(fleet, name)):
            continue
        hold = waves.hold(ordered)
        if hold and not hold.may_end and not found[name].candidate:
            hosts.add(name)
    one_of_each_group = {need.candidate.host.group: need.candidate.host for need in found.values() if need.candidate}
    for host in one_of_each_group.values():
        hosts.update(waves.in_the_way_of(host))
    receipts = {name: fleet.reports[name].receipt for name in sorted(hosts) if not fleet.states[name].was_revoked}
    return {name: Errand(revokes=receipt.name) for name, receipt in receipts.items() if receipt}


def _errands_before(log: Log, fleet: Fleet, candidates: Sequence[Candidate]) -> dict[str, Errand]:
    """A rollback tells every device at once, so that each refuses a run that is still shipping."""
    is_first_of_rollback = fleet.run.operation == Operation.ROLLBACK and not fleet.run.has_decided
    errands = _lacking_entries(log, fleet) if is_first_of_rollback else {}
    for name in _within_reach(fleet):
        receipt = fleet.reports[name].receipt
        if receipt and not fleet.states[name].was_revoked and has_rejected_job(log, fleet, name):
            errands[name] = Errand(revokes=receipt.name)
    if errands or fleet.run.operation != Operation.UPGRADE:
        return errands
    upgrading = [each.host.name for each in candidates if fleet.states[each.host.name].plan.needs_packages]
    return dict.fromkeys(upgrading, Errand(prefetches_packages=True))


def _last_errands(fleet: Fleet, found: Mapping[str, Need]) -> dict[str, Errand]:
    """They keep no host from its turn."""
    errands = {}
    for name in _within_reach(fleet):
        state, probation, waiting = fleet.states[name], fleet.reports[name].open_probation, found[name].awaits_window
        if state.has_had_errand or state.turns or fleet.run.operation == Operation.ROLLBACK:
            continue
        if probation and not (probation.failure or state.pulled) and probation.seconds <= WAITED_OUT_SECONDS:
            errands[name] = Errand(awaits=probation.job)
        elif waiting and state.plan.needs_packages and fleet.run.operation == Operation.UPGRADE:
            errands[name] = Errand(prefetches_packages=True)
        elif waiting and not state.plan.needs_packages and (state.plan.bytes_to_send or state.plan.downloads):
            errands[name] = Errand(receives=waiting.order)
    return errands


def _missed(
    fleet: Fleet, found: Mapping[str, Need], rollout: str, wave: Sequence[Candidate], log: Log
) -> list[str] | None:
    """None unless this is the last wave that the run has for that rollout."""
    going, missed = {candidate.host.name for candidate in wave}, []
    for host in fleet.in_run():
        target, need = log.target(host.name), found.get(host.name)
        if target is None or target.rollout != rollout or host.name in going or log.has_passed(host.name, target):
            continue
        if need and (need.is_forward or need.hold or need.is_outside_the_ring):
            return None
        missed.append(host.name)
    return missed


def _enter_wave(draft: Draft, fleet: Fleet, found: Mapping[str, Need], wave: Sequence[Candidate]) -> dict[str, str]:
    """By host, the id of its entry. A repair is entered only where another run must count it against a limit."""
    alike = collections.defaultdict(list)
    for candidate in wave:
        if candidate.step.rollout and (candidate.is_move or candidate.order.goes_back or candidate.host.group_limit):
            upgrades = found[candidate.host.name].is_forward and fleet.states[candidate.host.name].plan.upgrades
            alike[candidate.step.rollout, candidate.stages, upgrades].append(candidate)
    ids = {}
    for (rollout, stages, upgrades), candidates in alike.items():
        classes = collections.defaultdict(list)
        for candidate in candidates:
            classes[candidate.device_class].append(candidate.host.name)
        is_forward = any(found[candidate.host.name].is_forward for candidate in candidates)
        missed = _missed(fleet, found, rollout, wave, draft.log) if is_forward and not stages else None
        entry = draft.add(
            WaveBegan, rollout=rollout, classes=dict(classes), stages=stages, upgrades=upgrades, missed=missed
        )
        ids.update({candidate.host.name: entry.id for candidate in candidates})
    return ids


def _turn(log: Log, fleet: Fleet, candidate: Candidate, number: int, entry: str) -> Turn:
    order = in_place_of(candidate.order, fleet.reports[candidate.host.name].receipt).replace(
        wave=entry, run=fleet.run.id, is_proven=number > 0, takes_samples=number == 0
    )
    target = log.target(candidate.host.name)
    # A turn that ends in a way that no task can record is so a failure all the same.
    return Turn(
        order, number, candidate.device_class, target.rollout if target else "", fleet.run.round, failure=_UNFINISHED
    )


def _schedule(fleet: Fleet, found: Mapping[str, Need], waves: Waves) -> Schedule:
    """An earlier release goes out last, since a canary that passes may yet free the declared one."""
    reachable = [need for name in _within_reach(fleet) if (need := found[name]).candidate]
    everyone = [need.candidate for need in reachable if need.candidate]
    if not fleet.run.changes_hosts:
        return waves.schedule(everyone)
    first = [need.candidate for need in reachable if need.candidate and (need.is_forward or need.candidate.cannot_wait)]
    schedule = waves.schedule(first)
    return schedule if any(schedule) or len(first) == len(everyone) else waves.schedule(everyone)


def _without_turns(fleet: Fleet, found: Mapping[str, Need], waves: Waves) -> dict[str, Need]:
    """At a run's end, a host that still needs an order is held."""
    left = dict(found)
    for name, need in found.items():
        if need.candidate:
            hold = waves.group_hold(fleet.inventory[name]) or Hold("the run ended before its turn", may_end=True)
            left[name] = need._replace(candidate=None, hold=need.hold or hold)
    return left


def _has_much_to_get(fleet: Fleet, found: Mapping[str, Need], candidate: Candidate) -> bool:
    state = fleet.states[candidate.host.name]
    is_much = state.plan.bytes_to_send > LARGE_BYTES or state.plan.downloads
    return found[candidate.host.name].is_forward and is_much and state.pulled is None


def _verdicts(log: Log, fleet: Fleet, found: Mapping[str, Need], waves: Waves) -> dict[str, Verdict]:
    verdicts = {name: judge(log, fleet, name, found.get(name)) for name in fleet.states}
    if waves.has_halted:
        return {name: verdict.replace(is_awaited=False) for name, verdict in verdicts.items()}
    return verdicts


def assign(log: Log, inventory: Mapping[str, Host], states: Mapping[str, HostState], run: Run) -> Assignment:
    """``inventory`` has every host of the fleet, and ``states`` those of the run."""
    fleet, draft = Fleet(inventory, states, run), Draft(log, run.id, run.when)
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

    found, waves = needs(draft, fleet)
    schedule = _schedule(fleet, found, waves)
    batches = [] if run.is_over else [*schedule.urgent, *schedule.canaries, *schedule.waves]
    if not run.changes_hosts:
        canaries = [candidate.host.name for batch in schedule.canaries for candidate in batch]
        sizes = [len(batch) for batch in (*schedule.urgent, *schedule.waves)]
        return Assignment([], _verdicts(draft.log, fleet, found, waves), canaries=canaries, waves=sizes)

    verdicts = _verdicts(draft.log, fleet, found if batches else _without_turns(fleet, found, waves), waves)
    if run.is_over:
        return Assignment(draft.entries, verdicts)
    forward = [need.candidate for name in _within_reach(fleet) if (need := found[name]).is_forward and need.candidate]
    errands = _errands_before(draft.log, fleet, forward) or _withdrawals(draft.log, fleet, found, waves)
    if errands or not batches:
        errands = errands or _last_errands(fleet, found)
        lacking = _lacking_entries(draft.log, fleet)
        return Assignment(draft.entries, verdicts, errands or lacking, lacking=lacking, batches=len(batches) + 1)

    wave, is_canary = batches[0], not schedule.urgent and bool(schedule.canaries)
    ids = _enter_wave(draft, fleet, found, wave)
    number = 0 if is_canary else waves.last_wave + 1
    turns = {each.host.name: _turn(draft.log, fleet, each, number, ids.get(each.host.name, "")) for each in wave}
    # Nothing travels before the canaries have proved it.
    following = schedule.waves[1:2] if not (schedule.urgent or schedule.canaries) else []
    ahead = {
        each.host.name: each.order for batch in following for each in batch if _has_much_to_get(fleet, found, each)
    }
    lacking = _lacking_entries(draft.log, fleet)
    return Assignment(draft.entries, verdicts, turns=turns, ahead=ahead, lacking=lacking, batches=len(batches))
