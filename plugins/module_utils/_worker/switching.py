# GNU General Public License v3.0+ (see COPYING)
"""Go live, prove the application healthy, and come back if it is not."""

from __future__ import annotations

import time

from .._engines.staleness import rejection
from .._errors import Cause, FleetError
from .._store.publish import publish_release
from .._store.releases import Release, live_release, point_current
from .._store.state import PendingSwitch
from .._system import systemd
from .._system.busy import require_idle
from .._system.files import remove
from .._system.process import run
from . import conditions
from .context import Context

_HEALTH_INTERVAL_SECONDS = 1


def publish(context: Context) -> None:
    context.warn(*publish_release(context.store, live_release(context.store), context.state, context.digests))


def restart_services(context: Context, names: list[str]) -> None:
    if not context.at_boot:  # there they have yet to start
        systemd.control("restart", names)


def _require_health(context: Context) -> None:
    command, deadline = context.options.health_command, time.monotonic() + context.options.health_timeout
    if not command or context.at_boot:
        return
    context.report(None, "health check")
    while (done := run(command, timeout=max(1, deadline - time.monotonic()))).status:
        if time.monotonic() + _HEALTH_INTERVAL_SECONDS >= deadline:
            raise FleetError(f"The health check failed with {done.describe()}.", Cause.HEALTH)
        time.sleep(_HEALTH_INTERVAL_SECONDS)


def _serve(context: Context) -> None:
    conditions.restore_clocks(context)
    restart_services(context, context.options.restart_services)
    conditions.start_services(context)
    _require_health(context)


def go_live(context: Context, new: Release) -> None:
    """Until the switch is confirmed, whoever settles the store ends at the old release."""
    old, state = live_release(context.store), context.state
    require_idle(context.options.busy_command)
    context.report(None, "switching")
    state.intend(switch=PendingSwitch(old.name, context.options.restart_services))
    point_current(context.store, new.name)
    publish(context)
    try:
        _serve(context)
    except FleetError as failure:
        if failure.cause not in (Cause.HEALTH, Cause.SERVICE):
            raise
        state.rejections.append(rejection("health", new.engines, old.engines, context.options.health_command))
        # Those that were started on the new engines must load the old ones again.
        started = filter(systemd.is_active, context.options.stop_services)
        state.intend(switch=PendingSwitch(old.name, sorted({*context.options.restart_services, *started})))
        remove(context.store.built)
        raise FleetError(
            f"{failure.message} {'The earlier engines are live again' if old.engines else 'No engines are live'}, "
            "and this release stays rejected until its declaration changes or you pass -e trt_engines_retry=true.",
            Cause.HEALTH,
        ) from None
    state.intend(switch=None, packages=None)


def go_back(context: Context, previous: Release) -> None:
    live, state = live_release(context.store), context.state
    require_idle(context.options.busy_command)
    context.report(None, f"going back to release {previous.name}")
    state.rejections.append(
        rejection("rollback", live.engines, previous.engines, []).replace(returned_to=previous.name)
    )
    state.intend(switch=PendingSwitch(previous.name, context.options.restart_services))
    conditions.stop_services(context)
    point_current(context.store, previous.name)
    publish(context)
    state.intend(switch=None)
    try:
        _serve(context)
    except FleetError as failure:
        raise FleetError(f"The previous release is live, but: {failure.message}", failure.cause) from None
