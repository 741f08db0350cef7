# GNU General Public License v3.0+ (see COPYING)
"""The order that one host is in need of: of what is declared, or else of the release that it should run."""

from __future__ import annotations

from typing import NamedTuple

from ...module_utils._contract.order import Action, Options, Order
from ...module_utils._errors import Cause
from .entries import Purpose
from .fleet import Fleet
from .hosts import Host, Operation, Turn, device_class, has_tensorrt, is_in_doubt, runs
from .log import HostRelease, Log
from .rollback import engines_before_force
from .silence import has_given_up_its_turn, open_order

# A later round gives such a host another turn.
ABSENCES = (Cause.BUSY, Cause.OFFLINE, Cause.UNREACHABLE, Cause.WINDOW)


class Candidate(NamedTuple):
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
    """Of this run, but for those that an earlier round could not give it, and one that its window has cut short."""
    turns = fleet.state(host).turns
    cut_short = [turn for turn in turns if turn.cause == Cause.WINDOW and turn.round == fleet.run.round]
    if len(cut_short) == 1:  # it may stage, or its job was of an earlier window. A second one ends the trying
        turns = [turn for turn in turns if turn is not cut_short[0]]
    return [turn for turn in turns if turn.round == fleet.run.round or turn.cause not in (*ABSENCES, Cause.UNFINISHED)]


def _has_staged_for_its_window(host: Host, turn: Turn) -> bool:
    return turn.order.action == Action.STAGE and not (host.stages or turn.failure)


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
    """Whether it may be out of service, by a turn of any run."""
    if owes_tasks(log, fleet, host):
        return True
    if has_given_up_its_turn(fleet, host):
        return False
    report, turns = fleet.reports.get(host), fleet.state(host).turns
    if report and report.job_runs:
        return True
    if turns:
        return report is None and turns[-1].cause == Cause.UNREACHABLE
    return any(host in log.progress(step.rollout).open for step in log.recent(host))


def has_rejected_job(log: Log, fleet: Fleet, host: str) -> bool:
    """One that has not ended, so that it may yet switch."""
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
        if runs(host, state, step.release):
            return log.is_rejected(host.name, step)
    return False


def _must_go_back(log: Log, fleet: Fleet, host: Host, step: HostRelease) -> bool:
    if has_rejected_job(log, fleet, host.name):
        return True
    state = fleet.states[host.name]
    if not state.live.models or runs(host, state, step.release):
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
    """For the release that is declared. A run gives a host one such turn."""
    name, plan = host.name, fleet.states[host.name].plan
    turns = [turn for turn in _turns(fleet, name) if not _has_staged_for_its_window(host, turn)]
    if plan.failure or any(turn.is_forward or turn.failure for turn in turns):
        return None
    is_there = fleet.runs_whole(name, offer.release) or (host.stages and fleet.reports[name].staged)
    if is_there and not plan.has_work and not is_in_turn(log, fleet, name):
        return None
    if host.stages:
        return _candidate(log, fleet, host, offer, Order(Options(), action=Action.STAGE))
    action = Action.ACTIVATE if fleet.run.operation == Operation.ACTIVATE else Action.BUILD
    has_run_it = log.has_passed(name, offer) or log.is_stable(name, offer)
    goes_back = has_run_it and not plan.builds and _must_go_back(log, fleet, host, offer)
    return _candidate(
        log, fleet, host, offer, Order(Options(), action=action, goes_back=goes_back, upgrade=plan.upgrade)
    )


def _switches(fleet: Fleet, candidate: Candidate) -> bool:
    name = candidate.host.name
    if fleet.reports[name].needs_repair or not fleet.runs_whole(name, candidate.step.release):
        return True
    return candidate.order.action != Action.REPAIR and bool(fleet.states[name].plan.builds)


