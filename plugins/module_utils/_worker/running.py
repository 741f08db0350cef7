# GNU General Public License v3.0+ (see COPYING)
"""One job, from its request to its result."""

from __future__ import annotations

import contextlib
import traceback

from .._agent import boot_unit, metrics
from .._agent.inspection import Inspection
from .._agent.survey import survey
from .._board import clocks
from .._builders.choice import builder_of
from .._contract.history import Ground
from .._contract.job import JobAction, Model, PackageUpgrade
from .._contract.survey import Outcome, Survey
from .._errors import Cause, FleetError, explain, failures_of, not_staged
from .._store.jobs import JobFiles
from .._store.state import PendingPackages
from .._system.apt import Apt
from .._system.busy import require_idle
from .._system.dpkg import upstream_version
from .._system.files import remove
from .._tensorrt import packages
from .._tensorrt.upgrade import Upgrade
from .._tensorrt.versions import VersionSpec
from . import conditions, preflight
from .context import Context
from .releasing import release_declared, roll_back
from .settling import settle, tidy


def _fetch(context: Context, model: Model) -> None:
    def tell(line: str) -> None:
        context.report(model.name, f"downloading {line}")

    if model.url and not context.blobs.has(model.onnx):
        from .._system.download import public_url  # urllib is slow to load, and most jobs need none

        tell(public_url(model.url))
        context.blobs.download(model.onnx, model.url, model.url_headers, tell=tell)


def _change_packages(context: Context, wanted: PackageUpgrade) -> Inspection:
    upgrade = Upgrade(context.store.packages, context.store.kept_packages, Apt(wanted.lock_timeout))
    upgrade.require_staged(wanted.version)
    context.report(None, f"installing TensorRT {wanted.version}")
    context.intend(packages=PendingPackages(upgrade.note_marks(), wanted.lock_timeout))
    upgrade.apply(hold=wanted.hold)
    device = context.inspect()
    VersionSpec(upstream_version(wanted.version)).require(found := device.require_installation())
    builder_of(found).require_working()
    return device


def _build(context: Context, until_settled: contextlib.ExitStack) -> None:
    job, state = context.job, context.state
    if job.options.retry:
        context.journal.forgive(before_job=context.number)
        state.rejections = []
    device = context.inspect()
    for rejection in (each for each in device.rejections if each.tensorrt):
        raise FleetError(rejection.message, Cause.REJECTED)
    if job.action != JobAction.REPAIR:
        # A failed health check counts while its release is declared. A rollback counts until trt_engines_retry.
        state.rejections = [
            each for each in state.rejections if job.partial or each.why != Ground.HEALTH or each in device.rejections
        ]
    context.holdings.save()
    if not context.at_boot:
        if (earlier := context.holdings.options.metrics_file) and earlier != job.options.metrics_file:
            metrics.discard(earlier)
        context.holdings.keep_options(job.options)
        context.warn(*boot_unit.arrange(context.store, job, publishes=bool(device.claims)))
    if job.action == JobAction.ACTIVATE and device.uses_builder():
        raise not_staged(device.uses_builder())
    upgrade = job.upgrade if job.upgrade and _installed_tool(device) != job.upgrade.version else None
    for model in filter(None, (verdict.model for verdict in device.verdicts.values())):
        _fetch(context, model)
    if upgrade or device.uses_builder():
        if quarantine := device.quarantine():
            raise quarantine
        if conditions.take_the_gpu(context, until_settled):
            device = context.inspect()
        preflight.cool_down(context)  # all that takes time and needs no GPU comes while the application still serves
        require_idle(job.options.busy_command)
        if device.board.is_jetson:
            conditions.lock_clocks(context)
        conditions.stop_services(context)
    if upgrade:
        device = _change_packages(context, upgrade)
    release_declared(context, device)
    if job.upgrade:
        Upgrade(context.store.packages, context.store.kept_packages, Apt(0)).finish()
        remove(context.store.source)


def _installed_tool(device: Inspection) -> str | None:
    return device.packages[packages.TOOL].version if packages.TOOL in device.packages else None


def _work(context: Context, clocks_locked: bool, until_settled: contextlib.ExitStack) -> None:
    for failure in settle(context):
        # An application that does not start may be waiting for these engines, and this job may move a bad path.
        if failure.cause not in (Cause.SERVICE, Cause.PUBLISH):
            raise failure
    if clocks_locked and not clocks.are_locked():  # a reboot has come between
        clocks.lock()
    if context.job.action == JobAction.ROLLBACK:
        roll_back(context)
    else:
        _build(context, until_settled)


def _survey_now(context: Context) -> Survey | None:
    job = context.job
    action = JobAction.STAGE if job.action == JobAction.STAGE else JobAction.BUILD
    job = job.replace(options=job.options.lasting(), action=action, upgrade=None)
    with contextlib.suppress(FleetError, OSError):
        return survey(Inspection(context.store, job, context.digests, context.holdings), inside_job=True)
    return None


def _keep_metrics(context: Context, found: Survey | None, failure: FleetError | None) -> None:
    if found and (name := context.options.metrics_file):
        for error in failures_of(lambda: metrics.write(context.store, name, found, failure)):
            context.warn(f"trt_engines_metrics_file was not written: {error.message}")


def refresh_metrics(context: Context) -> None:
    found = _survey_now(context)
    _keep_metrics(context, found, found.last_failure if found else None)


def run_job(context: Context, files: JobFiles) -> None:
    """The caller holds the worker's lock."""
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
    context.warn(*(later.message for later in failures[1:] if later.message != failures[0].message))
    for failure in failures_of(lambda: tidy(context, succeeded=not failures)):
        context.warn(f"Old files were not pruned: {failure.message}")
    after = _survey_now(context)
    _keep_metrics(context, after, next(iter(failures), None))
    context.digests.save()
    records = [*context.holdings.live.engines.items(), *context.holdings.staged.engines.items()]
    built = {name: record for name, record in records if record.job == context.number}
    degraded = [name for name, record in built.items() if record.degraded]
    files.finish(Outcome(next(iter(failures), None), context.warnings, sorted(built), after, degraded))
