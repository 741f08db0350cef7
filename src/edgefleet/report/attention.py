"""What needs attention, with the hosts that share a trouble taken together."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import NamedTuple

from .rows import AS_PLANNED, CONDITIONS, HostRow


class Trouble(NamedTuple):
    condition: str
    why: str
    hosts: list[str]
    message: str  # of the first host


class _Rank(NamedTuple):
    """The smaller one is listed first."""

    more_urgent: int
    more_hosts: int


def _rank(trouble: Trouble) -> _Rank:
    return _Rank(more_urgent=CONDITIONS.index(trouble.condition), more_hosts=-len(trouble.hosts))


def count_conditions(hosts: Sequence[HostRow]) -> dict[str, int]:
    counts = collections.Counter(host.condition for host in hosts)
    return {condition: counts[condition] for condition in CONDITIONS if counts[condition]}


def needing_attention(hosts: Sequence[HostRow]) -> list[Trouble]:
    troubles: dict[tuple[str, str], Trouble] = {}
    for host in hosts:
        if host.condition not in AS_PLANNED:
            key = (host.condition, host.why)
            if key not in troubles:
                troubles[key] = Trouble(host.condition, host.why, [], host.message)
            troubles[key].hosts.append(host.name)
    return sorted(troubles.values(), key=_rank)
