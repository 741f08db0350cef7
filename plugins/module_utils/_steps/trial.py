# GNU General Public License v3.0+ (see COPYING)
"""What the application's health says of a release: that depends on how it was before the switch."""

from __future__ import annotations

import contextlib
import time
from typing import Iterator

from .._agent import health
from .._board import sensors
from .._contract.codec import digest_value
from .._contract.health import Condition, Health, PriorHealth
from .._contract.history import RejectionCause
from .._contract.order import Action
from .._engines.rejections import rejection
from .._engines.tally import Tally
from .._errors import Cause, FleetError
from .._store.state import PendingSwitch
from .._system.files import read_json, write_json
from .context import Context

# The pauses are to give one probation so many looks, as far as their bounds allow.
_LOOKS = 60
_LEAST_PAUSE_SECONDS = 1
_MOST_PAUSE_SECONDS = 10


def _ask_before(context: Context) -> PriorHealth:
    options = context.options
    application = context.state.application
    command_has_passed = context.order.is_proven or application.command == digest_value(options.health_command)
    if not command_has_passed:  # it may be wrong, or be meant for the new release alone
        options = options.replace(health_command=[])
    now = health.ask(options, application.parked, options.health_timeout)
    if not now.is_unhealthy:
        return PriorHealth.WELL

    unfinished = context.contents.open_probation
    has_something_to_lose = now.condition != Condition.FAILING or (unfinished and unfinished.way_back)
    return PriorHealth.AILING if has_something_to_lose else PriorHealth.DOWN


def note_health_before(context: Context) -> None:
    """Ask once for each job, before it disturbs the application. One with no engines cannot be expected to run."""
    order = context.order
    files = context.files
    may_switch = order.action != Action.STAGE and not (order.goes_back or context.at_boot)
    if files and may_switch and context.contents.live.engines and not files.health_before.exists():
        write_json(files.health_before, {"was": _ask_before(context)})


def health_before(context: Context) -> PriorHealth:
    with contextlib.suppress(FleetError, LookupError):
        if context.files:
            return PriorHealth(read_json(context.files.health_before)["was"])
    return PriorHealth.WELL


def cause_of_failure(before: PriorHealth) -> Cause:
    return Cause.HEALTH if before == PriorHealth.WELL else Cause.UNHEALTHY


def tell_failure(symptom: str, now: Health) -> str:
    return f"In its probation the application {symptom}. {now.reason}".strip()


def reject(context: Context, way_back: PendingSwitch, before: PriorHealth, evidence: str) -> FleetError:
    """Reject the live release, which is about to be left, if it is to blame. The caller saves the state."""
    state = context.state
    left = context.contents.live
    earlier = context.contents.release(way_back.end_at)
    if state.staged == left.name:
        state.staged = None
    outcome = "The earlier engines are live again" if earlier.engines else "No engines are live"
    if before != PriorHealth.WELL:
        excuse = "The application was unhealthy before too, so this does not count against the release."
        return FleetError(f"{evidence} {outcome}. {excuse}", Cause.UNHEALTHY)

    entry = rejection(RejectionCause.HEALTH, left.engines, earlier.engines, context.options.health_command)
    state.rejections.append(entry.replace(evidence=evidence))
    return FleetError(
        f"{evidence} {outcome}, and this release stays rejected until its declaration changes or you pass "
        "-e trt_engines_retry=true.",
        Cause.HEALTH,
    )


def pauses(probation_seconds: int) -> Iterator[float]:
    """Sleep between looks, and yield the seconds since the last one. The first look comes at once."""
    pause = min(max(probation_seconds / _LOOKS, _LEAST_PAUSE_SECONDS), _MOST_PAUSE_SECONDS)
    last = now = sensors.uptime()
    while True:
        yield now - last
        time.sleep(pause)
        last = now
        now = sensors.uptime()


def serve_in_the_job(context: Context, seconds: int, parked: list[str]) -> int:
    """Returns the seconds that the application has served. Raises FleetError if it fails."""
    context.report(None, "probation")
    tally = Tally(context.number)
    timeout = context.options.health_timeout
    for pause in pauses(seconds):
        now = health.ask(context.options, parked)
        tally = tally.after(now, pause)
        if symptom := tally.failure(timeout):
            raise FleetError(tell_failure(symptom, now), Cause.HEALTH)
        if tally.served >= seconds or tally.is_stalled(seconds, timeout):
            break
    return int(tally.served)
