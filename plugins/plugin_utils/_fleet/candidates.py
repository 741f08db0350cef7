# GNU General Public License v3.0+ (see COPYING)
"""The order that one host is in need of: of what is declared, or else of the release that it should run."""

from __future__ import annotations

from typing import NamedTuple

from ...module_utils._contract.order import Action, Options, Order
from ...module_utils._errors import Cause
from .entries import Purpose
from .fleet import Fleet
from .hosts import Host, Operation, Turn, device_class, has_tensorrt, is_in_doubt, runs_release
from .log import HostRelease, Log
from .rollback import engines_before_force
from .silence import has_given_up_its_turn, open_order

# After one of these causes, a later round gives the host another turn.
ABSENCES = (Cause.BUSY, Cause.OFFLINE, Cause.UNREACHABLE, Cause.WINDOW)
_ONLY_SWITCHING = (Operation.ROLLBACK, Operation.ACTIVATE)  # these operations build nothing


class Candidate(NamedTuple):
    """A host, with the order that it would get in its turn."""

    host: Host
    step: HostRelease
    order: Order
    device_class: str
    is_move: bool  # the host has not passed this release before
    is_empty: bool  # it has no engines
    cannot_wait: bool  # it goes back, or only ends a turn, so it has no canary and nothing holds it

    @property
    def stages(self) -> bool:
        return self.order.action == Action.STAGE


def _turns(fleet: Fleet, host: str) -> list[Turn]:
    """The host's turns in this run that count. One that an absence or its window has cut short may be given again."""
    this_round = fleet.run.round
    turns = fleet.state(host).turns
    cut_short = [turn for turn in turns if turn.cause == Cause.WINDOW and turn.round == this_round]
    if len(cut_short) == 1:  # it may stage, or its job was of an earlier window. A second one ends the trying
        turns = [turn for turn in turns if turn is not cut_short[0]]
    return [turn for turn in turns if turn.round == this_round or turn.cause not in (*ABSENCES, Cause.UNFINISHED)]


def _has_staged_for_its_window(host: Host, turn: Turn) -> bool:
    return turn.order.action == Action.STAGE and not host.stages and not turn.failure


def turn_failure(fleet: Fleet, host: str) -> Turn | None:
    return next((turn for turn in _turns(fleet, host) if turn.failure), None)


def owes_tasks(log: Log, fleet: Fleet, host: str) -> bool:
    """Whether a turn has begun, and the operator's tasks after it have not finished."""
    if turns := _turns(fleet, host):
        return not turns[-1].is_over
    report = fleet.reports.get(host)
    if report and report.in_turn:
        return True
    return any(host in log.progress(step.rollout).owing for step in log.recent(host))


def is_in_turn(log: Log, fleet: Fleet, host: str) -> bool:
    """Whether the host may be out of service, by a turn of any run."""
    if owes_tasks(log, fleet, host):
        return True
    if has_given_up_its_turn(fleet, host):
        return False
    report = fleet.reports.get(host)
    if report and report.job_runs:
        return True
    if turns := fleet.state(host).turns:
        return report is None and turns[-1].cause == Cause.UNREACHABLE
    return any(host in log.progress(step.rollout).open for step in log.recent(host))


def has_rejected_job(log: Log, fleet: Fleet, host: str) -> bool:
    """Whether the host has a job for a rejected release that has not ended, so that it may yet switch."""
    report = fleet.reports[host]
    if report.receipt is None or report.receipt_outcome is not None:
        return False
    if report.receipt.rollout in log.rejected_rollouts:
        return True
    ordered = (step for step in log.recent(host) if step.rollout == report.receipt.rollout)
    return any(log.is_rejected(host, step) for step in ordered)


def runs_rejected(log: Log, fleet: Fleet, host: Host) -> bool:
    state = fleet.states[host.name]
    if log.objections(host.name, state.live):
        return True
    for step in log.timeline(host.name):
        if runs_release(host, state, step.release):
            return log.is_rejected(host.name, step)
    return False


