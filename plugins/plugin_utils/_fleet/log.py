# GNU General Public License v3.0+ (see COPYING)
"""The release log as a value: it never changes, and reads an entry only when it is asked about it."""

from __future__ import annotations

import collections
import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from ...module_utils._contract.order import Order
from ...module_utils._contract.release import Release
from .changes import parts
from .entries import (
    Began,
    Enrolled,
    Entry,
    Failed,
    Joined,
    Keys,
    Lifted,
    Past,
    Rejected,
    Stable,
    Stamp,
    TookOver,
    WaveEntry,
    height_of,
    id_of,
    kind_of,
)
from .progress import RolloutProgress, progress_of

E = TypeVar("E", bound=Entry)

_MOST_HEADS = 50  # of the entries of the greatest height, how many the next one names as its parents


class Source(Protocol):
    def entry(self, name: str) -> Entry: ...

    def wave_names(self, rollout: str) -> Collection[str]: ...


class HostRelease(NamedTuple):
    """One host's release of one rollout: a step of its timeline."""

    rollout: str
    release: Release
    began: Began | None  # None for one from before the log
    has_run: bool = False  # it is of the host's own past
    was_stable: bool = False  # it is of a past, and had not come to rest at a ring

    @property
    def rollout_size(self) -> int:
        """How many hosts the rollout lists."""
        return len(self.began.releases) if self.began else 0


class Objection(NamedTuple):
    rejection: Rejected
    part: str


def _pasts_by_host(takeovers: Iterable[TookOver]) -> dict[str, Past]:
    pasts: dict[str, Past] = {}
    for entry in takeovers:
        for past in entry.pasts:
            pasts.update(dict.fromkeys(past.hosts, past))
    return pasts


