# GNU General Public License v3.0+ (see COPYING)
"""Which entries a device keeps, so that a run whose log lacks them can learn of them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Iterator
from typing import NamedTuple

from .entries import OF_TRUST, Began, Failed, Joined, Lifted, Rejected, TookOver, WaveBegan, id_of, kind_of
from .log import Log

_NEWEST_ENTRIES = 100
_NEWEST_REJECTIONS = 200
_NEWEST_WITH_WAVES = 3
# A device that lacks one of these gets a call of its own. The rest can wait for its next order.
_DECISIVE = {kind.kind for kind in (Began, Failed, Joined, Lifted, Rejected, TookOver)}


class Update(NamedTuple):
    add: list[str]
    drop: list[str]


class Copies:
    def __init__(self, log: Log) -> None:
        self._log = log

    def _of_rollout(self, rollout: str) -> Iterator[str]:
        yield from self._log.wave_names(rollout)
        yield from (entry.name for entry in self._log.stable_entries(rollout))

    @functools.cached_property
    def _for_all(self) -> frozenset[str]:
        log = self._log
        names = set(log.names[-_NEWEST_ENTRIES:])
        names.update(failed.name for failed in log.failures[-_NEWEST_ENTRIES:])
        for kind in (Rejected, Lifted):
            names.update(log.names_of(kind)[-_NEWEST_REJECTIONS:])
        for name in log.names_of(Began)[-_NEWEST_WITH_WAVES:]:
            names.update(self._of_rollout(id_of(name)))
        return frozenset(name for name in names if kind_of(name) not in OF_TRUST)

    def _for_host(self, host: str) -> set[str]:
        """The entries of the host's own rollouts, down to the release that a rollback would bring back."""
        log = self._log
        names: set[str] = set()
        recent_count = len(log.recent(host))
        for position, step in enumerate(itertools.islice(log.timeline(host), _NEWEST_ENTRIES)):
            names.update(self._of_rollout(step.rollout))
            if step.began:
                names.add(step.began.name)
            else:
                names.update(log.names_of(TookOver))
            if position >= recent_count and not log.is_rejected(host, step):
                break
        if host in log.joins:
            names.add(log.joins[host].name)
        return names

    def update(self, host: str, kept: Collection[str]) -> Update:
        """An entry that this log does not know is never dropped."""
        wanted = self._for_all | self._for_host(host)
        drop = [name for name in kept if name not in wanted and self._log.has(name)]
        return Update(sorted(wanted.difference(kept)), drop)

    def for_a_store(self, hosts: Collection[str]) -> set[str]:
        """What those hosts would keep if they were pushed to, and whom to trust."""
        log = self._log
        names = set(self._for_all)
        names.update(name for name in log.names if kind_of(name) in OF_TRUST)
        names.update(log.joins[host].name for host in hosts if host in log.joins)
        # One host stands for all that have the same recent rollouts.
        representatives = {tuple(step.rollout for step in log.recent(host)): host for host in hosts}
        for host in representatives.values():
            names.update(self._for_host(host))
        return names

    @functools.cached_property
    def _decisive(self) -> frozenset[str]:
        """Until a rollout is stable, its waves tell who is in its ring."""
        names = set()
        for name in self._for_all:
            is_on_trial = kind_of(name) == WaveBegan.kind and not self._log.stable_entries(name.split("/")[1])
            if is_on_trial or kind_of(name) in _DECISIVE:
                names.add(name)
        return frozenset(names)

    def lacks_decisive(self, kept: Collection[str]) -> bool:
        return not self._decisive.issubset(kept)
