# GNU General Public License v3.0+ (see COPYING)
"""The verdict on a host, from its report, the log, and what stands in its way."""

from __future__ import annotations

from ...module_utils._contract.release import Release
from ...module_utils._errors import Cause, FleetError
from .candidates import lags, owes_tasks, runs_rejected, turn_failure
from .changes import describe
from .fleet import Fleet
from .hosts import NO_FAULT, Host, HostState, Operation, PullStatus, Run, has_tensorrt, runs_release
from .log import HostRelease, Log
from .needs import Need
from .silence import is_overdue
from .verdicts import OWES_TASKS, Staleness, Status, Verdict, by_itself, what_to_declare, with_its_application
from .waves import Hold
from .wording import some_versions

# These stand only in the way of what is declared.
_CAN_WAIT = (Cause.BUSY, Cause.NOT_STAGED, Cause.REJECTED, Cause.TENSORRT_VERSION)


def _held(verdict: Verdict, hold: Hold, run: Run) -> Verdict:
    verdict = verdict.replace(is_awaited=hold.may_end)
    if run.operation == Operation.AUDIT:
        return verdict.stale_because(Staleness.WOULD_BE_HELD, hold.why)
    return verdict.because(Status.HELD, hold.why)


def _is_on_its_way(log: Log, fleet: Fleet, host: Host, need: Need) -> bool:
    """For an audit: whether all that is amiss is a rollout that has begun, and has yet to reach the host."""
    offer = need.position.offer
    if offer is None or log.has_passed(host.name, offer) or (offer.began and offer.began.stamp.run == fleet.run.id):
        return False
    is_broken = fleet.reports[host.name].needs_repair or owes_tasks(log, fleet, host.name)
    return not (is_broken or runs_rejected(log, fleet, host))


def _waiting(log: Log, fleet: Fleet, host: Host, need: Need, hold: Hold, verdict: Verdict) -> Verdict:
    if fleet.run.operation == Operation.AUDIT and not _is_on_its_way(log, fleet, host, need):
        return _held(verdict, hold, fleet.run)
    if fleet.run.changes_hosts and need.candidate is None and owes_tasks(log, fleet, host.name):
        return _held(verdict, Hold(OWES_TASKS, may_end=True), fleet.run)
    state = fleet.states[host.name]
    offer = need.position.offer
    status = Status.STAGED if fleet.reports[host.name].staged and offer else Status.WAITING
    changes = _model_changes(state.live, offer.release) if offer else []
    to_send = state.plan.bytes_to_send if need.awaits_window and not state.has_had_errand else 0
    verdict = verdict.replace(is_awaited=True, waits_for=hold.why, changes=changes, bytes_to_send=to_send)
    return verdict.because(status, hold.why)


def _with_turn_to_come(verdict: Verdict, state: HostState, need: Need) -> Verdict:
    if need.candidate is None:
        return verdict
    changes = _model_changes(state.live, need.candidate.step.release)
    verdict = verdict.replace(has_work=True, changes=changes)
    if need.is_forward:
        return verdict.replace(builds=state.plan.builds, bytes_to_send=state.plan.bytes_to_send)
    return verdict


def _model_changes(live: Release, release: Release) -> list[str]:
    return describe(Release(live.models), Release(release.models))


def _is_astray(log: Log, fleet: Fleet, host: Host, step: HostRelease | None) -> bool:
    if step is None or runs_release(host, fleet.states[host.name], step.release):
        return False
    return runs_rejected(log, fleet, host) or lags(log, fleet, host, step)


def _undeclared(host: Host, state: HostState, operation: Operation) -> list[str]:
    """What the device was not asked about: the models outside trt_engines_only, or any in a rollback."""
    if host.only is None and operation != Operation.ROLLBACK:
        return []
    if host.declared is None:
        return ["its declaration cannot be read in full. See `edgefleet validate`"]
    wanted = host.declared.over(state.live)
    if runs_release(host, state, wanted) and state.report and has_tensorrt(state.report, wanted):
        return []
    changes = _model_changes(state.live, wanted) or ["its TensorRT or its power mode"]
    return [f"it is declared to change: {change}" for change in changes]


