# GNU General Public License v3.0+ (see COPYING)
"""From the verdicts to a release that is staged or live."""

from __future__ import annotations

from .._agent.inspection import Inspection
from .._agent.way_back import way_back
from .._contract.history import Reason
from .._contract.job import Job, JobAction
from .._contract.survey import EngineAction, EngineState
from .._engines.staleness import Verdict
from .._errors import Cause, FleetError
from .._store.releases import Release
from . import switching
from .assembling import Engine, describe_release, release_with, restore_companions
from .context import Context
from .making import EngineMaker


def _engine(context: Context, device: Inspection, verdict: Verdict) -> Engine:
    name, model = verdict.name, verdict.model
    if not model:
        return Engine.of(device.live, name)
    # Under force, this very job may have put the engine live before it was interrupted.
    is_done = verdict.state == EngineState.CURRENT and device.live.engines[name].job == context.number
    if is_done or name not in device.uses_builder():
        return Engine.of(device.source(verdict), name).declared_as(model)
    engine = EngineMaker(context, device, verdict, model).make()
    is_new = engine.path != device.source(verdict).file(name)
    return Engine(engine.path, engine.record.replace(job=context.number) if is_new else engine.record).declared_as(
        model
    )


def _reason(job: Job, old: Release, new: Release) -> Reason:
    before, after = ({name: record.identity for name, record in each.engines.items()} for each in (old, new))
    if job.upgrade or job.after_jetpack is not None:
        return Reason.UPGRADE
    if job.action == JobAction.ACTIVATE:
        return Reason.ACTIVATE
    was_asked = job.options.force or job.options.retry
    return Reason.REPAIR if job.action == JobAction.REPAIR or (before == after and not was_asked) else Reason.REBUILD


def _stage(context: Context, device: Inspection, engines: dict[str, Engine]) -> None:
    """What an earlier job has staged for other models stays staged."""
    job, earlier = context.job, context.holdings.staged
    named = {*(model.name for model in job.models), *job.absent}
    engines.update({name: Engine.of(earlier, name) for name in earlier.engines if job.partial and name not in named})
    if device.moved_paths() or any(verdict.action for verdict in device.verdicts.values()):
        release = release_with(context, engines)
        if release in context.holdings.kept:  # a new label waits for the switch too
            labels = {name: record.label for name, record in release.engines.items()}
            release.describe(
                {name: each.record.replace(label=labels[name]) for name, each in engines.items()}, release.recipes()
            )
        else:
            describe_release(release, engines)
        context.state.staged = release.name
        context.holdings.save()
    restore_companions(context, device.live)
    switching.publish(context)


def release_declared(context: Context, device: Inspection) -> None:
    job, live = context.job, device.live
    wanted = [verdict for verdict in device.verdicts.values() if verdict.action != EngineAction.REMOVE]
    engines = {verdict.name: _engine(context, device, verdict) for verdict in wanted}
    if device.uses_builder() and context.inspect().platform != device.platform:
        raise FleetError("TensorRT or the power mode changed during the build. Run again.", Cause.CHANGED_MEANWHILE)
    if job.action == JobAction.STAGE:
        _stage(context, device, engines)
        return
    release = release_with(context, engines)
    describe_release(release, engines)
    if release is live:
        context.note_switch(Reason.RELABEL)
        switching.move_copies(context, device.claims)
    else:
        switching.go_live(context, release, device.claims, _reason(job, live, release))
    if context.state.staged == release.name or not (job.partial or job.action == JobAction.REPAIR):
        context.state.staged = None
    context.holdings.save()


def roll_back(context: Context) -> None:
    if sources := way_back(context.inspect()):
        engines = {name: Engine.of(source, name) for name, source in sources.items()}
        release = release_with(context, engines)
        describe_release(release, engines)
        switching.go_back(context, release)
