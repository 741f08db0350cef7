# GNU General Public License v3.0+ (see COPYING)
"""Which hosts a change may reach under rollout_stop_after. Each change is counted by itself."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .hosts import CANARIES


class Preference(NamedTuple):
    """Who is let in first. False comes before True."""

    has_not_failed_it: bool  # a class waits for the canary that failed
    rollouts_since_its_trial: float  # the ring of the rollout before keeps its hosts
    is_unable: bool  # it is silent, busy or refused
    is_unhealthy: bool
    is_not_staged: bool
    was_not_rolled_back: bool


class Member(NamedTuple):
    """A host that has a ring, and is declared with something that is not stable for it."""

    host: str
    ring: str
    changes: frozenset[str]  # of what is declared, against what is stable
    has: frozenset[str]  # those of them that have reached it
    needs: frozenset[str]  # those that a ring must let it have
    kind: str | None  # its class, but for the TensorRT, which an upgrade changes. None if that is not known
    group: str | None
    is_named: bool
    preference: Preference | None  # None if it takes no place in this run


def _quota(ring: str, hosts: int) -> int:
    share = float(ring.rstrip("%"))
    if not ring.endswith("%"):
        return int(share)
    return max(int(share * hosts / 100 + 0.5), 1) if share else 0


class _Ring:
    """Of the hosts that share one value of rollout_stop_after."""

    def __init__(self, size: str, members: Sequence[Member]) -> None:
        self._size = size
        self._declaring = collections.Counter(change for member in members for change in member.changes)
        self._taken = collections.Counter((change, self._part(member)) for member in members for change in member.has)

    def _part(self, member: Member) -> str | None:
        return member.kind if self._size == CANARIES else ""

    def _has_room(self, member: Member, change: str) -> bool:
        if self._size == CANARIES:
            return not self._taken[change, member.kind] and not self._taken[change, None]
        return self._taken[change, ""] < _quota(self._size, self._declaring[change])

    def admit(self, member: Member) -> bool:
        """A host gets all that is declared for it, or nothing: its models may only work together."""
        if not all(self._has_room(member, change) for change in member.needs):
            return False
        self._taken.update((change, self._part(member)) for change in member.changes - member.has)
        return True

    def limits(self, member: Member) -> bool:
        """Whether it keeps this host out, or would if all others came first."""
        if self._size == CANARIES:
            return bool(member.needs)
        return any(_quota(self._size, self._declaring[change]) < self._declaring[change] for change in member.needs)


class _Rank(NamedTuple):
    preference: Preference | None
    represented: int  # of its class and its group, how many are in the ring already
    share_taken: float
    is_not_named: bool
    sizes: list[int]  # the smallest class has the fewest groups to choose from, so it chooses first
    host: str


def _places(member: Member) -> list[tuple[str, str | None]]:
    return [("class", member.kind), ("group", member.group)]


def _admitted(ring: _Ring, members: Sequence[Member]) -> Iterator[str]:
    """One of each class and group first, and then each by its size."""
    sizes = collections.Counter(place for member in members for place in _places(member))
    taken = collections.Counter(place for member in members if not member.needs for place in _places(member))

    def rank(member: Member) -> _Rank:
        shares = [taken[place] / sizes[place] for place in _places(member)]
        return _Rank(
            member.preference,
            represented=len([share for share in shares if share]),
            share_taken=sum(shares),
            is_not_named=not member.is_named,
            sizes=sorted(sizes[place] for place in _places(member)),
            host=member.host,
        )

    alike = collections.defaultdict(list)
    for member in sorted(members, key=lambda member: (not member.is_named, member.host), reverse=True):
        if member.needs and member.preference:
            alike[member.kind, member.group, member.preference, member.needs].append(member)
    queues = list(alike.values())
    while queues:
        queue = min(queues, key=lambda queue: rank(queue[-1]))
        member = queue.pop()
        if ring.admit(member):
            taken.update(_places(member))
            yield member.host
        else:
            queue.clear()  # the rest of it need the same
        queues = [queue for queue in queues if queue]


class Admission(NamedTuple):
    outside: set[str]
    limited: set[str]  # the changes that a ring keeps from some host


def admit(members: Sequence[Member]) -> Admission:
    by_size = collections.defaultdict(list)
    for member in members:
        by_size[member.ring].append(member)

    admission = Admission({member.host for member in members if member.needs}, set())
    for size, pool in by_size.items():
        ring = _Ring(size, pool)
        for member in pool:
            if ring.limits(member):
                admission.limited.update(member.needs)
        admission.outside.difference_update(_admitted(ring, pool))
    return admission
