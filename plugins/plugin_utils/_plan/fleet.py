# GNU General Public License v3.0+ (see COPYING)
"""What one host cannot decide for itself: hold-backs, rings, and the targets of a rollback. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...module_utils._contract.history import Rejection, Switch
from ...module_utils._contract.order import Action
from ...module_utils._errors import Cause
from .._declaration.host import Declaration
from .changes import held_back
from .records import POWER_CHANGE, Amendment, HostRecord, Operation, Reach, Status
from .rings import outside_the_ring
from .undoing import named_targets, newest_change

# Outside the ring these stand in nobody's way.
_CAN_WAIT = (None, Cause.BUSY, Cause.NOT_STAGED, Cause.TENSORRT_VERSION)


def plan_rollback(records: Sequence[HostRecord], offline: Mapping[str, Sequence[Switch]]) -> None:
    """The history of a host that is ``offline`` counts too: it may be the only one that got the newest change."""
    standings = {record.name: record.standing for record in records if record.standing}
    if any(each.rollback_to for each in standings.values()):
        targets = named_targets(records)
    else:
        targets = newest_change({**offline, **{host: each.history for host, each in standings.items()}})
    for record in records:
        if record.standing and targets.get(record.name):
            record.amendment = Amendment(targets=targets[record.name], seen=record.standing.release)


def plan_changes(
    records: Sequence[HostRecord],
    rolled_back: Mapping[str, Sequence[Rejection]],
    others: Sequence[Reach],
    *,
    is_audit: bool,
) -> None:
    """``rolled_back`` and ``others`` are from the facts of the hosts that were not surveyed."""
    known = {**rolled_back, **{each.name: each.standing.rolled_back for each in records if each.standing}}
    known = {host: entries for host, entries in known.items() if entries}
    for record in records:
        if record.standing and (held := held_back(record.standing, known)):
            record.amendment = Amendment(held_back=held)
    for record in outside_the_ring(records, others):
        if not record.standing or record.cause not in _CAN_WAIT:
            continue
        power = [
            record.reach.changes[each.change] for each in record.standing.needs if each.change.startswith(POWER_CHANGE)
        ]
        if not (record.standing.needs_repair or any(power)):
            record.amendment = None
            record.wait()
        elif not is_audit and record.cause != Cause.TENSORRT_VERSION:
            record.amendment = Amendment(repairs_only=True, keeps_power_mode=not all(power))


def place_in_ring(record: HostRecord) -> Reach:
    """Of a host of an earlier round. One that was let in keeps its place, even if it failed or is only staged."""
    was_let_in = record.status in (Status.STAGED, Status.HELD) or (
        record.wave is not None and record.status != Status.WAITING
    )
    return record.reach.replace(changes=dict.fromkeys(record.reach.changes, True)) if was_let_in else record.reach


def amended(operation: Operation, declaration: Declaration, amendment: Amendment) -> tuple[Operation, Declaration]:
    if not amendment.repairs_only:
        changes = {name: getattr(amendment, name) for name in ("held_back", "targets", "seen")}
        return operation, declaration.with_job(**changes)
    # With no models named, the device keeps those that are live whole.
    options = declaration.job.options.lasting()
    repair = declaration.with_job(models=[], absent=[], partial=False, action=Action.REPAIR, options=options)
    modes = [] if amendment.keeps_power_mode else declaration.jetson_power_mode
    return Operation.REBUILD, repair.replace(tensorrt_version="", rollout_jetpack_tasks=None, jetson_power_mode=modes)