def _should(step: HostRelease) -> str:
    return f"it should run {some_versions(step.release.versions) or 'no engines'}"


def _left_behind(log: Log, fleet: Fleet, host: Host, need: Need, step: HostRelease) -> Hold | None:
    """Why a host that has no turn to come does not get what it should run. None if it may wait as it is."""
    report = fleet.reports[host.name]
    has_engines = bool(fleet.states[host.name].live.models)
    if report.job_runs:
        return Hold(f"{_should(step)}, and the job of another run has not ended", may_end=True)
    if has_tensorrt(report, step.release):
        return Hold(f"{_should(step)}, which this run cannot give it. Run rebuild_engines")
    if need.is_outside_the_ring and has_engines and not (report.needs_repair or runs_rejected(log, fleet, host)):
        return None
    cure = "upgrade_tensorrt" if has_engines else "provision"
    return Hold(f"{_should(step)} with TensorRT {step.release.tensorrt}, which it lacks. Run {cure}")


def _against_the_declaration(
    fleet: Fleet, host: Host, need: Need, step: HostRelease | None, verdict: Verdict
) -> Verdict:
    state = fleet.states[host.name]
    position = need.position
    if position.objections:
        reasons = verdict.reasons if fleet.reports[host.name].needs_repair else []  # the rest would only repeat it
        cure = what_to_declare(position.objections, step)
        return verdict.replace(reasons=reasons).stale_because(Staleness.ROLLED_BACK, cure)
    if need.is_outside_the_ring and need.candidate is None and not fleet.reports[host.name].needs_repair:
        return verdict.because(Status.WAITING, f"it is outside the ring (rollout_stop_after: {host.ring})")
    if verdict.status == Status.STAGED and position.offer:
        return verdict.replace(changes=_model_changes(state.live, position.offer.release))
    if undeclared := _undeclared(host, state, fleet.run.operation):
        staleness = dict.fromkeys(undeclared, Staleness.OUTSIDE_THIS_RUN)
        return verdict.replace(status=Status.STALE, reasons=[*verdict.reasons, *undeclared], staleness=staleness)
    return verdict


def _pending(fleet: Fleet, host: str, pulled: PullStatus, verdict: Verdict) -> Verdict:
    trouble = pulled.trouble
    if trouble and trouble.cause not in (Cause.BUSY, Cause.DOWNLOAD):
        is_trying = trouble.cause not in (Cause.REFUSED, Cause.STORE) or pulled.issued > pulled.reported
        warnings = [*verdict.warnings, "It has the order to try again"] if is_trying else verdict.warnings
        return verdict.failing(trouble).replace(is_awaited=is_trying, warnings=warnings)
    if pulled.is_withdrawn:
        why = "its order is withdrawn, and it has not reported since"
    elif trouble and trouble.cause == Cause.BUSY:
        why = "it does its order once it is free"
    elif trouble:
        why = trouble.message
    elif is_overdue(fleet, host):
        why = "its report is overdue, so no host waits for it"
    elif pulled.is_at_work:
        why = "it is at work on its order"
    else:
        why = "it has not reported on its order"
    return verdict.replace(reasons=[why], status=Status.PENDING, is_awaited=True)


def _by_its_pulled_order(fleet: Fleet, host: str, need: Need, verdict: Verdict) -> Verdict | None:
    """None if that order, or the lack of one, says nothing of the host."""
    state = fleet.states[host]
    pulled = state.pulled
    if pulled is None or pulled.turn is None:
        return None
    if need.candidate and not (fleet.run.operation == Operation.AUDIT and pulled.is_as_declared):
        return None
    if pulled.turn.is_over:
        has_failed = pulled.turn.cause not in (None, *NO_FAULT) and (need.has_had_it or need.candidate is not None)
        return verdict.failing(pulled.turn.failure) if has_failed and pulled.turn.failure else None
    is_held = need.hold is not None and not need.hold.is_planned and not need.has_had_it
    is_stopped = need.hold is not None and not need.hold.may_end and pulled.is_withdrawn
    is_outdated = pulled.turn.is_forward and not pulled.is_as_declared
    cannot_be_replaced = is_held or state.plan.failure is not None
    if is_stopped or (is_outdated and cannot_be_replaced):
        return None
    return _pending(fleet, host, pulled, verdict)


