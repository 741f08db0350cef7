"""What each rollout changed, in one pass over the log from its start."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.release import Release
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.changes import NOTHING, describe
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.entries import Began, Joined, Rejected, TookOver
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.log import Log


@dataclass(frozen=True, eq=False)
class _Link:
    """A release with those before it. Hosts that have had the same releases share one."""

    rollout: str
    release: Release
    earlier: _Link | None


class _Lineage:
    def __init__(self) -> None:
        self.newest: dict[str, _Link] = {}  # by host
        self.rejected: set[str | None] = set()

    def _newest_not_rejected(self, link: _Link | None) -> Release:
        while link and link.rollout in self.rejected:
            link = link.earlier
        return link.release if link else NOTHING

    def take_over(self, entry: TookOver) -> None:
        for past in entry.pasts:
            link = None
            for earlier in past.releases:
                if earlier.release and not earlier.is_undone:
                    link = _Link(earlier.rollout, earlier.release, link)
            if link:
                self.newest.update({host: link for host in past.hosts if host not in self.newest})

    def join(self, entry: Joined) -> None:
        self.newest.update({host: self.newest[peer] for host, peer in entry.peers.items() if peer in self.newest})

    def begin(self, began: Began, shown: Collection[str] | None) -> list[str]:
        """Gives the changes for the hosts that are shown."""
        changes: list[str] = []
        for share in began.shares:
            alike: dict[_Link | None, list[str]] = {}
            for host in share.hosts:
                alike.setdefault(self.newest.get(host), []).append(host)
            for link, hosts in alike.items():
                if shown is None or any(host in shown for host in hosts):
                    changes += describe(self._newest_not_rejected(link), share.release)
                self.newest.update(dict.fromkeys(hosts, _Link(began.id, share.release, link)))
        return list(dict.fromkeys(changes))


def changes_by_rollout(log: Log, hosts: Collection[str] | None) -> dict[str, list[str]]:
    """What each rollout changed from each host's release before it. Rollouts rejected by then are passed over."""
    lineage = _Lineage()
    changes = {}
    for entry in map(log.entry, log.names):
        if isinstance(entry, Began):
            changes[entry.id] = lineage.begin(entry, hosts)
        elif isinstance(entry, Rejected):
            lineage.rejected.add(entry.rollout)
        elif isinstance(entry, Joined):
            lineage.join(entry)
        elif isinstance(entry, TookOver):
            lineage.take_over(entry)
    return changes
