# GNU General Public License v3.0+ (see COPYING)
"""Enter in the log how turns have ended: those of this run, and those that another run did not see out."""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ...module_utils._contract.accuracy import Score
from ...module_utils._contract.report import Report
from ...module_utils._errors import Cause, FleetError
from .entries import Failed, Lifted, Result, WaveBegan, WaveEnded
from .fleet import Fleet
from .hosts import Turn, counts_against_release, device_class, is_hosts_own, runs
from .log import Draft, HostRelease, Log
from .progress import RUNS_IT, RolloutProgress
from .should_run import own_failures, wave_failures


class _Ending(NamedTuple):
    host: str
    step: HostRelease
    result: Result | None  # None if the log has it already
    failure: FleetError | None = None
    wave: str = ""
    owes_tasks: bool = False


def _result_of(failure: FleetError | None, fleet: Fleet) -> Result:
    if failure is None:
        return Result.PASSED
    if counts_against_release(failure):
        return Result.FAILED
    return Result.WITHDRAWN if is_hosts_own(failure, fleet.run.operation) else Result.LOST


def _is_degraded(report: Report) -> bool:
    return any(engine.degraded for engine in report.engines.values())


def _by_its_application(log: Log, fleet: Fleet, ending: _Ending) -> _Ending:
    """Of a host that has the release live, with nothing else against it."""
    report = fleet.reports.get(ending.host)
    if report is None or ending.result not in RUNS_IT:
        return ending
    if probation := report.open_probation:
        if probation.failure:
            return ending._replace(result=_result_of(probation.failure, fleet), failure=probation.failure)
        return ending._replace(result=Result.PROBATION)
    is_excused = ending.host in log.progress(ending.step.rollout).inconclusive
    if report.health and report.is_unhealthy and (report.health.was_unhealthy or is_excused):
        return ending._replace(result=Result.INCONCLUSIVE)
    return ending


def _own_turn(fleet: Fleet, host: str, step: HostRelease, turn: Turn) -> _Ending:
    result = _result_of(turn.failure, fleet)
    if result == Result.PASSED and turn.degraded:
        result = Result.DEGRADED
    if turn.cause == Cause.CHANGED_MEANWHILE and turn.job is None:  # its order was never taken
        result = Result.WITHDRAWN
    if result == Result.WITHDRAWN and fleet.runs_whole(host, step.release):
        result = Result.LOST
    owes_tasks = fleet.inventory[host].has_tasks_after and not turn.is_over
    return _Ending(host, step, result, turn.failure, turn.order.wave, owes_tasks)


def _open_turn(log: Log, fleet: Fleet, host: str, step: HostRelease, wave: WaveBegan) -> _Ending | None:
    """None while it may go on. An order that has not come yet may still be on its way."""
    for turn in fleet.state(host).turns:
        if turn.order.wave == wave.id:
            return _own_turn(fleet, host, step, turn)

    report = fleet.reports.get(host)
    owes_tasks = fleet.inventory[host].has_tasks_after
    if report is None:
        is_given_up = fleet.inventory[host].retries and not fleet.run.has_decided
        return _Ending(host, step, Result.LOST, owes_tasks=owes_tasks) if is_given_up else None
    if report.job_runs:
        return None

    receipt, outcome = report.receipt, report.receipt_outcome
    if receipt and receipt.wave == wave.id and outcome:
        result = _result_of(outcome.failure, fleet)
        owes_tasks = owes_tasks and report.in_turn
        if result == Result.PASSED and owes_tasks:  # they may yet fail
            return None
        if result == Result.PASSED and _is_degraded(report):
            result = Result.DEGRADED
        return _Ending(host, step, result, outcome.failure, wave.id, owes_tasks)

    target = log.target(host)
    if log.is_rejected(host, step) or (target and target.rollout != step.rollout and wave.stages):
        return _Ending(host, step, Result.LOST, owes_tasks=owes_tasks)
    if fleet.runs_whole(host, step.release) and not (owes_tasks or report.needs_repair):
        return _Ending(host, step, Result.FOUND)
    return None


