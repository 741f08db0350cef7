# GNU General Public License v3.0+ (see COPYING)
"""One job, from its request to its result."""

from __future__ import annotations

import contextlib
import traceback
from typing import Any

from .._board import clocks
from .._engines.job import Model
from .._engines.staleness import Verdict
from .._errors import FleetError, explain
from .._store import boot_unit
from .._store.inspection import Inspection
from .._store.jobs import JobFiles
from .._store.releases import create_release, live_release
from .._store.survey import survey
from .._system.busy import require_idle
from .._system.download import download, public_url
from .._system.files import make_directory
from .._tensorrt import packages
from .._tensorrt.probe import require_working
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


def _change_packages(context: Context, seen: Inspection, wish: dict[str, Any]) -> Inspection:
    upgrade = Upgrade(context.store.packages, wish["lock_timeout"])
    upgrade.require_staged(wish["version"])
    held = [name for name, package in packages.family(seen.packages).items() if package.held]
    context.report(None, f"installing TensorRT {wish['version']}")
    context.state.intend("packages", {"held": held, "lock_timeout": wish["lock_timeout"]})
    upgrade.apply(hold=wish["hold"])
    seen = context.inspect()
    require_working(seen.require_installation())
    return seen


def _is_done(context: Context, seen: Inspection, verdict: Verdict) -> bool:
    """Whether this very job put the engine live before it was interrupted. It matters under force."""
    return verdict.state == "current" and seen.live.engines[verdict.name]["job"] == context.number


def _assemble(context: Context, seen: Inspection) -> dict[str, Engine]:
    engines = {}
    for name, verdict in seen.verdicts.items():
        if verdict.action == "remove":
            continue
        if verdict.action and verdict.model and not _is_done(context, seen, verdict):
            engine = EngineMaker(context, seen, verdict, verdict.model).make()
        else:
            engine = Engine(seen.live.engine(name), seen.live.engines[name])
        record = {**engine.record, "publish": verdict.model.publish} if verdict.model else engine.record
        is_new = engine.path != seen.live.engine(name)
        engines[name] = Engine(engine.path, {**record, "job": context.number} if is_new else record)
    return engines


def _release(context: Context, seen: Inspection, engines: dict[str, Engine]) -> None:
    live, records = seen.live, {name: engine.record for name, engine in engines.items()}
    declared = {name: verdict.model for name, verdict in seen.verdicts.items() if verdict.model}
    recipes = {name: model for name, model in {**live.recipes(), **declared}.items() if name in engines}
    if engines.keys() == live.engines.keys() and all(each.path == live.engine(name) for name, each in engines.items()):
        # The same engines are no new release: a rollback must still find the one before them.
        if engines:
            live.describe(records, recipes)
        switching.publish(context)
        context.state.finish("packages")
        return
    if context.inspect().platform != seen.platform:
        raise FleetError("TensorRT or the power mode changed during the build. Run again.", "changed_meanwhile")
    files = {name: engine.path for name, engine in engines.items() if engine.path.is_file()}
    switching.go_live(context, create_release(context.store, files, records, recipes))


def _build(context: Context) -> None:
    job = context.job
    if job.options.retry:
        context.journal.forgive(before_job=context.number)
        context.state.rejections = []
        context.state.save()
    seen = context.inspect()
    for note in seen.rejection_notes():
        if note["blocks"]:
            raise FleetError(note["message"], "rejected")
    if job.action != "repair":
        context.state.rejections = [each for each in context.state.rejections if job.partial or each in seen.rejections]
        boot_unit.arrange(context.store, job)
    upgrade = job.upgrade if job.upgrade and _installed_tool(seen) != job.upgrade["version"] else None
    _fetch(context, job.models)
    if upgrade or any(verdict.action in ("build", "check") for verdict in seen.verdicts.values()):
        quarantine = seen.quarantine()
        if quarantine:
            raise quarantine
        require_idle(job.options.busy_command)
        conditions.stop_services(context)
        if seen.board["is_jetson"]:
            conditions.lock_clocks(context)
    if upgrade:
        seen = _change_packages(context, seen, upgrade)
    _release(context, seen, _assemble(context, seen))
    if job.upgrade:
        Upgrade(context.store.packages, 0).discard()


def _installed_tool(seen: Inspection) -> str | None:
    return seen.packages[packages.TOOL].version if packages.TOOL in seen.packages else None


def _work(context: Context, clocks_locked: bool) -> None:
    for failure in settle(context):
        if failure.cause != "service":  # an application that does not start may be waiting for these engines
            raise failure
    if clocks_locked and not clocks.are_locked():  # a reboot has come between
        clocks.lock()
    if context.job.action != "rollback":
        _build(context)
    elif previous := context.inspect().rollback_target():
        switching.go_back(context, previous)


def _final_survey(context: Context) -> dict[str, Any] | None:
    job = context.job
    action = "build" if job.action == "rollback" else job.action
    job = job.replace(options=job.options.lasting(), action=action, upgrade=None)
    with contextlib.suppress(FleetError, OSError):
        return survey(Inspection(context.store, job, context.digests), inside_job=True)
    return None


def run_job(context: Context, files: JobFiles) -> None:
    """The caller holds the worker's lock."""
    failures = []
    context.report(None, "started")
    try:
        _work(context, files.read()["clocks_locked"])
    except (FleetError, OSError) as error:
        failures.append(explain(error))
    except Exception as error:  # a fault of ours must still end the job, and give the services back
        traceback.print_exc()
        failures.append(FleetError(f"The worker failed with {error!r}. Please report this as a bug.", "worker"))
    failures += settle(context)
    context.warn(*(later.message for later in failures[1:] if later.message != failures[0].message))
    try:
        tidy(context, succeeded=not failures)
    except (FleetError, OSError) as error:
        context.warn(f"Old files were not pruned: {explain(error).message}")
    outcome = {"action": context.job.action, "failure": failures[0].to_json() if failures else None}
    files.conclude(outcome)
    after = _final_survey(context)
    context.digests.save()
    built = [name for name, record in live_release(context.store).engines.items() if record["job"] == context.number]
    files.finish({**outcome, "warnings": context.warnings, "built": sorted(built), "survey": after})
