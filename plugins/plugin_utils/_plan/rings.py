# GNU General Public License v3.0+ (see COPYING)
"""Which hosts a change may reach under rollout_stop_after. Pure, and the same from run to run."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, Sequence

from .._declaration.variables import CANARIES
from .records import HostRecord, Need, Reach


def _quota(stop_after: str, hosts: int) -> int:
    share = float(stop_after.rstrip("%"))
    return max(int(share * hosts / 100 + 0.5), share > 0) if stop_after.endswith("%") else int(share)


class _Ring:
    """The hosts that share one value of rollout_stop_after."""

    def __init__(self, stop_after: str, members: Sequence[Reach]) -> None:
        self._stop_after = stop_after
        self._declaring = collections.Counter(change for each in members for change in each.changes)
        self._reached = collections.Counter(
            (change, self._part(each)) for each in members for change, has_it in each.changes.items() if has_it
        )

    def _part(self, reach: Reach) -> str:
        return reach.kind if self._stop_after == CANARIES else ""

    def admit(self, reach: Reach, changes: Sequence[str]) -> bool:
        """A host gets all that is declared for it, or nothing: its models may only work together."""
        for change in changes:
            quota = 1 if self._stop_after == CANARIES else _quota(self._stop_after, self._declaring[change])
            if self._reached[change, self._part(reach)] >= quota:
                return False
        # A new version brings its settings and files along.
        starts = tuple(f"{change} (" for change in changes)
        gained = [each for each, has_it in reach.changes.items() if not has_it and each.startswith(starts)]
        self._reached.update((change, self._part(reach)) for change in {*changes, *gained})
        return True


def _in_order(
    candidates: Sequence[HostRecord], members: Sequence[Reach], inside: Sequence[Reach]
) -> Iterator[HostRecord]:
    """One of each class and group first, and then each by its size. Hosts that are staged come before all."""

    def parts(reach: Reach) -> list[tuple[str, str | None]]:
        return [("class", reach.kind), ("group", reach.group)]

    def own(record: HostRecord) -> tuple[bool, str]:
        return not record.named_canary, record.name

    def rank(record: HostRecord) -> tuple[object, ...]:
        shares = [taken[part] / sizes[part] for part in parts(record.reach)]
        # The smallest class has the fewest groups to choose from, so it chooses first.
        rarity = not record.named_canary, sorted(sizes[part] for part in parts(record.reach)), record.name
        return not (record.standing and record.standing.staged), sum(map(bool, shares)), sum(shares), rarity

    sizes, taken = (collections.Counter(part for each in some for part in parts(each)) for some in (members, inside))
    alike = collections.defaultdict(list)
    for record in sorted(candidates, key=own, reverse=True):
        alike[record.reach.kind, record.reach.group, rank(record)[0]].append(record)
    while queues := [queue for queue in alike.values() if queue]:
        record = min(queues, key=lambda queue: rank(queue[-1])).pop()
        taken.update(parts(record.reach))
        yield record


def _returning(records: Sequence[HostRecord]) -> Callable[[HostRecord, Need], bool]:
    """To take back a change that never reached everyone is not a new change."""
    ran_on_all: dict[str, set[str]] = {}
    for record in records:
        for change in (change for change, has_it in record.reach.changes.items() if has_it):
            if record.standing:
                ran_on_all[change] = ran_on_all.get(change, set(record.standing.has_run)) & set(record.standing.has_run)

    def is_return(record: HostRecord, need: Need) -> bool:
        has_run = need.version and record.standing and need.change in record.standing.has_run
        return bool(has_run) and need.change in ran_on_all and need.leaves not in ran_on_all[need.change]

    return is_return


def outside_the_ring(records: Sequence[HostRecord], others: Sequence[Reach] = ()) -> list[HostRecord]:
    """``others`` are the hosts of the inventory that this run leaves out."""
    outside = []
    for stop_after in {record.reach.stop_after for record in records if record.reach.stop_after}:
        pool = [record for record in records if record.reach.stop_after == stop_after]
        members = [each for each in (*(record.reach for record in pool), *others) if each.stop_after == stop_after]
        ring, is_return, wanted = _Ring(stop_after, members), _returning(pool), {}
        for record in pool:
            held = {name for each in (record.amendment.held_back if record.amendment else []) for name in each.engines}
            needs = [each for each in (record.standing.needs if record.standing else []) if each.model not in held]
            wanted[record.name] = [
                each.change for each in needs if not (record.reach.changes[each.change] or is_return(record, each))
            ]
        open_changes = {change for changes in wanted.values() for change in changes}
        inside = [each for each in members if any(map(each.changes.get, open_changes))]
        candidates = _in_order([record for record in pool if wanted[record.name]], members, inside)
        outside += [record for record in candidates if not ring.admit(record.reach, wanted[record.name])]
    return outside