def _after_probation(log: Log, fleet: Fleet, host: str, step: HostRelease, *, owes_tasks: bool) -> _Ending | None:
    """None while it goes on."""
    report = fleet.reports.get(host)
    if report is None:
        is_given_up = fleet.inventory[host].retries and not fleet.run.has_decided
        return _Ending(host, step, Result.LOST, owes_tasks=owes_tasks) if is_given_up else None
    if report.job_runs or report.is_switching:
        return None
    probation = report.probation
    if probation and probation.failure and probation.rollout == step.rollout:
        return _Ending(host, step, _result_of(probation.failure, fleet), probation.failure, probation.wave, owes_tasks)
    if not runs(fleet.inventory[host], fleet.states[host], step.release):
        return _Ending(host, step, Result.LOST, owes_tasks=owes_tasks)
    result = Result.DEGRADED if _is_degraded(report) else Result.PASSED
    ending = _by_its_application(log, fleet, _Ending(host, step, result, owes_tasks=owes_tasks))
    return None if ending.result == Result.PROBATION else ending


def _ended_unseen(log: Log, fleet: Fleet, host: str, step: HostRelease) -> _Ending | None:
    """A turn that was lost, or that the log never knew of."""
    report = fleet.reports.get(host)
    if report is None or report.job_runs or log.has_passed(host, step):
        return None
    receipt, outcome = report.receipt, report.receipt_outcome
    if receipt and outcome and receipt.rollout == step.rollout and counts_against_release(outcome.failure):
        is_entered = any(entry.wave == receipt.wave and entry.host == host for entry in log.all(Failed))
        return None if is_entered else _Ending(host, step, None, outcome.failure, receipt.wave)
    return None


def _enter_failure(draft: Draft, fleet: Fleet, ending: _Ending, cause: Cause) -> None:
    log, host, step = draft.log, ending.host, ending.step
    if log.has_passed(host, step) or own_failures(log, host, step):  # a repair that fails holds no later run
        return
    progress = log.progress(step.rollout)
    own_class = progress.classes.get(host) or device_class(fleet.platforms[host], step.release)
    stages = host in progress.staged and host not in progress.reached
    is_proven = progress.is_proven(own_class, stages=stages)
    is_canary = not (is_proven or (fleet.run.policy.allow_degraded and progress.degraded.get((own_class, stages))))
    allowed = fleet.count(fleet.run.policy.max_failures, len(step.began.releases) if step.began else 0)
    draft.add(
        Failed,
        rollout=step.rollout,
        release=step.release.digest,
        wave=ending.wave,
        host=host,
        device_class=own_class,
        cause=str(cause),
        is_canary=is_canary,
        halts=not is_canary and len(wave_failures(log, host, step.rollout)) >= allowed,
    )


def _disproves(log: Log, fleet: Fleet, ending: _Ending, failed: Failed) -> bool:
    """Whether this turn shows that the cause of the host's earlier failure is gone."""
    if ending.result not in (*RUNS_IT, Result.PROBATION):  # if that fails, it is entered anew
        return False
    progress = log.progress(ending.step.rollout)
    classes = {progress.classes.get(ending.host, failed.device_class)}
    if ending.host in fleet.platforms and ending.host in progress.upgraded:  # it has built with its new TensorRT
        classes.add(device_class(fleet.platforms[ending.host], ending.step.release))
    if failed.is_canary and failed.device_class not in classes:
        return False
    wave = progress.open.get(ending.host)
    # Staging runs no health check.
    return not (wave and wave.stages and failed.cause in (Cause.HEALTH, Cause.REJECTED))


def _scores(fleet: Fleet, ended: list[_Ending]) -> list[Score]:
    """Each once, however many hosts have it."""
    scores: list[Score] = []
    for ending in ended:
        report = fleet.reports.get(ending.host)
        if (
            report
            and ending.result != Result.FOUND
            and fleet.states[ending.host].live.models == ending.step.release.models
        ):
            scores += [score for score in report.scores if score not in scores]
    return scores


def _enter(draft: Draft, fleet: Fleet, endings: list[_Ending]) -> None:
    """Failures first: if this is cut short, the turn is still open, and is ended again."""
    by_rollout = collections.defaultdict(list)
    for ending in endings:
        if ending.failure and counts_against_release(ending.failure):
            _enter_failure(draft, fleet, ending, ending.failure.cause)
        for failed in own_failures(draft.log, ending.host, ending.step):
            if _disproves(draft.log, fleet, ending, failed):
                draft.add(Lifted, entry=failed.id, why=f"{ending.host} has passed")
        if ending.result:
            by_rollout[ending.step.rollout].append(ending)

    for rollout, ended in by_rollout.items():
        results = collections.defaultdict(list)
        for ending in ended:
            results[str(ending.result)].append(ending.host)
        owing = [ending.host for ending in ended if ending.owes_tasks]
        draft.add(WaveEnded, rollout=rollout, results=dict(results), owing=owing, scores=_scores(fleet, ended))


