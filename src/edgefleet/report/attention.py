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


def count_conditions(hosts: Sequence[HostRow]) -> dict[str, int]:
    counts = collections.Counter(host.condition for host in hosts)
    return {condition: counts[condition] for condition in CONDITIONS if counts[condition]}


def needing_attention(hosts: Sequence[HostRow]) -> list[Trouble]:
    troubles: dict[tuple[str, str], Trouble] = {}
    for host in hosts:
        if host.condition not in AS_PLANNED:
            key = (host.condition, host.why)
            troubles.setdefault(key, Trouble(*key, [], host.message)).hosts.append(host.name)
    return sorted(troubles.values(), key=lambda each: (CONDITIONS.index(each.condition), -len(each.hosts)))
