# GNU General Public License v3.0+ (see COPYING)
"""The watcher: it asks the application until the live release has passed its probation, or takes that release off."""

from __future__ import annotations

import sys
from functools import partial
from typing import Iterable

from .._agent import health
from .._board import sensors
from .._contract.health import Condition, Health, PriorHealth
from .._contract.order import Options, Order
from .._contract.report import EngineState
from .._engines.tally import Tally
from .._errors import Cause, FleetError, failures_of
from .._store.contents import StoreContents
from .._store.layout import Store
from .._store.probation import keep_tally, read_tally
from .._store.room import RESERVE_BYTES, make_room
from .._store.state import Pending, ProbationTerms
from .._system import systemd
from .._system.busy import require_idle
from . import trial
from .context import Context
from .running import refresh_metrics
from .settling import settle

_LONGEST_BOOT_SECONDS = 600


def _terms(contents: StoreContents, job: int) -> ProbationTerms | None:
    terms = contents.open_probation
    return terms if terms and terms.probation.job == job else None


def _print_failures(failures: list[FleetError]) -> None:
    for failure in failures:
        print(failure.message, file=sys.stderr)


def _is_booting() -> bool:
    return sensors.uptime() < _LONGEST_BOOT_SECONDS and systemd.is_starting()


def _is_busy(options: Options) -> bool:
    """A busy command that breaks may have broken with the application, so only its own word counts."""
    failures = failures_of(lambda: require_idle(options.busy_command))
    return any(failure.cause == Cause.BUSY for failure in failures)


def _can_go_back(context: Context, terms: ProbationTerms) -> bool:
    if terms.way_back is None:
        return False
    device = context.inspect()
    earlier = context.contents.release(terms.way_back.end_at)
    states = [device.judge_alone(earlier, name).state for name in earlier.engines]
    return bool(states) and EngineState.INVALID not in states


def _pass(context: Context, now: Health) -> None:
    state = context.state
    state.probation = None
    if not now.is_unhealthy:
        state.application = state.application.replace(was_unhealthy=False)


def _fail(context: Context, terms: ProbationTerms, evidence: str) -> None:
    state = context.state
    if terms.before == PriorHealth.DOWN:
        state.probation = None
        return
    if _can_go_back(context, terms):
        outlook = "It goes back once it is not busy."
    else:
        outlook = "No earlier engines would load, so these stay live. Mend the application, or ship a fix."
        terms = terms.replace(way_back=None)
    failure = FleetError(f"{evidence} {outlook}", trial.cause_of_failure(terms.before))
    state.probation = terms.replace(probation=terms.probation.replace(failure=failure), evidence=evidence)


def _go_back(context: Context, terms: ProbationTerms) -> None:
    """Once this is saved, whoever settles the store ends at the earlier release."""
    if terms.way_back is None or _is_busy(context.options):
        return
    make_room(context.store, RESERVE_BYTES // 2)
    state = context.state
    failure = trial.reject(context, terms.way_back, terms.before, terms.evidence)
    state.probation = terms.replace(probation=terms.probation.replace(failure=failure, is_open=False))
    state.recent = [name for name in state.recent or [] if name != terms.release]  # no rollback may lead to it
    context.intend(switch=terms.way_back, services=terms.bound or None)


def _conclude(store: Store, tally: Tally, now: Health) -> None:
    context = Context(store, Order(StoreContents(store).options, partial=True))
    terms = _terms(context.contents, tally.job)
    if terms is None:
        return
    symptom = tally.failure(context.options.health_timeout)
    if terms.probation.failure is None and symptom:
        _fail(context, terms, trial.tell_failure(symptom, now))
    elif terms.probation.failure is None or terms.way_back is None:
        _pass(context, now)

    if terms := context.contents.open_probation:
        _go_back(context, terms)
    context.contents.save()
    if context.state.pending != Pending():
        _print_failures(settle(context))
    refresh_metrics(context)


def _is_verdict_due(terms: ProbationTerms, tally: Tally, contents: StoreContents) -> bool:
    if terms.probation.failure is None and tally.failure(contents.options.health_timeout):
        return True
    if terms.probation.failure and terms.way_back:
        return not _is_busy(contents.options)
    return tally.served >= terms.probation.seconds and tally.failing is None


def _look(store: Store, contents: StoreContents) -> Health | None:
    """Returns None while the application's health says nothing of the release: beside a job, or during the boot."""
    if store.worker_runs():
        return None
    now = health.ask(contents.options, contents.state.application.parked)
    if store.worker_runs() or (now.is_unhealthy and _is_booting()):
        return None
    return now


def watch(store: Store, job: int, pauses: Iterable[float]) -> None:
    """Look at the application once after each of the ``pauses``, which are in seconds."""
    tally = read_tally(store, job).in_boot(sensors.boot_id())
    for seconds in pauses:
        contents = StoreContents(store)
        terms = _terms(contents, job)
        if terms is None:
            return
        now = _look(store, contents)
        if now is None:
            tally = tally.paused()
            continue

        tally = tally.after(now, seconds)
        if terms.probation.failure and now.condition == Condition.FAILING:  # with no way back, it may yet pass
            tally = tally.replace(served=0)
        keep_tally(store, tally)
        if _is_verdict_due(terms, tally, contents):
            conclude = partial(_conclude, store, tally, now)
            # If this fails, as on a full disk, the next look tries again.
            _print_failures(failures_of(partial(store.unless_a_job_runs, conclude)))
