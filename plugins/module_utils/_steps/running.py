# GNU General Public License v3.0+ (see COPYING)
"""One job, from its request to its result."""

from __future__ import annotations

import contextlib
import traceback

from .._agent import metrics, watcher
from .._agent.survey import survey_after
from .._board import clocks
from .._contract.report import Outcome, Report
from .._errors import Cause, FleetError, explain, failures_of
from .._store.jobs import JobFiles
from .context import Context
from .reconcile import reconcile
from .settling import settle, tidy


def _work(context: Context, clocks_locked: bool, until_settled: contextlib.ExitStack) -> None:
    for failure in settle(context):
        # An application that does not start may be waiting for these engines, and this job may move a bad path.
        if failure.cause not in (Cause.SERVICE, Cause.PUBLISH):
            raise failure
    if clocks_locked and not clocks.are_locked():  # a reboot has come between
        clocks.lock()
    reconcile(context, until_settled)


def _survey_now(context: Context) -> Report | None:
    """At boot the application is not asked for its health, since it has yet to start."""
    return survey_after(
        context.store, context.order, context.digests, context.contents, asks_health=not context.at_boot
    )


def _keep_metrics(context: Context, report: Report | None, failure: FleetError | None) -> None:
    if report and (metrics_file := context.options.metrics_file):
        for error in failures_of(lambda: metrics.write(context.store, metrics_file, report, failure)):
            context.warn(f"trt_engines_metrics_file was not written: {error.message}")


def refresh_metrics(context: Context) -> None:
    report = _survey_now(context)
    _keep_metrics(context, report, report.last_failure if report else None)


def _go_on_watching(context: Context) -> None:
    terms = context.contents.open_probation
    if terms is None or context.at_boot:
        return
    if terms.probation.job == context.number:
        context.report(None, f"probation of {terms.probation.seconds} s")
    for failure in failures_of(lambda: watcher.start(context.store, terms.probation.job)):
        context.warn(f"Nothing watches its probation until the next run or boot: {failure.message}")


def _outcome(context: Context, failure: FleetError | None, report: Report | None) -> Outcome:
    records = [*context.contents.live.engines.items(), *context.contents.staged.engines.items()]
    built = {name: record for name, record in records if record.job == context.number}
    degraded = [name for name, record in built.items() if record.degraded]
    return Outcome(failure, context.warnings, sorted(built), report, degraded)


def run_job(context: Context, files: JobFiles) -> None:
    """The caller owns the worker's lock."""
    failures = []
    context.report(None, "started")
    with contextlib.ExitStack() as until_settled:
        try:
            _work(context, files.read().clocks_locked, until_settled)
        except (FleetError, OSError) as error:
            failures.append(explain(error))
        except Exception as error:  # a fault of ours must still end the job, and give the services back
            traceback.print_exc()
            failures.append(FleetError(f"The worker failed with {error!r}. Please report this as a bug.", Cause.WORKER))
        failures += settle(context)

    first_failure = failures[0] if failures else None
    context.warn(*(later.message for later in failures[1:] if later.message != failures[0].message))
    for failure in failures_of(lambda: tidy(context, succeeded=not failures)):
        context.warn(f"Old files were not pruned: {failure.message}")
    report = _survey_now(context)
    _go_on_watching(context)
    _keep_metrics(context, report, first_failure)
    context.digests.save()
    files.finish(_outcome(context, first_failure, report))