def _must_go_back(log: Log, fleet: Fleet, host: Host, step: HostRelease) -> bool:
    if has_rejected_job(log, fleet, host.name):
        return True
    state = fleet.states[host.name]
    if not state.live.models or runs_release(host, state, step.release):
        return False
    was_named = step.began is not None and step.began.purpose == Purpose.ROLLBACK
    return was_named or runs_rejected(log, fleet, host)


def _candidate(log: Log, fleet: Fleet, host: Host, step: HostRelease, order: Order) -> Candidate:
    return Candidate(
        host,
        step,
        order.replace(release=step.release, rollout=step.rollout),
        device_class(fleet.platforms[host.name], step.release),
        is_move=not log.has_passed(host.name, step),
        is_empty=not fleet.states[host.name].live.models,
        cannot_wait=order.goes_back,
    )


def forward(log: Log, fleet: Fleet, host: Host, offer: HostRelease) -> Candidate | None:
    """The candidate for the release that is declared. A run gives a host one such turn."""
    name = host.name
    plan = fleet.states[name].plan
    turns = [turn for turn in _turns(fleet, name) if not _has_staged_for_its_window(host, turn)]
    has_had_its_turn = any(turn.is_forward or turn.failure for turn in turns)
    if plan.failure or has_had_its_turn:
        return None
    has_staged_as_asked = host.stages and fleet.reports[name].staged
    is_there = fleet.runs_whole(name, offer.release) or has_staged_as_asked
    if is_there and not plan.has_work and not is_in_turn(log, fleet, name):
        return None

    if host.stages:
        return _candidate(log, fleet, host, offer, Order(Options(), action=Action.STAGE))
    action = Action.ACTIVATE if fleet.run.operation == Operation.ACTIVATE else Action.BUILD
    is_known_to_work = log.has_passed(name, offer) or log.is_stable(name, offer)
    goes_back = is_known_to_work and not plan.builds and _must_go_back(log, fleet, host, offer)
    order = Order(Options(), action=action, goes_back=goes_back, upgrade=plan.upgrade)
    return _candidate(log, fleet, host, offer, order)


def _would_switch(fleet: Fleet, candidate: Candidate) -> bool:
    name = candidate.host.name
    if fleet.reports[name].needs_repair or not fleet.runs_whole(name, candidate.step.release):
        return True
    return candidate.order.action != Action.REPAIR and bool(fleet.states[name].plan.builds)


def _outside_its_window(log: Log, fleet: Fleet, candidate: Candidate) -> Candidate | None:
    """Outside its window a host may stage, or do what leaves the application alone."""
    host = candidate.host
    has_tasks = host.has_tasks_before or host.has_tasks_after  # they may take the robot out of service
    if has_tasks or fleet.states[host.name].plan.needs_window or is_in_turn(log, fleet, host.name):
        return None
    order = candidate.order.replace(window_closes=0)
    if candidate.stages or not _would_switch(fleet, candidate):
        return candidate._replace(order=order)

    has_tried_to_stage = any(turn.order.action == Action.STAGE for turn in _turns(fleet, host.name))
    if order.action != Action.BUILD or fleet.reports[host.name].staged or has_tried_to_stage:
        return None
    return candidate._replace(order=order.replace(action=Action.STAGE))


def as_its_window_allows(log: Log, fleet: Fleet, candidate: Candidate) -> Candidate | None:
    """The candidate with the order that its window allows now. None if it must wait."""
    host = candidate.host
    if host.window is None or candidate.cannot_wait:
        return candidate
    if not fleet.is_in_window(host):
        return _outside_its_window(log, fleet, candidate)
    closes = host.window.around(fleet.now).closes.timestamp()
    return candidate._replace(order=candidate.order.replace(window_closes=closes))


def lags(log: Log, fleet: Fleet, host: Host, step: HostRelease) -> bool:
    """Whether the host runs neither that release nor a later one."""
    state = fleet.states[host.name]
    for later in log.timeline(host.name):
        if runs_release(host, state, later.release) and not log.is_rejected(host.name, later):
            return False
        if later.rollout == step.rollout:
            break
    return True


