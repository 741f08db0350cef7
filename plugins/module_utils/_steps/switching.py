# GNU General Public License v3.0+ (see COPYING)
"""Go live, prove the application healthy, and come back if it is not."""

from __future__ import annotations

from .._agent import health
from .._contract.codec import digest_value
from .._contract.health import PriorHealth, Probation
from .._contract.history import Reason, RejectionCause
from .._engines.claims import Claim
from .._engines.rejections import not_lifted_by, rejection
from .._engines.tally import DEFAULT_SECONDS, WAITED_OUT_SECONDS
from .._errors import Cause, FleetError, failures_of
from .._store.publish import Publisher
from .._store.releases import StoredRelease, point_current
from .._store.room import RESERVE_BYTES, make_room
from .._store.state import Application, PendingSwitch, ProbationTerms
from .._system import systemd
from .._system.busy import require_idle
from .._system.files import remove
from . import conditions, trial
from .context import Context


def _restart_services(context: Context, names: list[str]) -> None:
    if not context.at_boot:  # at boot they have yet to start
        systemd.control("restart", names)


def _require_health(context: Context) -> None:
    if not context.options.health_command or context.at_boot:
        return
    context.report(None, "health check")
    if evidence := health.command_failure(context.options, context.options.health_timeout):
        raise FleetError(evidence, Cause.HEALTH)


def _serve(context: Context) -> None:
    conditions.restore_clocks(context)
    _restart_services(context, context.options.restart_services)
    _start_application(context)


def _start_application(context: Context) -> None:
    conditions.start_services(context)
    _require_health(context)


def _services_to_restart(context: Context) -> list[str]:
    """The services to restart if a switch is cut short: by then, any of them may run the wrong engines."""
    stopped = context.state.pending.services or []
    running = filter(systemd.is_running, context.options.stop_services)
    return list(dict.fromkeys([*context.options.restart_services, *stopped, *running]))


def publish(context: Context) -> None:
    """Nothing is withdrawn unless all is placed."""
    publisher = Publisher(context.contents, context.digests)
    failure = publisher.place_all()
    if not failure:
        publisher.withdraw_all()
    context.warn(*publisher.notes)
    if failure:
        raise failure


def _confirm(context: Context, *, superseded: str | None = None, **finished: None) -> None:
    """End the pending switch, and in the same write the other pending changes that ``finished`` names."""
    state = context.state
    state.recent = [release.name for release in context.contents.kept if release.name and release.name != superseded]
    state.rejections = not_lifted_by(state.rejections, context.contents.live.engines)
    context.intend(switch=None, **finished)


def move_copies(context: Context, claims: list[Claim]) -> None:
    """The same files are no switch, so the application is left alone."""
    if claims != context.state.claims:
        context.intend(switch=PendingSwitch(context.contents.live.name, [], context.state.claims))
        context.state.claims = claims
    publish(context)
    context.intend(switch=None, packages=None)


def _probation_seconds(context: Context, restarted: list[str]) -> int:
    if context.options.probation is None:
        return DEFAULT_SECONDS if restarted else 0
    return context.options.probation


def _prove_application(context: Context, back: PendingSwitch, parked: list[str]) -> int:
    """Returns the seconds of probation that are left. Old packages can come back only while the job lasts."""
    _serve(context)
    seconds = _probation_seconds(context, back.restart)
    if seconds and context.state.pending.packages:
        seconds -= trial.serve_in_the_job(context, min(seconds, WAITED_OUT_SECONDS), parked)
    return max(0, seconds)


def _turn_back(context: Context, back: PendingSwitch, bound: set[str], failure: FleetError) -> FleetError:
    rejected = trial.reject(context, back, trial.health_before(context), failure.message)
    context.intend(switch=back.replace(reason=Reason.HEALTH))
    conditions.owe_services(context, bound)  # a unit that crashes takes along those that are bound to it
    remove(context.store.built)
    return rejected


def _stay_unhealthy(context: Context, failure: FleetError) -> None:
    failures_of(lambda: conditions.start_services(context, wait=False))
    context.warn(f"The new release stays live, since the application failed before it too. {failure.message}")


def _way_back(back: PendingSwitch, unfinished: ProbationTerms | None, reason: Reason) -> PendingSwitch | None:
    """Where a failed probation leads: to the last release that has passed one."""
    if unfinished and unfinished.way_back:
        return unfinished.way_back.replace(restart=back.restart)
    if reason == Reason.REPAIR or back.end_at is None:
        return None
    return back.replace(reason=Reason.HEALTH)