class Log:
    def __init__(
        self,
        source: Source,
        names: Collection[str],
        added: Mapping[str, Entry] | None = None,
        learned: Collection[str] = (),
    ) -> None:
        """``names`` are the source's entries, without the waves. ``learned`` are the ids that only devices told of."""
        self._source = source
        self._added = added or {}
        self.names = sorted({*names, *(name for name in self._added if "/" not in name)})
        self.learned = learned
        self._progress: dict[str, RolloutProgress] = {}
        self._of_kind: dict[str, list[Any]] = {}
        self._rejections_of: dict[str, list[Objection]] = {}
        self._recent: dict[str, list[HostRelease]] = {}
        self._targets: dict[str, HostRelease | None] = {}

    def plus(self, entries: Collection[Entry], *, are_learned: bool = False) -> Log:
        learned = {*self.learned, *(entry.id for entry in entries)} if are_learned else self.learned
        added = {**self._added, **{entry.name: entry for entry in entries}}
        log = Log(self._source, self.names, added, learned)
        touched = {entry.rollout for entry in entries if isinstance(entry, WaveEntry)}
        log._progress = {rollout: progress for rollout, progress in self._progress.items() if rollout not in touched}
        return log

    def entry(self, name: str) -> Entry:
        return self._added.get(name) or self._source.entry(name)

    def wave_names(self, rollout: str) -> list[str]:
        added = (name for name in self._added if name.startswith(f"waves/{rollout}/"))
        return sorted({*self._source.wave_names(rollout), *added})

    def has(self, name: str) -> bool:
        if name in self._added:
            return True
        if "/" in name:
            return name in self._source.wave_names(name.split("/")[1])
        return name in self._name_set

    @functools.cached_property
    def _name_set(self) -> frozenset[str]:
        return frozenset(self.names)

    @property
    def height(self) -> int:
        return height_of(self.names[-1]) if self.names else 0

    def stamp(self, run: str, when: str, *, rollout: str | None = None, parents: Collection[str] = ()) -> Stamp:
        """The stamp of the next entry. A rollout's waves are ordered among themselves."""
        names = self.wave_names(rollout) if rollout else self.names
        height = height_of(names[-1]) if names else 0
        heads = [id_of(name) for name in names[-_MOST_HEADS:] if height_of(name) == height]
        return Stamp(height + 1, sorted({*heads, *parents}), run, when)

    @functools.cached_property
    def _by_kind(self) -> dict[str, list[str]]:
        names = collections.defaultdict(list)
        for name in self.names:
            names[kind_of(name)].append(name)
        return names

    def names_of(self, kind: type[Entry]) -> Sequence[str]:
        return self._by_kind.get(kind.kind, ())

    def all(self, kind: type[E]) -> list[E]:
        """The entries of that kind, the oldest first."""
        if kind.kind not in self._of_kind:
            self._of_kind[kind.kind] = [self.entry(name) for name in self.names_of(kind)]
        return self._of_kind[kind.kind]

    def rollouts(self) -> Iterator[Began]:
        """The rollouts, the newest first."""
        for name in reversed(self.names_of(Began)):
            yield cast(Began, self.entry(name))

    def progress(self, rollout: str) -> RolloutProgress:
        if rollout not in self._progress:
            self._progress[rollout] = progress_of(self.entry(name) for name in self.wave_names(rollout))
        return self._progress[rollout]

    # Hosts that pull.

    @functools.cached_property
    def device_keys(self) -> dict[str, str]:
        """The public key of each host that is enrolled."""
        newest = {host: key for entry in self.all(Enrolled) for host, key in entry.devices.items()}
        return {host: key for host, key in newest.items() if key}

    @property
    def keys(self) -> Keys | None:
        return max(reversed(self.all(Keys)), key=lambda entry: entry.key_list.number, default=None)

    # A host's releases.

    @functools.cached_property
    def pasts(self) -> dict[str, Past]:
        return _pasts_by_host(self.all(TookOver))

    @functools.cached_property
    def learned_pasts(self) -> set[str]:
        """The hosts that another log has taken over."""
        return set(_pasts_by_host(entry for entry in self.all(TookOver) if entry.id in self.learned))

    @functools.cached_property
    def joins(self) -> dict[str, Joined]:
        return {host: entry for entry in self.all(Joined) for host in entry.peers}

    def _peers(self, host: str, height: int = 0) -> Iterator[str]:
        """The hosts whose place this one takes in entries of that height: the one it joined, and so on."""
        seen = {host}
        while entry := self.joins.get(host):
            peer = entry.peers[host]
            if entry.stamp.height <= height or peer in seen:
                return
            seen.add(peer)
            yield peer
            host = peer

    def release_in(self, began: Began, host: str) -> Release | None:
        release = began.releases.get(host)
        if release or host not in self.joins:
            return release
        for peer in self._peers(host, began.stamp.height):
            if peer in began.releases:
                return began.releases[peer]
        return None

    def timeline(self, host: str) -> Iterator[HostRelease]:
        """The host's releases, the newest first, rejected ones too."""
        for began in self.rollouts():
            if release := self.release_in(began, host):
                yield HostRelease(began.id, release, began)

        owner = next((name for name in (host, *self._peers(host)) if name in self.pasts), None)
        if owner is None:
            return
        past = self.pasts[owner]
        kept = [earlier for earlier in past.releases if earlier.release and not earlier.is_undone]
        for earlier in reversed(kept):
            may_rest_at_a_ring = past.is_declared and earlier is kept[-1]
            yield HostRelease(
                earlier.rollout,
                cast(Release, earlier.release),
                began=None,
                has_run=owner == host,
                was_stable=not may_rest_at_a_ring,
            )

    def recent(self, host: str) -> Sequence[HostRelease]:
        """The releases that the host can have a turn for: down to the newest that is passed and not rejected."""
        if host not in self._recent:
            steps = []
            for step in self.timeline(host):
                steps.append(step)
                if self.has_passed(host, step) and not self.is_rejected(host, step):
                    break
            self._recent[host] = steps
        return self._recent[host]

    def hosts(self) -> set[str]:
        return {*self.pasts, *self.joins, *(host for began in self.rollouts() for host in began.releases)}

    def has_passed(self, host: str, step: HostRelease) -> bool:
        return step.has_run or host in self.progress(step.rollout).passed

    def has_reached(self, host: str, step: HostRelease) -> bool:
        return step.has_run or host in self.progress(step.rollout).reached

    def was_ever_reached(self, host: str) -> bool:
        return any(self.has_reached(host, step) for step in self.timeline(host))

    # Stability.

    @functools.cached_property
    def _stable(self) -> dict[str, list[Stable]]:
        by_rollout = collections.defaultdict(list)
        for entry in self.all(Stable):
            by_rollout[entry.rollout].append(entry)
        return by_rollout

    def stable_entries(self, rollout: str) -> Sequence[Stable]:
        return self._stable.get(rollout, ())

    def is_stable(self, host: str, step: HostRelease, *, below: float = float("inf")) -> bool:
        """With ``below``: whether the rollout was stable for the host before an entry of that height."""
        if step.was_stable:
            return True
        return any(entry.stamp.height < below and host not in entry.but for entry in self.stable_entries(step.rollout))

    # Rejections and failures.

    @functools.cached_property
    def _lifts(self) -> dict[str, list[Lifted]]:
        by_lifted_entry = collections.defaultdict(list)
        for entry in self.all(Lifted):
            by_lifted_entry[entry.entry].append(entry)
        return by_lifted_entry

    def lifts_of(self, entry: Entry) -> Sequence[Lifted]:
        return self._lifts.get(entry.id, ())

    def is_lifted(self, entry: Entry, host: str, part: str | None = None) -> bool:
        for lift in self.lifts_of(entry):
            if lift.parts is not None and part not in lift.parts:
                continue
            if lift.hosts is None:
                return True
            host_and_peers = {host, *self._peers(host, lift.stamp.height)}
            if not host_and_peers.isdisjoint(lift.hosts):
                return True
        return False

    @functools.cached_property
    def rejected_rollouts(self) -> dict[str, Rejected]:
        return {entry.rollout: entry for entry in self.all(Rejected) if entry.rollout}

    def _rejections_in(self, release: Release) -> list[Objection]:
        if release.digest not in self._rejections_of:
            contained = parts(release)
            self._rejections_of[release.digest] = [
                Objection(entry, part) for entry in self.all(Rejected) for part in entry.parts if part in contained
            ]
        return self._rejections_of[release.digest]

    def objections(self, host: str, release: Release) -> list[Objection]:
        """What is rejected in that release, for this host."""
        return [
            objection
            for objection in self._rejections_in(release)
            if not self.is_lifted(objection.rejection, host, objection.part)
        ]

    def is_rejected(self, host: str, step: HostRelease) -> bool:
        if step.rollout in self.rejected_rollouts:
            return True
        return bool(self._rejections_in(step.release) and self.objections(host, step.release))

    def rejects_order(self, host: str, order: Order) -> bool:
        if order.rollout in self.rejected_rollouts:
            return True
        return order.release is not None and bool(self.objections(host, order.release))

    def target(self, host: str) -> HostRelease | None:
        """The host's newest release that is not rejected."""
        if host not in self._targets:
            not_rejected = (step for step in self.timeline(host) if not self.is_rejected(host, step))
            self._targets[host] = next(not_rejected, None)
        return self._targets[host]

    @functools.cached_property
    def failures(self) -> list[Failed]:
        """The failures that have not been lifted for every host."""
        return [entry for entry in self.all(Failed) if all(lift.hosts for lift in self.lifts_of(entry))]


class Draft:
    """A log, and the entries that one call of `assign` has added to it."""

    def __init__(self, log: Log, run: str, when: str) -> None:
        self.log = log
        self.entries: list[Entry] = []
        self._run = run
        self._when = when

    def make(self, kind: type[E], *, parents: Collection[str] = (), **fields: Any) -> E:
        rollout = fields["rollout"] if issubclass(kind, WaveEntry) else None
        return kind(self.log.stamp(self._run, self._when, rollout=rollout, parents=parents), **fields)

    def put(self, entry: E) -> E:
        self.entries.append(entry)
        self.log = self.log.plus([entry])
        return entry

    def add(self, kind: type[E], *, parents: Collection[str] = (), **fields: Any) -> E:
        return self.put(self.make(kind, parents=parents, **fields))