def _is_replaced(fleet: Fleet, host: str, wave: WaveBegan) -> bool:
    """Whether the store no longer holds that wave's order for the host."""
    pulled = fleet.states[host].pulled
    if pulled is None or pulled.turn is None:
        return False
    return wave.id in pulled.ends or (pulled.is_withdrawn and pulled.turn.order.wave == wave.id)


def enter_turns(draft: Draft, fleet: Fleet) -> None:
    log, endings = draft.log, []
    for host in fleet.in_run():
        had_turn = any(turn.is_over for turn in fleet.states[host.name].turns)
        for step in log.recent(host.name):
            progress = log.progress(step.rollout)
            if wave := progress.open.get(host.name):
                ending = _open_turn(log, fleet, host.name, step, wave)
                if ending is None and (had_turn or _is_replaced(fleet, host.name, wave)):  # it may have obeyed
                    ending = _Ending(host.name, step, Result.LOST)
                elif ending and not wave.stages:
                    ending = _by_its_application(log, fleet, ending)
            elif host.name in progress.probation:
                owes_tasks = host.name in progress.owing and not had_turn
                ending = _after_probation(log, fleet, host.name, step, owes_tasks=owes_tasks)
                if ending is None and host.name in progress.owing and had_turn:
                    ending = _Ending(host.name, step, Result.PROBATION)
            elif host.name in progress.owing and had_turn:
                ending = _Ending(host.name, step, Result.WITHDRAWN)
            else:
                ending = _ended_unseen(log, fleet, host.name, step)
            if ending:
                endings.append(ending)
    _enter(draft, fleet, endings)


def enter_findings(draft: Draft, fleet: Fleet) -> None:
    """Hosts that run their newest release with no order of its rollout, or whose health check has refused it."""
    log, endings = draft.log, []
    for host, report in fleet.reports.items():
        step = log.target(host)
        if step is None or report.job_runs or log.has_passed(host, step):
            continue
        progress = log.progress(step.rollout)
        if host in progress.open or host in progress.owing or host in progress.probation or report.in_turn:
            continue
        refusal = fleet.states[host].plan.failure
        is_refused = refusal and refusal.cause == Cause.REJECTED and not own_failures(log, host, step)
        if fleet.runs_whole(host, step.release):
            ending = _by_its_application(log, fleet, _Ending(host, step, Result.FOUND))
            if not ending.failure or (ending.result == Result.FAILED and not own_failures(log, host, step)):
                endings.append(ending)
        elif is_refused and fleet.wanted(log, fleet.inventory[host]) == step.release:
            endings.append(_Ending(host, step, None, refusal))  # it has had no order, so it takes no place in a ring
    _enter(draft, fleet, endings)


def _change_of_health(fleet: Fleet, host: str, progress: RolloutProgress) -> Result | None:
    """Of a host that has passed the release that it runs."""
    health = fleet.reports[host].health
    if health is None or health.is_healthy:
        return Result.FOUND if host in progress.unhealthy or host in progress.inconclusive else None
    if not health.is_unhealthy or host in progress.inconclusive:
        return None
    if health.was_unhealthy or (fleet.inventory[host].retries and not fleet.states[host].turns):
        return Result.INCONCLUSIVE
    return None if host in progress.unhealthy else Result.UNHEALTHY


def _releases_it_runs(log: Log, fleet: Fleet, host: str) -> Iterator[HostRelease]:
    """The newest that it has passed, and those before it that differ in nothing that it runs."""
    passed = (step for step in log.timeline(host) if log.has_passed(host, step) and not log.is_rejected(host, step))
    return itertools.takewhile(lambda step: runs(fleet.inventory[host], fleet.states[host], step.release), passed)


def enter_health(draft: Draft, fleet: Fleet) -> None:
    """So that it holds while the host is away. Of a rollout that has nobody left to reach, nothing need be kept."""
    log, endings = draft.log, []

    @functools.cache
    def is_unfinished(rollout: str) -> bool:
        steps = ((host, step) for host in fleet.inventory for step in log.recent(host) if step.rollout == rollout)
        return any(not log.has_passed(host, step) for host, step in steps)

    for host, report in fleet.reports.items():
        # With engines that do not load, the application says nothing of their release.
        if report.job_runs or report.is_switching or report.in_turn or report.needs_repair:
            continue
        for step in _releases_it_runs(log, fleet, host):
            progress = log.progress(step.rollout)
            result = _change_of_health(fleet, host, progress)
            if result is None or host in progress.open or host in progress.owing:
                break
            if result == Result.FOUND or is_unfinished(step.rollout):
                endings.append(_Ending(host, step, result))
    _enter(draft, fleet, endings)