def _may_build(fleet: Fleet, host: Host) -> bool:
    return fleet.run.operation not in _ONLY_SWITCHING and not host.stages


def _going_back(log: Log, fleet: Fleet, host: Host, step: HostRelease) -> Candidate | None:
    if host.stages:
        return None
    if engines := engines_before_force(log, fleet, host.name):
        if not runs_release(host, fleet.states[host.name], step.release):
            return None
        order = Order(Options(), action=Action.ROLLBACK, goes_back=True, engines=engines)
        return _candidate(log, fleet, host, step, order)
    if not _must_go_back(log, fleet, host, step):
        return None
    action = Action.REPAIR if _may_build(fleet, host) else Action.ROLLBACK
    return _candidate(log, fleet, host, step, Order(Options(), action=action, goes_back=True))


def _catching_up(log: Log, fleet: Fleet, host: Host, step: HostRelease, *, with_maintenance: bool) -> Candidate | None:
    report = fleet.reports[host.name]
    state = fleet.states[host.name]
    if report.job_runs:
        return None
    can_install = fleet.run.operation == Operation.PROVISION and not state.live.models
    if not has_tensorrt(report, step.release) and not can_install:
        return None

    if runs_release(host, state, step.release):
        has_maintenance = with_maintenance and state.plan.has_maintenance
        has_work = report.needs_repair or has_maintenance
        may_go = has_work and fleet.run.operation not in _ONLY_SWITCHING
    else:
        may_go = lags(log, fleet, host, step) and _may_build(fleet, host)
    if not may_go:
        return None
    return _candidate(log, fleet, host, step, Order(Options(), action=Action.REPAIR))


def as_ordered(log: Log, fleet: Fleet, host: Host) -> Candidate | None:
    """The candidate for the order that a host which pulls has yet to do."""
    order = open_order(fleet, host.name)
    if order is None:
        return None
    step = next((step for step in log.recent(host.name) if step.rollout == order.rollout), None)
    return _candidate(log, fleet, host, step, order) if step else None


def ending_its_turn(log: Log, fleet: Fleet, host: Host) -> Candidate | None:
    """The candidate that only ends the turn which another run began, with an order that changes nothing."""
    if fleet.states[host.name].turns or fleet.reports[host.name].job_runs:
        return None
    if not is_in_turn(log, fleet, host.name):
        return None
    step = HostRelease(rollout="", release=fleet.states[host.name].live, began=None)
    order = Order(Options(), action=Action.REPAIR, partial=True)
    return Candidate(host, step, order, device_class="", is_move=False, is_empty=False, cannot_wait=True)


def _for_what_it_should_run(
    log: Log, fleet: Fleet, host: Host, offer: HostRelease | None, *, is_held: bool
) -> Candidate | None:
    offered_rollout = offer.rollout if offer else None
    step = fleet.should_run(log, host.name, but=offered_rollout)
    if step is None:
        return None
    if going_back := _going_back(log, fleet, host, step):
        return going_back
    if step.rollout == offered_rollout:
        return None
    state = fleet.states[host.name]
    is_at_rest = not (is_held or state.turns or state.plan.failure)
    return _catching_up(log, fleet, host, step, with_maintenance=is_at_rest)


def fallback(log: Log, fleet: Fleet, host: Host, offer: HostRelease | None, *, is_held: bool) -> Candidate | None:
    """The candidate of a host that does not get what is declared now. A run gives a host one such turn."""
    turns = _turns(fleet, host.name)
    has_had_its_turn = any(not turn.is_forward for turn in turns)
    is_out_of_touch = any(turn.cause in ABSENCES or is_in_doubt(turn.failure) for turn in turns)
    if has_had_its_turn or is_out_of_touch or fleet.reports[host.name].busy:
        return None
    return _for_what_it_should_run(log, fleet, host, offer, is_held=is_held) or ending_its_turn(log, fleet, host)
