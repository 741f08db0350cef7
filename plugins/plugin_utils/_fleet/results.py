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
from .hosts import Turn, counts_against_release, device_class, is_hosts_own, runs_release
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
    """If the host has the release live and nothing else is against it, its probation and its health decide."""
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


def _ending_of_own_turn(fleet: Fleet, host: str, step: HostRelease, turn: Turn) -> _Ending:
    result = _result_of(turn.failure, fleet)
    if result == Result.PASSED and turn.degraded:
        result = Result.DEGRADED
    if turn.cause == Cause.CHANGED_MEANWHILE and turn.job is None:  # its order was never taken
        result = Result.WITHDRAWN
    if result == Result.WITHDRAWN and fleet.runs_whole(host, step.release):
        result = Result.LOST
    owes_tasks = fleet.inventory[host].has_tasks_after and not turn.is_over
    return _Ending(host, step, result, turn.failure, turn.order.wave, owes_tasks)


def _ending_of_silent_host(fleet: Fleet, host: str, step: HostRelease, *, owes_tasks: bool) -> _Ending | None:
    """Only trt_engines_retry gives up on a host that does not answer."""
    if fleet.inventory[host].retries and not fleet.run.has_decided:
        return _Ending(host, step, Result.LOST, owes_tasks=owes_tasks)
    return None


def _ending_of_open_turn(log: Log, fleet: Fleet, host: str, step: HostRelease, wave: WaveBegan) -> _Ending | None:
    """None while the turn may go on. An order that has not come yet may still be on its way."""
    for turn in fleet.state(host).turns:
        if turn.order.wave == wave.id:
            return _ending_of_own_turn(fleet, host, step, turn)

    report = fleet.reports.get(host)
    owes_tasks = fleet.inventory[host].has_tasks_after
    if report is None:
        return _ending_of_silent_host(fleet, host, step, owes_tasks=owes_tasks)
    if report.job_runs:
        return None

    outcome = report.receipt_outcome
    if outcome and report.receipt and report.receipt.wave == wave.id:
        result = _result_of(outcome.failure, fleet)
        owes_tasks = owes_tasks and report.in_turn
        if result == Result.PASSED and owes_tasks:  # they may yet fail
            return None
        if result == Result.PASSED and _is_degraded(report):
            result = Result.DEGRADED
        return _Ending(host, step, result, outcome.failure, wave.id, owes_tasks)

    target = log.target(host)
    is_superseded = target is not None and target.rollout != step.rollout
    if log.is_rejected(host, step) or (wave.stages and is_superseded):
        return _Ending(host, step, Result.LOST, owes_tasks=owes_tasks)
    if fleet.runs_whole(host, step.release) and not (owes_tasks or report.needs_repair):
        return _Ending(host, step, Result.FOUND)
    return None


def _ending_of_probation(log: Log, fleet: Fleet, host: str, step: HostRelease, *, owes_tasks: bool) -> _Ending | None:
    """None while the probation goes on."""
    report = fleet.reports.get(host)
    if report is None:
        return _ending_of_silent_host(fleet, host, step, owes_tasks=owes_tasks)
    if report.job_runs or report.is_switching:
        return None
    probation = report.probation
    if probation and probation.failure and probation.rollout == step.rollout:
        result = _result_of(probation.failure, fleet)
        return _Ending(host, step, result, probation.failure, probation.wave, owes_tasks)
    if not runs_release(fleet.inventory[host], fleet.states[host], step.release):
        return _Ending(host, step, Result.LOST, owes_tasks=owes_tasks)
    result = Result.DEGRADED if _is_degraded(report) else Result.PASSED
    ending = _by_its_application(log, fleet, _Ending(host, step, result, owes_tasks=owes_tasks))
    return None if ending.result == Result.PROBATION else ending


def _unentered_failure(log: Log, fleet: Fleet, host: str, step: HostRelease) -> _Ending | None:
    """The failure of a turn that was lost, or that the log never knew of."""
    report = fleet.reports.get(host)
    if report is None or report.job_runs or log.has_passed(host, step):
        return None
    receipt = report.receipt
    outcome = report.receipt_outcome
    if receipt is None or outcome is None or receipt.rollout != step.rollout:
        return None
    if not counts_against_release(outcome.failure):
        return None
    if any(entry.wave == receipt.wave and entry.host == host for entry in log.all(Failed)):
        return None
    return _Ending(host, step, result=None, failure=outcome.failure, wave=receipt.wave)


def _enter_failure(draft: Draft, fleet: Fleet, ending: _Ending, cause: Cause) -> None:
    log = draft.log
    host = ending.host
    step = ending.step
    if log.has_passed(host, step) or own_failures(log, host, step):  # a repair that fails holds no later run
        return
    progress = log.progress(step.rollout)
    host_class = progress.classes.get(host) or device_class(fleet.platforms[host], step.release)
    stages = host in progress.staged and host not in progress.reached
    is_proven = progress.is_proven(host_class, stages=stages)
    is_proven_degraded = fleet.run.policy.allow_degraded and progress.degraded.get((host_class, stages))
    is_canary = not is_proven and not is_proven_degraded
    allowed = fleet.count(fleet.run.policy.max_failures, step.rollout_size)
    draft.add(
        Failed,
        rollout=step.rollout,
        release=step.release.digest,
        wave=ending.wave,
        host=host,
        device_class=host_class,
        cause=str(cause),
        is_canary=is_canary,
        halts=not is_canary and len(wave_failures(log, host, step.rollout)) >= allowed,
    )