def _judge_answering(
    log: Log, fleet: Fleet, host: Host, need: Need, step: HostRelease | None, verdict: Verdict
) -> Verdict:
    """``step`` is what it should run."""
    state = fleet.states[host.name]
    report = fleet.reports[host.name]
    run = fleet.run
    position = need.position
    is_astray = _is_astray(log, fleet, host, step)
    is_offered = position.offer is not None and not need.is_outside_the_ring

    refusal = state.plan.failure
    if refusal and (is_offered or refusal.cause not in _CAN_WAIT) and not position.objections:
        return verdict.failing(refusal)
    if report.busy and (is_astray or report.needs_repair or owes_tasks(log, fleet, host.name)):
        return verdict.failing(report.busy)
    if need.hold and need.hold.is_planned:
        return _waiting(log, fleet, host, need, need.hold, verdict)
    if need.hold:
        return _held(verdict, need.hold, run)

    verdict = _against_the_declaration(fleet, host, need, step, verdict)
    if owes_tasks(log, fleet, host.name):
        verdict = verdict.because(Status.STALE, OWES_TASKS)
        if report.job_runs and not need.candidate:
            return _held(verdict, Hold("the job of another run has not ended", may_end=True), run)
    if need.candidate:
        if step and is_astray and not need.is_forward:
            verdict = verdict.because(Status.STALE, _should(step))
        elif verdict.status == Status.CURRENT:
            verdict = verdict.because(Status.STALE, "a turn that it began has not ended")
        return _with_turn_to_come(verdict, state, need)

    is_left_broken = need.is_outside_the_ring and report.needs_repair
    if step and (is_astray or is_left_broken) and verdict.status != Status.STAGED:
        hold = _left_behind(log, fleet, host, need, step)
        return _held(verdict, hold, run) if hold else verdict
    if is_left_broken and step is None:
        why = "what it runs must be repaired, and is no release that it should run. Widen the ring"
        return _held(verdict, Hold(why), run)
    if position.objections and not state.live.models:
        return _held(verdict, Hold(what_to_declare(position.objections, step)), run)
    if run.operation == Operation.ROLLBACK and step is None and runs_rejected(log, fleet, host):
        why = "What it runs is rejected, and it has no earlier release. It keeps its engines: declare another version."
        return verdict.failing(FleetError(why, Cause.NO_PREVIOUS_RELEASE))
    return verdict


def _with_its_pulled_turn(state: HostState, run: Run) -> HostState:
    """What a host that pulls has built is told by the run that learns of it."""
    pulled = state.pulled
    if pulled is None or pulled.turn is None or not pulled.turn.is_over:
        return state
    if pulled.is_news or pulled.turn.order.run == run.id:
        return state.replace(turns=[pulled.turn, *state.turns])
    return state


def judge(log: Log, fleet: Fleet, name: str, need: Need | None) -> Verdict:
    """``need`` is None for a host that does not answer."""
    state = fleet.states[name]
    verdict = by_itself(_with_its_pulled_turn(state, fleet.run))
    if state.is_skipped:
        return verdict
    offer = need.position.offer if need and need.is_outside_the_ring else None
    step = fleet.should_run(log, name, but=offer.rollout if offer else None)
    verdict = verdict.replace(should_run=step.release.versions if step else None)
    if (turn := turn_failure(fleet, name)) and turn.failure:
        later_turns = state.turns[state.turns.index(turn) + 1 :]
        later_failures = [later.failure.message for later in later_turns if later.failure]
        verdict = verdict.replace(warnings=[*verdict.warnings, *later_failures]).failing(turn.failure)
        return verdict.replace(is_awaited=True) if turn.cause == Cause.UNFINISHED else verdict
    if state.silence:
        return verdict.failing(state.silence)
    if state.pulled:
        verdict = verdict.replace(report_age=max(0, round(fleet.seconds_since(state.pulled.reported))))
    if need:
        pulled = _by_its_pulled_order(fleet, name, need, verdict)
        verdict = pulled or _judge_answering(log, fleet, fleet.inventory[name], need, step, verdict)
    return with_its_application(verdict, state.report)
