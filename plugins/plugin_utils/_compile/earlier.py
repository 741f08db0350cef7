# GNU General Public License v3.0+ (see COPYING)
"""Complete an order with the models of its release that are no longer declared, and that the device lacks."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

from ...module_utils._contract.order import Action, Order
from ...module_utils._contract.release import PinnedModel
from ...module_utils._contract.report import Report
from ...module_utils._engines.key import pinned
from ...module_utils._errors import Cause, FleetError
from .recipes import Recipes
from .releases import Target, for_order

_NOT_IN_THIS_LOG = (
    "It should run {name} {version} of a rollout that this project's log lacks. "
    "Pull the project with its release log, and run again."
)


def _may_leave_out(order: Order, wanted: Mapping[str, PinnedModel], report: Report, declared: Collection[str]) -> bool:
    """Whether the order may go without a model that is no longer declared, and that cannot be had."""
    if report.job_runs:  # that job may be bringing it
        return False
    if order.action != Action.REPAIR:
        return True
    # A part of an earlier release must have every declared model, and take nothing that the host runs.
    live = report.releases[0].models if report.releases else {}
    return set(declared) <= wanted.keys() and live.items() <= wanted.items()


def _with_lacking_models(
    target: Target, report: Report, declared: Order, recipes: Recipes | None
) -> tuple[Target, FleetError | None]:
    """Also returns why a model is still lacking. The device may have the files to build that one by itself."""
    order = target.declaration.order
    pins = target.declaration.pins
    if order.release is None:
        return target, None
    today = {model.name: model for model in declared.models}
    models = list(order.models)
    wanted = dict(order.release.models)
    may_leave_out = _may_leave_out(order, wanted, report, today)
    missing = []
    for name in report.lacking:
        if name in today and pinned(today[name]) == wanted[name]:
            models.append(today[name])
            continue
        try:
            if recipes is None:  # what a device says puts nothing on another
                raise FleetError(_NOT_IN_THIS_LOG.format(name=name, version=wanted[name].version), Cause.LOG_BEHIND)
            model, recipe_pins = recipes.find(name, wanted[name], today.get(name))
        except FleetError as error:
            # Only `absent` removes a model, but nobody asks for this one.
            is_forgotten = name not in today and name not in declared.absent and name not in report.kept
            if is_forgotten and may_leave_out and len(wanted) > 1:
                del wanted[name]
            else:
                missing.append(error)
            continue
        models.append(model)
        pins = pins.replace(digests={**pins.digests, **recipe_pins.digests})
    order = order.replace(models=models, release=order.release.replace(models=wanted))
    completed = Target(target.operation, target.declaration.replace(order=order, pins=pins))
    return completed, missing[0] if missing else None


def survey_for_order(
    declared: Target, order: Order, recipes: Callable[[Order], Recipes | None], survey: Callable[[Target], Report]
) -> tuple[Target, Report]:
    """``recipes`` gives None for an order whose models may not be looked up."""
    target = for_order(declared, order)
    report = survey(target)
    if not report.lacking or order.action == Action.ROLLBACK:
        return target, report
    target, missing = _with_lacking_models(target, report, declared.declaration.order, recipes(order))
    report = survey(target)
    if missing and report.blockers:
        raise missing
    return target, report
