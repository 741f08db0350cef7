# GNU General Public License v3.0+ (see COPYING)
"""From the verdicts to a release that is staged or live."""

from __future__ import annotations

from .._agent.inspection import Inspection
from .._contract.history import Reason
from .._contract.order import Action
from .._contract.report import EngineAction, EngineState
from .._engines.staleness import EngineVerdict
from .._errors import Cause, FleetError
from .._store.releases import StoredRelease
from . import switching
from .assembling import Engine, describe_release, release_with, restore_companions
from .context import Context
from .making import EngineMaker


def _provide_engine(context: Context, device: Inspection, verdict: EngineVerdict) -> Engine:
    """Take the engine from the store, or make it."""
    name = verdict.name
    model = verdict.model
    if not model:
        return Engine.of(device.source(verdict), name)
    # Under force, this very job may have put the engine live before it was interrupted.
    is_done = verdict.state == EngineState.CURRENT and device.live.engines[name].job == context.number
    if is_done or name not in device.models_needing_builder():
        return Engine.of(device.source(verdict), name).declared_as(model)
    if model.is_unprepared:
        raise FleetError(
            f"{name} needs a build after all, and its order has nothing to prove it by. Run again.",
            Cause.NEEDS_CONTROLLER,
        )
    engine = EngineMaker(context, device, verdict, model).make()
    is_new = engine.path != device.source(verdict).file(name)
    record = engine.record.replace(job=context.number) if is_new else engine.record
    return Engine(engine.path, record).declared_as(model)


def _switch_reason(context: Context, old: StoredRelease, new: StoredRelease) -> Reason:
    order = context.order
    if order.upgrade or order.jetpack:
        return Reason.UPGRADE
    if order.action == Action.ACTIVATE:
        return Reason.ACTIVATE
    has_same_models = old.pinned().models == new.pinned().models
    was_asked_for = order.options.force or order.options.retry
    if context.at_boot or (has_same_models and not was_asked_for):
        return Reason.REPAIR
    return Reason.REBUILD


def _describe_under_old_labels(release: StoredRelease, engines: dict[str, Engine]) -> None:
    records = {name: engine.record.replace(label=release.engines[name].label) for name, engine in engines.items()}
    release.describe(records, release.recipes())


def _stage(context: Context, device: Inspection, engines: dict[str, Engine]) -> None:
    """What an earlier job has staged for other models stays staged."""
    order = context.order
    staged_before = context.contents.staged
    changing = [name for name, verdict in device.verdicts.items() if verdict.action]
    if order.partial:
        brought = [model.name for model in order.models]
        named = {*brought, *order.absent, *changing}
        for name in staged_before.engines:
            if name not in named:
                engines[name] = Engine.of(staged_before, name)
    if device.moved_paths() or changing:
        release = release_with(context, engines)
        if release in context.contents.kept:  # a new label waits for the switch too
            _describe_under_old_labels(release, engines)
        else:
            describe_release(release, engines)
        context.state.staged = release.name
        context.contents.save()
    restore_companions(context, device.live)
    switching.publish(context)


def release_ordered(context: Context, device: Inspection) -> None:
    order = context.order
    live = device.live
    wanted = [verdict for verdict in device.verdicts.values() if verdict.action != EngineAction.REMOVE]
    engines = {verdict.name: _provide_engine(context, device, verdict) for verdict in wanted}
    if device.models_needing_builder() and context.inspect().platform != device.platform:
        raise FleetError("TensorRT or the power mode changed during the build. Run again.", Cause.CHANGED_MEANWHILE)
    context.require_wanted()
    if order.action == Action.STAGE:
        _stage(context, device, engines)
        return
    release = release_with(context, engines)
    if release is not live and not context.is_in_window:
        _stage(context, device, engines)
        context.require_window()
    describe_release(release, engines)
    if order.goes_back and release is not live:
        switching.go_back(context, release, device.claims)
    elif release is live:
        context.note_switch(Reason.RELABEL)
        switching.move_copies(context, device.claims)
    else:
        switching.go_live(context, release, device.claims, _switch_reason(context, live, release))

    # What is staged is of the declared release, so an order of an earlier one leaves it.
    is_declared = order.action in (Action.BUILD, Action.ACTIVATE) and not order.partial
    if is_declared or context.state.staged == release.name:
        context.state.staged = None
    context.contents.save()
