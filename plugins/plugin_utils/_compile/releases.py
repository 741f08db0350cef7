# GNU General Public License v3.0+ (see COPYING)
"""`compile`: from a declaration to its release, and from an order of `assign`'s to one that a device can carry out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...module_utils._contract.order import Action, Model, Order, Power
from ...module_utils._contract.release import Release
from ...module_utils._contract.report import Report
from ...module_utils._engines.key import pinned
from ...module_utils._errors import FleetError
from .._declaration.host import Declaration
from .._declaration.sources import Sources
from .._deltas.choice import Chooser
from .._fleet.hosts import Declared, HostPlan, Operation
from .._waiting import Tell, tell_nobody
from .accuracy import planned_score, score_warnings
from .planning import plan_host, unproven_models
from .preparation import Shipment, prepare


def compile_release(declaration: Declaration) -> Declared:
    """A release depends on no device, so a host that is switched off has one too."""
    order = declaration.order
    l4t = declaration.rollout_jetpack_l4t if declaration.rollout_jetpack_tasks else None
    models = {model.name: pinned(model) for model in order.models}
    release = Release(models, declaration.tensorrt_version, declaration.jetson_power_mode, l4t or "")
    return Declared(release, order.absent)


class Target(NamedTuple):
    """What is asked of one device."""

    operation: Operation
    declaration: Declaration


def for_order(target: Target, order: Order) -> Target:
    """Labels, paths, services and secrets are today's, whichever release the order is of."""
    operation, declaration = target
    declared = declaration.order
    if order.action not in (Action.REPAIR, Action.ROLLBACK):
        whole = order.replace(
            options=declared.options, models=declared.models, absent=declared.absent, partial=declared.partial
        )
        return Target(operation, declaration.replace(order=whole))
    release = order.release or Release()
    earlier = declaration.replace(
        order=order.replace(
            options=declared.options.without_one_run_options(), publishing=declared.models if order.release else []
        ),
        tensorrt_version=release.tensorrt if operation == Operation.PROVISION else "",
        jetson_power_mode=release.power_mode,
        rollout_jetpack_tasks=None,
    )
    if order.action == Action.ROLLBACK:
        return Target(Operation.ROLLBACK, earlier)
    if operation == Operation.PROVISION:
        return Target(Operation.PROVISION, earlier)
    return Target(Operation.REBUILD, earlier)


def as_surveyed(target: Target) -> Target:
    """A rollback must work even when the declared models are what is broken."""
    if target.operation != Operation.ROLLBACK:
        return target
    repairs = Order(target.declaration.order.options.without_one_run_options(), action=Action.REPAIR, partial=True)
    return for_order(target, repairs)._replace(operation=Operation.ROLLBACK)


def _with_its_setting_up(target: Target, order: Order, report: Report) -> Order:
    """The order names every step of setting up, needed or not, so that a job that has done some is the same job."""
    operation, declared = target
    if not report.board.is_jetson or operation == Operation.ENGINES:
        return order
    locks_clocks = None if operation == Operation.ROLLBACK else declared.jetson_power_lock_clocks is True
    power = Power(
        declared.jetson_power_mode,
        locks_clocks,
        declared.jetson_power_allow_reboot,
        declared.jetson_power_reboot_timeout,
    )
    return order.replace(
        power=power,
        base=declared.base if operation == Operation.PROVISION else None,
        source=declared.tensorrt_source if order.install or order.upgrade else None,
    )


class Compiled(NamedTuple):
    plan: HostPlan
    shipment: Shipment


def _bytes_to_send(target: Target, plan: HostPlan, shipment: Shipment, report: Report) -> int:
    """What the device downloads itself counts too."""
    files = {**shipment.downloads, **shipment.files}
    sizes = {digest: path.stat().st_size for digest, path in files.items() if digest not in shipment.deltas}
    sizes.update({delta.file: delta.size for delta in shipment.deltas.values()})
    source = target.declaration.tensorrt_source
    if plan.needs_packages and source and source.sha256:
        sources = Sources(target.declaration.pins)
        sizes[source.sha256] = sources.size_at(source.url) if source.url else sources.path(source.sha256).stat().st_size
    return sum(max(0, size - report.files.get(digest, 0)) for digest, size in sizes.items())


def _with_deltas(target: Target, shipment: Shipment, report: Report, tell: Tell) -> Shipment:
    access = target.declaration.edgefleet_pull
    if access and "://" not in (access.url or ""):  # from a disk, the whole file is quicker
        return shipment
    chooser = Chooser(Sources(target.declaration.pins, tell=tell), report)
    deltas, least_rate = chooser.choose(shipment.order.models, shipment.files, shipment.downloads)
    return shipment.replace(deltas=deltas, least_rate=least_rate)


def _with_scores(plan: HostPlan, models: Sequence[Model], report: Report) -> HostPlan:
    scores = [score for model in models if (score := planned_score(model, report.engines.get(model.name)))]
    warnings = [warning for model in models for warning in score_warnings(model)]
    return plan.replace(scores=scores, warnings=[*plan.warnings, *warnings])


def compile_order(target: Target, report: Report, tell: Tell = tell_nobody) -> Compiled:
    """The order and its files by digest, for the TensorRT that this device builds with. The work is cached."""
    plan, installation = plan_host(*target, report)
    shipment = Shipment(target.declaration.order)
    try:
        if installation and not plan.failure:
            unproven = unproven_models(plan, report)
            shipment = prepare(target.declaration, installation, tell, built=report.engines.keys() - unproven)
            shipment = _with_deltas(target, shipment, report, tell)
            plan = _with_scores(plan, [model for model in shipment.order.models if model.name in unproven], report)
        downloads = any(model.is_downloaded and model.name in plan.builds for model in shipment.order.models)
        plan = plan.replace(bytes_to_send=_bytes_to_send(target, plan, shipment, report), downloads=downloads)
    except FleetError as error:
        plan = plan.replace(failure=error)
    return Compiled(plan, shipment.replace(order=_with_its_setting_up(target, shipment.order, report)))