def _disproves(log: Log, fleet: Fleet, ending: _Ending, failed: Failed) -> bool:
    """Whether this turn shows that the cause of the host's earlier failure is gone."""
    if ending.result not in (*RUNS_IT, Result.PROBATION):  # a probation that fails is entered anew
        return False
    progress = log.progress(ending.step.rollout)
    classes = {progress.classes.get(ending.host, failed.device_class)}
    if ending.host in fleet.platforms and ending.host in progress.upgraded:  # it has built with its new TensorRT
        classes.add(device_class(fleet.platforms[ending.host], ending.step.release))
    if failed.is_canary and failed.device_class not in classes:
        return False
    wave = progress.open.get(ending.host)
    has_only_staged = wave is not None and wave.stages
    has_failed_health_check = failed.cause in (Cause.HEALTH, Cause.REJECTED)
    return not (has_only_staged and has_failed_health_check)  # staging runs no health check


def _scores(fleet: Fleet, ended: list[_Ending]) -> list[Score]:
    """The scores of the engines that those turns have made live: each once, however many hosts have it."""
    scores: list[Score] = []
    for ending in ended:
        report = fleet.reports.get(ending.host)
        if report is None or ending.result == Result.FOUND:
            continue
        if fleet.states[ending.host].live.models == ending.step.release.models:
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
    """Whether the store no longer has that wave's order for the host."""
    pulled = fleet.states[host].pulled
    if pulled is None or pulled.turn is None:
        return False
    is_withdrawn = pulled.is_withdrawn and pulled.turn.order.wave == wave.id
    return is_withdrawn or wave.id in pulled.ends


def _ending(log: Log, fleet: Fleet, host: str, step: HostRelease, *, had_turn: bool) -> _Ending | None:
    """What the log has yet to learn of the host in that rollout. ``had_turn`` is about this run, and any rollout."""
    progress = log.progress(step.rollout)
    if wave := progress.open.get(host):
        ending = _ending_of_open_turn(log, fleet, host, step, wave)
        if ending:
            return ending if wave.stages else _by_its_application(log, fleet, ending)
        if had_turn or _is_replaced(fleet, host, wave):  # it may have obeyed
            return _Ending(host, step, Result.LOST)
        return None

    owed_tasks = host in progress.owing
    has_made_up_tasks = owed_tasks and had_turn
    if host in progress.probation:
        ending = _ending_of_probation(log, fleet, host, step, owes_tasks=owed_tasks and not had_turn)
        if ending is None and has_made_up_tasks:
            return _Ending(host, step, Result.PROBATION)
        return ending
    if has_made_up_tasks:
        return _Ending(host, step, Result.WITHDRAWN)
    return _unentered_failure(log, fleet, host, step)


def enter_turns(draft: Draft, fleet: Fleet) -> None:
    log = draft.log
    endings = []
    for host in fleet.in_run():
        had_turn = any(turn.is_over for turn in fleet.states[host.name].turns)
        for step in log.recent(host.name):
            if ending := _ending(log, fleet, host.name, step, had_turn=had_turn):
                endings.append(ending)
    _enter(draft, fleet, endings)


def _finding(log: Log, fleet: Fleet, host: str, step: HostRelease) -> _Ending | None:
    if fleet.runs_whole(host, step.release):
        ending = _by_its_application(log, fleet, _Ending(host, step, Result.FOUND))
        if ending.failure is None:
            return ending
        is_new_failure = ending.result == Result.FAILED and not own_failures(log, host, step)
        return ending if is_new_failure else None

    refusal = fleet.states[host].plan.failure
    if refusal is None or refusal.cause != Cause.REJECTED or own_failures(log, host, step):
        return None
    if fleet.wanted(log, fleet.inventory[host]) != step.release:
        return None
    return _Ending(host, step, result=None, failure=refusal)  # it has had no order, so it takes no place in a ring


def enter_findings(draft: Draft, fleet: Fleet) -> None:
    """Enter the hosts that run their newest release with no order of its rollout, or whose health check refused it."""
    log = draft.log
    endings = []
    for host, report in fleet.reports.items():
        step = log.target(host)
        if step is None or report.job_runs or log.has_passed(host, step):
            continue
        progress = log.progress(step.rollout)
        has_unfinished_turn = report.in_turn or host in progress.open or host in progress.owing
        if has_unfinished_turn or host in progress.probation:
            continue
        if ending := _finding(log, fleet, host, step):
            endings.append(ending)
    _enter(draft, fleet, endings)


def _change_of_health(fleet: Fleet, host: str, progress: RolloutProgress) -> Result | None:
    """The new result of a host that has passed the release that it runs. None if the log is up to date."""
    health = fleet.reports[host].health
    if health is None or health.is_healthy:
        has_recovered = host in progress.unhealthy or host in progress.inconclusive
        return Result.FOUND if has_recovered else None
    if not health.is_unhealthy or host in progress.inconclusive:
        return None
    is_excused_by_retry = fleet.inventory[host].retries and not fleet.states[host].turns
    if health.was_unhealthy or is_excused_by_retry:
        return Result.INCONCLUSIVE
    return None if host in progress.unhealthy else Result.UNHEALTHY


def _releases_it_runs(log: Log, fleet: Fleet, host: str) -> Iterator[HostRelease]:
    """The newest release that the host has passed, and those before it that differ in nothing that it runs."""
    passed = (step for step in log.timeline(host) if log.has_passed(host, step) and not log.is_rejected(host, step))
    return itertools.takewhile(
        lambda step: runs_release(fleet.inventory[host], fleet.states[host], step.release), passed
    )


def enter_health(draft: Draft, fleet: Fleet) -> None:
    """Enter each change of a host's health, so that it stays in force while the host is away.

    Of a rollout that has nobody left to reach, only a recovery is entered.
    """
    log = draft.log
    endings = []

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
