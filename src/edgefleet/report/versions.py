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


class _Rank(NamedTuple):
    """The smaller one is listed first."""

    model: str
    more_hosts: int
    version: str


def _rank(spread: Spread) -> _Rank:
    return _Rank(model=spread.model, more_hosts=-len(spread.hosts), version=spread.version)


def version_spread(hosts: Sequence[HostRow]) -> list[Spread]:
    """By model, the most widespread first."""
    running = collections.defaultdict(list)
    for host in sorted(hosts, key=lambda host: host.name):
        for model, version in host.versions.items():
            running[model, version].append(host.name)
    totals = collections.Counter(model for host in hosts for model in host.versions)
    spreads = []
    for (model, version), names in running.items():
        percent = round(100 * len(names) / totals[model])
        spreads.append(Spread(model, version, names, percent))
    return sorted(spreads, key=_rank)