def _begin_probation(context: Context, seconds: int, way_back: PendingSwitch | None, bound: set[str]) -> None:
    order = context.order
    release = str(context.contents.live.name)
    if way_back and way_back.end_at == release:
        way_back = None
    probation = Probation(context.number, order.rollout, order.wave, seconds)
    terms = ProbationTerms(probation, release, trial.health_before(context), way_back, sorted(bound))
    context.state.probation = terms if seconds else None


def _switch_to(context: Context, new: StoredRelease, claims: list[Claim], reason: Reason) -> PendingSwitch:
    """Returns the way back."""
    state = context.state
    require_idle(context.options.busy_command)
    context.require_window()
    conditions.stop_services_to_switch(context)  # with no build they still run, and would go on with the old engines
    context.require_wanted()  # as late as can be: a service may take minutes to stop
    context.report(None, "switching")

    back = PendingSwitch(context.contents.live.name, _services_to_restart(context), state.claims)
    context.intend(switch=back)
    point_current(context.store, new.name)
    state.claims = claims
    context.note_switch(reason)
    context.contents.save()
    publish(context)
    return back


def go_live(context: Context, new: StoredRelease, claims: list[Claim], reason: Reason) -> None:
    """Until the switch is confirmed, whoever settles the store ends at the old release and the old paths."""
    state = context.state
    options = context.options
    old = context.contents.live
    unfinished = context.contents.open_probation
    before = trial.health_before(context)
    bound = systemd.running_dependents(options.restart_services)
    back = _switch_to(context, new, claims, reason)
    parked = [name for name in options.stop_services if name not in back.restart]

    application = Application(parked, digest_value(options.health_command), was_unhealthy=before != PriorHealth.WELL)
    try:
        seconds = _prove_application(context, back, parked)
        if options.health_command and not seconds:
            application = application.replace(was_unhealthy=False)
    except FleetError as failure:
        if failure.cause not in (Cause.HEALTH, Cause.SERVICE):
            raise
        if before != PriorHealth.DOWN:
            raise _turn_back(context, back, bound, failure) from None
        _stay_unhealthy(context, failure)
        seconds = 0
        application = application.replace(command=state.application.command)

    if not context.at_boot:
        state.application = application
        _begin_probation(context, seconds, _way_back(back, unfinished, reason), bound)
    elif unfinished:  # the application has yet to start, so nothing new is known of it
        state.probation = unfinished.replace(release=str(new.name))
    # A repair must not push out the release that a rollback needs.
    _confirm(context, superseded=old.name if reason == Reason.REPAIR else None, packages=None)


def end_switch(context: Context, *, restart: list[str] | None = None) -> None:
    """Arrive where a switch that was not confirmed is to end. ``restart`` replaces the services that it has noted."""
    state = context.state
    pending = state.pending.switch
    if not pending:
        return
    point_current(context.store, pending.end_at)
    if pending.claims is not None:
        state.claims = pending.claims
    context.note_switch(pending.reason)
    publisher = Publisher(context.contents, context.digests)
    if pending.reason == Reason.ROLLBACK:
        publisher.clear_full_disks()
    publish_failure = publisher.place_all()
    publisher.withdraw_all()
    context.warn(*publisher.notes)

    # The restart comes first: once the switch is confirmed, nothing tells that the application has yet to load it.
    services = pending.restart if restart is None else restart
    restart_failures = failures_of(lambda: _restart_services(context, services))
    _confirm(context)
    if restart_failures:
        raise restart_failures[0]
    if publish_failure:
        raise publish_failure


def go_back(context: Context, target: StoredRelease, claims: list[Claim]) -> None:
    """Whoever settles the store from here on ends at the target."""
    require_idle(context.options.busy_command)
    context.require_wanted()
    context.report(None, "going back")
    largest_engine = max((record.size for record in target.engines.values()), default=0)
    largest_copy = largest_engine if claims else 0
    make_room(context.store, largest_copy + RESERVE_BYTES // 2)
    rejected = rejection(RejectionCause.ROLLBACK, context.contents.live.engines, target.engines)
    if rejected.engines:
        context.state.rejections.append(rejected.replace(returned_to=target.name))
    context.state.probation = None
    switch = PendingSwitch(target.name, _services_to_restart(context), claims, Reason.ROLLBACK)
    context.intend(switch=switch, packages=None)  # the target fits the packages that are installed now
    conditions.stop_services_to_switch(context)
    failures = failures_of(
        lambda: conditions.restore_clocks(context),
        lambda: end_switch(context, restart=context.options.restart_services),
        lambda: _start_application(context),
    )
    if failures:
        raise FleetError(f"The earlier version is live, but: {failures[0].message}", failures[0].cause)
