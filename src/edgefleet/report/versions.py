"""Which version runs where."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import NamedTuple

from .rows import HostRow


class Spread(NamedTuple):
    model: str
    version: str
    hosts: list[str]
    percent: int  # of the hosts that have the model


def version_spread(hosts: Sequence[HostRow]) -> list[Spread]:
    """By model, the most widespread first."""
    running = collections.defaultdict(list)
    for host in sorted(hosts, key=lambda host: host.name):
        for each in host.versions.items():
            running[each].append(host.name)
    totals = collections.Counter(model for host in hosts for model in host.versions)
    found = [Spread(*each, names, round(100 * len(names) / totals[each[0]])) for each, names in running.items()]
    return sorted(found, key=lambda each: (each.model, -len(each.hosts), each.version))