def as_its_window_allows(log: Log, fleet: Fleet, candidate: Candidate) -> Candidate | None:
    """Outside its window a host may stage, or do what leaves the application alone. None if it must wait."""
    host, order = candidate.host, candidate.order
    if host.window is None or candidate.cannot_wait:
        return candidate
    if fleet.is_in_window(host):
        return candidate._replace(order=order.replace(window_closes=host.window.around(fleet.now).closes.timestamp()))

    state, report = fleet.states[host.name], fleet.reports[host.name]
    has_tasks = host.has_tasks_before or host.has_tasks_after  # they may take the robot out of service
    if has_tasks or state.plan.needs_window or is_in_turn(log, fleet, host.name):
        return None
    closed = order.replace(window_closes=0)
    if candidate.stages or not _switches(fleet, candidate):
        return candidate._replace(order=closed)
    has_tried = any(turn.order.action == Action.STAGE for turn in _turns(fleet, host.name))
    if order.action != Action.BUILD or report.staged or has_tried:
        return None
    return candidate._replace(order=closed.replace(action=Action.STAGE))


def lags(log: Log, fleet: Fleet, host: Host, step: HostRelease) -> bool:
    """Whether it runs neither that release nor a later one."""
    state = fleet.states[host.name]
    for later in log.timeline(host.name):
        if runs(host, state, later.release) and not log.is_rejected(host.name, later):
            return False
        if later.rollout == step.rollout:
            break
    return True


def _may_build(fleet: Fleet, host: Host) -> bool:
    return fleet.run.operation not in (Operation.ROLLBACK, Operation.ACTIVATE) and not host.stages


def _going_back(log: Log, fleet: Fleet, host: Host, step: HostRelease) -> Candidate | None:
    if host.stages:
        return None
    if engines := engines_before_force(log, fleet, host.name):
        order = Order(Options(), action=Action.ROLLBACK, goes_back=True, engines=engines)
        return _candidate(log, fleet, host, step, order) if runs(host, fleet.states[host.name], step.release) else None
    if not _must_go_back(log, fleet, host, step):
        return None
    action = Action.REPAIR if _may_build(fleet, host) else Action.ROLLBACK
    return _candidate(log, fleet, host, step, Order(Options(), action=action, goes_back=True))


def _catching_up(log: Log, fleet: Fleet, host: Host, step: HostRelease, *, with_maintenance: bool) -> Candidate | None:
    report, state = fleet.reports[host.name], fleet.states[host.name]
    can_install = fleet.run.operation == Operation.PROVISION and not state.live.models
    if report.job_runs or not (has_tensorrt(report, step.release) or can_install):
        return None
    if runs(host, state, step.release):
        has_work = report.needs_repair or (with_maintenance and state.plan.has_maintenance)
        may_go = has_work and fleet.run.operation not in (Operation.ROLLBACK, Operation.ACTIVATE)
    else:
        may_go = lags(log, fleet, host, step) and _may_build(fleet, host)
    return _candidate(log, fleet, host, step, Order(Options(), action=Action.REPAIR)) if may_go else None


def as_ordered(log: Log, fleet: Fleet, host: Host) -> Candidate | None:
    """Of a host that pulls, for the order that it has yet to do."""
    if (order := open_order(fleet, host.name)) is None:
        return None
    step = next((step for step in log.recent(host.name) if step.rollout == order.rollout), None)
    return _candidate(log, fleet, host, step, order) if step else None


def ending_its_turn(log: Log, fleet: Fleet, host: Host) -> Candidate | None:
    """With an order that changes nothing."""
    if fleet.states[host.name].turns or fleet.reports[host.name].job_runs or not is_in_turn(log, fleet, host.name):
        return None
    step = HostRelease("", fleet.states[host.name].live, None)
    order = Order(Options(), action=Action.REPAIR, partial=True)
    return Candidate(host, step, order, "", is_move=False, is_empty=False, cannot_wait=True)


def fallback(log: Log, fleet: Fleet, host: Host, offer: HostRelease | None, *, is_held: bool) -> Candidate | None:
    """For a host that does not get what is declared now. A run gives a host one such turn."""
    for turn in _turns(fleet, host.name):
        if not turn.is_forward or turn.cause in ABSENCES or is_in_doubt(turn.failure):
            return None
    if fleet.reports[host.name].busy:
        return None
    step = fleet.should_run(log, host.name, but=offer.rollout if offer else None)
    found = _going_back(log, fleet, host, step) if step else None
    if step and not found and (offer is None or step.rollout != offer.rollout):
        is_at_rest = not (is_held or fleet.states[host.name].turns or fleet.states[host.name].plan.failure)
        found = _catching_up(log, fleet, host, step, with_maintenance=is_at_rest)
    return found or ending_its_turn(log, fleet, host)
