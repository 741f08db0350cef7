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
    changes: frozenset[str]  # what is declared, compared with what is stable
    has: frozenset[str]  # those of them that have reached it
    needs: frozenset[str]  # those that a ring must let it have
    kind: str | None  # its class, but for the TensorRT, which an upgrade changes. None if that is not known
    group: str | None
    is_named: bool
    preference: Preference | None  # None if it takes no place in this run


def _quota(ring: str, hosts: int) -> int:
    amount = float(ring.rstrip("%"))
    if not ring.endswith("%"):
        return int(amount)
    if not amount:
        return 0
    rounded = int(amount * hosts / 100 + 0.5)
    return max(rounded, 1)


class _Ring:
    """The places for the hosts that share one value of rollout_stop_after."""

    def __init__(self, size: str, members: Sequence[Member]) -> None:
        self._size = size
        self._declaring = collections.Counter(change for member in members for change in member.changes)
        self._taken = collections.Counter((change, self._pool(member)) for member in members for change in member.has)

    def _pool(self, member: Member) -> str | None:
        """A ring of canaries counts each kind by itself. Any other counts all its hosts together."""
        return member.kind if self._size == CANARIES else ""

    def _has_room(self, member: Member, change: str) -> bool:
        if self._size == CANARIES:
            return not self._taken[change, member.kind] and not self._taken[change, None]
        return self._taken[change, ""] < _quota(self._size, self._declaring[change])

    def admit(self, member: Member) -> bool:
        """A host gets all that is declared for it, or nothing: its models may only work together."""
        if not all(self._has_room(member, change) for change in member.needs):
            return False
        self._taken.update((change, self._pool(member)) for change in member.changes - member.has)
        return True

    def limits(self, member: Member) -> bool:
        """Whether the ring keeps this host out, or would if all others came first."""
        if self._size == CANARIES:
            return bool(member.needs)
        return any(_quota(self._size, self._declaring[change]) < self._declaring[change] for change in member.needs)


class _Rank(NamedTuple):
    """The lowest is admitted first."""

    preference: Preference | None
    represented: int  # of its class and its group, how many are in the ring already
    share_taken: float
    is_not_named: bool
    sizes: list[int]  # the smallest class has the fewest groups to choose from, so it chooses first
    host: str


def _places(member: Member) -> list[tuple[str, str | None]]:
    return [("class", member.kind), ("group", member.group)]


class _PlaceInQueue(NamedTuple):
    is_not_named: bool
    host: str


def _queues(members: Sequence[Member]) -> list[list[Member]]:
    """The hosts that want a place, in queues of those that are alike. The next of each queue is at its end."""
    alike = collections.defaultdict(list)
    for member in sorted(members, key=lambda member: _PlaceInQueue(not member.is_named, member.host), reverse=True):
        if member.needs and member.preference:
            alike[member.kind, member.group, member.preference, member.needs].append(member)
    return list(alike.values())


def _admitted(ring: _Ring, members: Sequence[Member]) -> Iterator[str]:
    """The hosts that get in: first one of each class and group, and then more in proportion to their sizes."""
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

    queues = _queues(members)
    while queues:
        queue = min(queues, key=lambda queue: rank(queue[-1]))
        member = queue.pop()
        if ring.admit(member):
            taken.update(_places(member))
            yield member.host
        else:
            queue.clear()  # the rest of the queue needs the same changes
        queues = [queue for queue in queues if queue]


class Admission(NamedTuple):
    outside: set[str]
    limited: set[str]  # the changes that a ring keeps from some host


def admit(members: Sequence[Member]) -> Admission:
    by_size = collections.defaultdict(list)
    for member in members:
        by_size[member.ring].append(member)

    admission = Admission(outside={member.host for member in members if member.needs}, limited=set())
    for size, ring_members in by_size.items():
        ring = _Ring(size, ring_members)
        for member in ring_members:
            if ring.limits(member):
                admission.limited.update(member.needs)
        admission.outside.difference_update(_admitted(ring, ring_members))
    return admission
