# GNU General Public License v3.0+ (see COPYING)
"""What follows from the time that a host which pulls takes to answer. A host that is pushed to answers at once."""

from __future__ import annotations

from ...module_utils._contract.order import Action, Order
from ...module_utils._contract.pull import HEARTBEAT_SECONDS
from ...module_utils._errors import Cause
from .fleet import Fleet
from .hosts import NO_FAULT, PullStatus

_GROWTH = 4
_LONGEST_SECONDS = 36 * 3600  # more than the sleep of a robot that works each day
_SWITCHING = (Action.BUILD, Action.ACTIVATE)


def _grown(pulled: PullStatus, times: int) -> float:
    return min(pulled.patience * _GROWTH ** min(times, 20), max(pulled.patience, _LONGEST_SECONDS))


def is_overdue(fleet: Fleet, host: str) -> bool:
    """Whether it would have told of its order or its probation by now, were it awake. Nobody waits for such a one."""
    pulled = fleet.state(host).pulled
    if pulled is None:
        return False
    if pulled.open_turn:
        return fleet.seconds_since(pulled.last_sign) > pulled.patience
    has_probation = host in fleet.reports and fleet.reports[host].open_probation is not None
    return has_probation and fleet.seconds_since(pulled.reported) > pulled.patience


def is_unlikely_to_answer(fleet: Fleet, host: str) -> bool:
    pulled = fleet.state(host).pulled
    if pulled is None:
        return False
    has_missed_a_heartbeat = fleet.seconds_since(pulled.reported) > HEARTBEAT_SECONDS + pulled.patience
    return pulled.is_busy or has_missed_a_heartbeat or is_overdue(fleet, host)


def seconds_unheard(fleet: Fleet, host: str) -> float:
    pulled = fleet.state(host).pulled
    return fleet.seconds_since(pulled.reported) if pulled else 0


def open_order(fleet: Fleet, host: str) -> Order | None:
    """The order for a job that the host may yet carry out."""
    pulled = fleet.state(host).pulled
    if pulled is None or pulled.open_turn is None or pulled.is_withdrawn or pulled.prefetches_packages:
        return None
    return pulled.open_turn.order


def has_given_up_its_turn(fleet: Fleet, host: str) -> bool:
    """Its order is withdrawn, and it has had the time to say that it began before."""
    pulled = fleet.state(host).pulled
    return pulled is not None and pulled.is_withdrawn and is_overdue(fleet, host)


def must_make_room(fleet: Fleet, host: str) -> bool:
    """For the rest of its group. Each time it gets longer, or two that sleep could take the place from each other."""
    pulled = fleet.state(host).pulled
    if pulled is None or open_order(fleet, host) is None:
        return False
    return fleet.seconds_since(pulled.last_sign) > _grown(pulled, pulled.tries - 1)


def _may_be_repeated(fleet: Fleet, pulled: PullStatus) -> bool:
    """Cron must not keep a robot building what fails, so each try after the second waits longer."""
    return pulled.tries == 1 or fleet.seconds_since(pulled.issued) > _grown(pulled, pulled.tries - 2)


def is_resting(fleet: Fleet, host: str) -> bool:
    """Whether its last order has ended, and is not to be given again yet. As if pushed, it gets one for each run."""
    pulled = fleet.state(host).pulled
    if pulled is None or pulled.turn is None or not (pulled.turn.is_over and pulled.is_as_declared):
        return False
    if pulled.turn.cause in (*NO_FAULT, Cause.CHANGED_MEANWHILE):
        return False
    if pulled.turn.order.run == fleet.run.id:
        return True
    return pulled.turn.failure is not None and (pulled.is_news or not _may_be_repeated(fleet, pulled))


def _is_of_the_same_release(given: Order, wanted: Order) -> bool:
    return given.release == wanted.release and given.rollout == wanted.rollout


def _does_as_much(given: Order, wanted: Order) -> bool:
    if not _is_of_the_same_release(given, wanted) or given.goes_back != wanted.goes_back:
        return False
    if wanted.action == Action.STAGE:
        return given.action in (Action.STAGE, *_SWITCHING)
    is_alike = given.action == wanted.action or {given.action, wanted.action} <= set(_SWITCHING)
    return is_alike and (given.engines, given.upgrade) == (wanted.engines, wanted.upgrade)


def has_had(fleet: Fleet, host: str, wanted: Order) -> bool:
    """Whether its order in the store stands for that one, so that it gets no other now."""
    state = fleet.state(host)
    pulled = state.pulled
    if pulled is None or pulled.turn is None:
        return False
    if state.plan.needs_packages and wanted.action in _SWITCHING:  # those must be chosen first
        is_asked = pulled.prefetches_packages and is_resting(fleet, host)
        return is_asked or (pulled.open_turn is not None and (pulled.is_as_declared or not pulled.prefetches_packages))
    given = pulled.turn.order
    if given.goes_back and open_order(fleet, host) and _is_of_the_same_release(given, wanted) and not wanted.goes_back:
        return True  # it must go back first
    if pulled.prefetches_packages or not (pulled.is_as_declared and _does_as_much(given, wanted)):
        return False
    if pulled.turn.is_over:
        return is_resting(fleet, host)
    if pulled.is_withdrawn:
        return not is_overdue(fleet, host)
    has_a_later_window = (wanted.window_closes or 0) > (given.window_closes or 0)
    has_lost_its_window = wanted.window_closes is None and given.window_closes is not None
    return not (has_a_later_window or has_lost_its_window or (pulled.lacks_files and _may_be_repeated(fleet, pulled)))
