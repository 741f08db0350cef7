# GNU General Public License v3.0+ (see COPYING)
"""One job, from its request to its result."""

from __future__ import annotations

import contextlib
import traceback

from .._agent import boot_unit
from .._agent.inspection import Inspection
from .._agent.survey import survey
from .._board import clocks
from .._builders.choice import builder_of
from .._contract.job import JobAction, Model, PackageUpgrade
from .._contract.survey import EngineAction, EngineState, Outcome, Survey
from .._engines.staleness import Verdict
from .._errors import Cause, FleetError, explain, failures_of
from .._store.jobs import JobFiles
from .._store.releases import create_release, live_release
from .._store.state import PendingPackages
from .._system.busy import require_idle
from .._system.download import download, public_url
from .._system.files import make_directory
from .._tensorrt import packages
from .._tensorrt.upgrade import Upgrade
from . import conditions, switching
from .context import Context
from .making import Engine, EngineMaker
from .settling import settle, tidy


def _fetch(context: Context, models: list[Model]) -> None:
    for model in models:
        if model.url and not context.blobs.has(model.onnx):
            context.report(model.name, f"downloading {public_url(model.url)}")
            make_directory(context.store.files)
            download(model.url, model.url_headers, model.onnx, context.blobs.path(model.onnx))


def _change_packages(context: Context, device: Inspection, wanted: PackageUpgrade) -> Inspection:
    upgrade = Upgrade(context.store.packages, wanted.lock_timeout)
    upgrade.require_staged(wanted.version)
    held = [name for name, package in packages.family(device.packages).items() if package.held]
    context.report(None, f"installing TensorRT {wanted.version}")
    context.state.intend(packages=PendingPackages(held, wanted.lock_timeout))
    upgrade.apply(hold=wanted.hold)
    device = context.inspect()
    builder_of(device.require_installation()).require_working()
    return device


def _is_done(context: Context, device: Inspection, verdict: Verdict) -> bool:
    """Whether this very job put the engine live before it was interrupted. It matters under force."""
    return verdict.state == EngineState.CURRENT and device.live.engines[verdict.name].job == context.number


def _assemble(context: Context, device: Inspection) -> dict[str, Engine]:
    engines = {}
    for name, verdict in device.verdicts.items():
        if verdict.action == EngineAction.REMOVE:
            continue
        if verdict.action and verdict.model and not _is_done(context, device, verdict):
            engine = EngineMaker(context, device, verdict, verdict.model).make()
        else:
            engine = Engine(device.live.engine(name), device.live.engines[name])
        record = engine.record.replace(publish=verdict.model.publish) if verdict.model else engine.record
        is_new = engine.path != device.live.engine(name)
        engines[name] = Engine(engine.path, record.replace(job=context.number) if is_new else record)
    return engines


def _release(context: Context, device: Inspection, engines: dict[str, Engine]) -> None:
    live, records = device.live, {name: engine.record for name, engine in engines.items()}
    declared = {name: verdict.model for name, verdict in device.verdicts.items() if verdict.model}
    recipes = {name: model for name, model in {**live.recipes(), **declared}.items() if name in engines}
    if engines.keys() == live.engines.keys() and all(each.path == live.engine(name) for name, each in engines.items()):
        # The same engines are no new release: a rollback must still find the one before them.
        if engines:
            live.describe(records, recipes)
        switching.publish(context)
        context.state.intend(packages=None)
        return
    if context.inspect().platform != device.platform:
        raise FleetError("TensorRT or the power mode changed during the build. Run again.", Cause.CHANGED_MEANWHILE)
    files = {name: engine.path for name, engine in engines.items() if engine.path.is_file()}
    switching.go_live(context, create_release(context.store, context.state, files, records, recipes))


def _build(context: Context) -> None:
    job = context.job
    if job.options.retry:
        context.journal.forgive(before_job=context.number)
        context.state.rejections = []
        context.state.save()
    device = context.inspect()
    for rejection in (each for each in device.rejections if each.tensorrt):
        raise FleetError(rejection.message, Cause.REJECTED)
    if job.action != JobAction.REPAIR:
        context.state.rejections = [
            each for each in context.state.rejections if job.partial or each in device.rejections
        ]
        boot_unit.arrange(context.store, job)
    upgrade = job.upgrade if job.upgrade and _installed_tool(device) != job.upgrade.version else None
    _fetch(context, job.models)
    if upgrade or any(
        verdict.action in (EngineAction.BUILD, EngineAction.CHECK) for verdict in device.verdicts.values()
    ):
        if quarantine := device.quarantine():
            raise quarantine
        require_idle(job.options.busy_command)
        conditions.stop_services(context)
        if device.board.is_jetson:
            conditions.lock_clocks(context)
    if upgrade:
        device = _change_packages(context, device, upgrade)
    _release(context, device, _assemble(context, device))
    if job.upgrade:
        Upgrade(context.store.packages, 0).discard()


def _installed_tool(device: Inspection) -> str | None:
    return device.packages[packages.TOOL].version if packages.TOOL in device.packages else None


def _work(context: Context, clocks_locked: bool) -> None:
    for failure in settle(context):
        if failure.cause != Cause.SERVICE:  # an application that does not start may be waiting for these engines
            raise failure
    if clocks_locked and not clocks.are_locked():  # a reboot has come between
        clocks.lock()
    if context.job.action != JobAction.ROLLBACK:
        _build(context)
    elif previous := context.inspect().rollback_target():
        switching.go_back(context, previous)


def _final_survey(context: Context) -> Survey | None:
    job = context.job
    job = job.replace(options=job.options.lasting(), action=JobAction.BUILD, upgrade=None)
    with contextlib.suppress(FleetError, OSError):
        return survey(Inspection(context.store, job, context.digests), inside_job=True)
    return None


def run_job(context: Context, files: JobFiles) -> None:
    """The caller holds the worker's lock."""
    failures = []
    context.report(None, "started")
    try:
        _work(context, files.read().clocks_locked)
    except (FleetError, OSError) as error:
        failures.append(explain(error))
    except Exception as error:  # a fault of ours must still end the job, and give the services back
        traceback.print_exc()
        failures.append(FleetError(f"The worker failed with {error!r}. Please report this as a bug.", Cause.WORKER))
    failures += settle(context)
    context.warn(*(later.message for later in failures[1:] if later.message != failures[0].message))
    for failure in failures_of(lambda: tidy(context, succeeded=not failures)):
        context.warn(f"Old files were not pruned: {failure.message}")
    after = _final_survey(context)
    context.digests.save()
    built = [name for name, record in live_release(context.store).engines.items() if record.job == context.number]
    files.finish(Outcome(next(iter(failures), None), context.warnings, sorted(built), after))
