# GNU General Public License v3.0+ (see COPYING)
"""What hosts are asked outside their turns: before a wave, and when no wave is left."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ...module_utils._contract.codec import Record
from ...module_utils._contract.order import Order
from ...module_utils._engines.tally import WAITED_OUT_SECONDS
from ...module_utils._errors import Cause
from .candidates import as_ordered, has_rejected_job
from .copies import Copies
from .fleet import Fleet
from .hosts import Operation
from .log import Log
from .needs import Need
from .silence import is_overdue
from .waves import Waves


class Errand(Record):
    """What a host is asked outside its turn, while it stays in service."""

    revokes: str | None = None  # the order, by its receipt's name. If the host pulls, that is withdrawn
    prefetches_packages: bool = False
    receives: Order | None = None  # the files of that order, while it waits for its window
    awaits: int | None = None  # the job whose probation is about to end
    # With none of these, it is brought the entries that it lacks.


def lacking_entries(log: Log, fleet: Fleet) -> dict[str, Errand]:
    """An errand for each host that is pushed to, and lacks a decisive entry of the log."""
    turns = (turn for state in fleet.states.values() for turn in state.turns)
    if any(turn.is_forward and turn.cause == Cause.CHANGED_MEANWHILE for turn in turns):
        return {}  # this run has lost to another, which its entries would only alarm
    copies = Copies(log)
    errands = {}
    for name in fleet.within_reach:
        report = fleet.reports[name]
        is_pushed_to = fleet.states[name].pulled is None
        has_store = report.release or report.receipt  # a device is not given a store just for this
        if is_pushed_to and has_store and copies.lacks_decisive(report.entries):
            errands[name] = Errand()
    return errands


def _revoking(fleet: Fleet, hosts: Iterable[str]) -> dict[str, Errand]:
    errands = {}
    for name in hosts:
        if fleet.states[name].was_revoked:
            continue
        if receipt := fleet.reports[name].receipt:
            errands[name] = Errand(revokes=receipt.name)
    return errands


def _would_not_be_ordered_now(log: Log, fleet: Fleet, name: str, need: Need, waves: Waves) -> bool:
    """Whether an order waits in the store for that host, which is now held for good."""
    pulled = fleet.states[name].pulled
    ordered = as_ordered(log, fleet, fleet.inventory[name])
    if pulled is None or ordered is None:
        return False
    if pulled.is_at_work and not is_overdue(fleet, name):
        return False
    hold = waves.hold(ordered)
    return hold is not None and not hold.may_end and need.candidate is None


def _withdrawals(log: Log, fleet: Fleet, needs: Mapping[str, Need], waves: Waves) -> dict[str, Errand]:
    """An order that waits in the store is taken back once it would not be given, or if it keeps a group waiting."""
    hosts = {name for name in fleet.within_reach if _would_not_be_ordered_now(log, fleet, name, needs[name], waves)}
    one_of_each_group = {need.candidate.host.group: need.candidate.host for need in needs.values() if need.candidate}
    for host in one_of_each_group.values():
        hosts.update(waves.in_the_way_of(host))
    return _revoking(fleet, sorted(hosts))


def _stopping_what_is_rejected(log: Log, fleet: Fleet) -> dict[str, Errand]:
    """A rollback tells every device at once, so that each refuses a run that is still shipping."""
    is_first_of_rollback = fleet.run.operation == Operation.ROLLBACK and not fleet.run.has_decided
    errands = lacking_entries(log, fleet) if is_first_of_rollback else {}
    with_rejected_job = [name for name in fleet.within_reach if has_rejected_job(log, fleet, name)]
    return errands | _revoking(fleet, with_rejected_job)


def _prefetches(fleet: Fleet, needs: Mapping[str, Need]) -> dict[str, Errand]:
    if fleet.run.operation != Operation.UPGRADE:
        return {}
    errands = {}
    for name in fleet.within_reach:
        need = needs[name]
        if need.is_forward and need.candidate and fleet.states[name].plan.needs_packages:
            errands[name] = Errand(prefetches_packages=True)
    return errands


def errands_before_a_wave(log: Log, fleet: Fleet, needs: Mapping[str, Need], waves: Waves) -> dict[str, Errand]:
    """The errands of the most urgent kind that there is. No turn is given until there are none."""
    return _stopping_what_is_rejected(log, fleet) or _prefetches(fleet, needs) or _withdrawals(log, fleet, needs, waves)


def _last_errand(fleet: Fleet, name: str, need: Need) -> Errand | None:
    state = fleet.states[name]
    probation = fleet.reports[name].open_probation
    if probation and not probation.failure:
        is_short = probation.seconds <= WAITED_OUT_SECONDS
        if is_short and state.pulled is None:
            return Errand(awaits=probation.job)

    if need.awaits_window is None:
        return None
    if state.plan.needs_packages:
        return Errand(prefetches_packages=True) if fleet.run.operation == Operation.UPGRADE else None
    if state.plan.bytes_to_send or state.plan.downloads:
        return Errand(receives=need.awaits_window.order)
    return None


def last_errands(fleet: Fleet, needs: Mapping[str, Need]) -> dict[str, Errand]:
    """The errands that come after the last wave, so that they keep no host from its turn."""
    if fleet.run.operation == Operation.ROLLBACK:
        return {}
    errands = {}
    for name in fleet.within_reach:
        state = fleet.states[name]
        if state.has_had_errand or state.turns:
            continue
        if errand := _last_errand(fleet, name, needs[name]):
            errands[name] = errand
    return errands
