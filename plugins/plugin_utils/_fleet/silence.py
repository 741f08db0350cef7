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


def _grown_patience(pulled: PullStatus, times: int) -> float:
    grown = pulled.patience * _GROWTH ** min(times, 20)
    longest = max(pulled.patience, _LONGEST_SECONDS)
    return min(grown, longest)


def is_overdue(fleet: Fleet, host: str) -> bool:
    """Whether a host that is awake would have reported on its order or its probation by now. Nobody waits for it."""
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
    """Whether the host's order is withdrawn, and it has had the time to report that it had begun already."""
    pulled = fleet.state(host).pulled
    return pulled is not None and pulled.is_withdrawn and is_overdue(fleet, host)


def must_make_room(fleet: Fleet, host: str) -> bool:
    """Whether the host must give up its order, so that another of its group can have a turn.

    It gets longer with each try, or two hosts that sleep could keep taking the place from each other.
    """
    pulled = fleet.state(host).pulled
    if pulled is None or open_order(fleet, host) is None:
        return False
    return fleet.seconds_since(pulled.last_sign) > _grown_patience(pulled, pulled.tries - 1)


def _may_be_repeated(fleet: Fleet, pulled: PullStatus) -> bool:
    """Cron must not keep a robot building what fails, so each try after the second waits longer."""
    if pulled.tries == 1:
        return True
    return fleet.seconds_since(pulled.issued) > _grown_patience(pulled, pulled.tries - 2)


def is_resting(fleet: Fleet, host: str) -> bool:
    """Whether the host's last order has ended, and is not to be given again yet. As if pushed, it gets one a run."""
    pulled = fleet.state(host).pulled
    if pulled is None or pulled.turn is None:
        return False
    turn = pulled.turn
    if not turn.is_over or not pulled.is_as_declared:
        return False
    if turn.cause in (*NO_FAULT, Cause.CHANGED_MEANWHILE):
        return False
    if turn.order.run == fleet.run.id:
        return True
    if turn.failure is None:
        return False
    return pulled.is_news or not _may_be_repeated(fleet, pulled)


def _is_of_the_same_release(posted: Order, wanted: Order) -> bool:
    return posted.release == wanted.release and posted.rollout == wanted.rollout


def _does_as_much(posted: Order, wanted: Order) -> bool:
    if not _is_of_the_same_release(posted, wanted) or posted.goes_back != wanted.goes_back:
        return False
    if wanted.action == Action.STAGE:
        return posted.action in (Action.STAGE, *_SWITCHING)
    both_switch = posted.action in _SWITCHING and wanted.action in _SWITCHING
    if posted.action != wanted.action and not both_switch:
        return False
    return posted.engines == wanted.engines and posted.upgrade == wanted.upgrade


def _has_outdated_window(posted: Order, wanted: Order) -> bool:
    has_a_later_window = (wanted.window_closes or 0) > (posted.window_closes or 0)
    has_lost_its_window = wanted.window_closes is None and posted.window_closes is not None
    return has_a_later_window or has_lost_its_window


def _has_had_prefetch(fleet: Fleet, host: str, pulled: PullStatus) -> bool:
    """Whether the host was asked to prefetch its packages, or has another order that it must finish first."""
    if not pulled.prefetches_packages:
        return pulled.open_turn is not None
    is_at_it = pulled.open_turn is not None and pulled.is_as_declared
    return is_at_it or is_resting(fleet, host)


def has_had(fleet: Fleet, host: str, wanted: Order) -> bool:
    """Whether the host's order in the store stands for ``wanted``, so that it gets no other now."""
    state = fleet.state(host)
    pulled = state.pulled
    if pulled is None or pulled.turn is None:
        return False
    if state.plan.needs_packages and wanted.action in _SWITCHING:  # the packages must be chosen first
        return _has_had_prefetch(fleet, host, pulled)

    posted = pulled.turn.order
    is_going_back = posted.goes_back and open_order(fleet, host) is not None
    if is_going_back and not wanted.goes_back and _is_of_the_same_release(posted, wanted):
        return True  # it must go back first
    if pulled.prefetches_packages or not pulled.is_as_declared or not _does_as_much(posted, wanted):
        return False

    if pulled.turn.is_over:
        return is_resting(fleet, host)
    if pulled.is_withdrawn:
        return not is_overdue(fleet, host)
    needs_its_files_again = pulled.lacks_files and _may_be_repeated(fleet, pulled)
    return not (_has_outdated_window(posted, wanted) or needs_its_files_again)
