"""The rollouts of the release log, as `edgefleet log` lists them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace

from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.entries import (
    Author,
    Began,
    Entry,
    Forced,
    TookOver,
    WaveEnded,
)
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.log import Log
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.progress import progress_of
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.wording import some_hosts, some_versions

from ..report.reading import text, timestamp
from .lineage import changes_by_rollout
from .states import State, States, count_hosts, rejected_by


@dataclass(frozen=True)
class Rollout:
    id: str
    kind: str  # change, rollback --to, own play, forced build or take-over
    who: str
    when: str
    commit: str | None
    dirty: bool
    changes: list[str]
    state: str  # on trial, resting, staged, stable, superseded, failed, halted, rejected, live or recorded
    summary: str  # the state in words
    hosts: int
    passed: int | None  # None for a forced build and a take-over, which have no waves
    retried: bool
    learned: bool  # only devices have told of it
    scores: list[str] = field(default_factory=list)  # of each model that has samples, as its first canary found it


def _rollout(
    log: Log,
    entry: Entry,
    kind: str,
    changes: list[str],
    state: State,
    *,
    hosts: int,
    passed: int | None = None,
    retried: bool = False,
) -> Rollout:
    author: Author = getattr(entry, "author", Author())
    return Rollout(
        id=entry.id,
        kind=kind,
        who=text(author.who),
        when=timestamp(entry.stamp.when) or "",
        commit=text(author.commit) or None,
        dirty=bool(author.dirty),
        changes=list(map(text, changes)),
        state=state.name,
        summary=text(state.words),
        hosts=hosts,
        passed=passed,
        retried=retried,
        learned=entry.id in log.learned,
    )


def _first_scores(waves: Iterable[Entry]) -> list[str]:
    lines: dict[str, str] = {}
    for wave in waves:
        if isinstance(wave, WaveEnded):
            for score in wave.scores:
                lines.setdefault(score.model, text(score.line()))
    return list(lines.values())


def _of_began(log: Log, began: Began, changes: list[str], states: States) -> Rollout:
    # log.progress would keep the progress of every rollout in memory.
    waves = list(map(log.entry, log.wave_names(began.id)))
    progress = progress_of(waves)
    hosts = {*began.releases, *progress.reached, *progress.staged}  # with the newcomers
    state = states.of(began, progress, hosts)
    rollout = _rollout(
        log,
        began,
        str(began.purpose),
        changes,
        state,
        hosts=len(hosts),
        passed=len(progress.passed),
        retried=states.was_retried(began),
    )
    return replace(rollout, scores=_first_scores(waves))


def _of_forced(log: Log, forced: Forced) -> Rollout:
    rejection = log.rejected_rollouts.get(forced.id)
    state = rejected_by(rejection) if rejection else State("recorded", f"ordered for {count_hosts(len(forced.hosts))}")
    changes = [f"new engines of the same release on {some_hosts(forced.hosts)}"]
    return _rollout(log, forced, "forced build", changes, state, hosts=len(forced.hosts))


def _of_take_over(log: Log, entry: TookOver) -> Rollout:
    running: dict[str, list[str]] = {}
    for past in entry.pasts:
        in_force = [earlier.release for earlier in past.releases if earlier.release and not earlier.is_undone]
        versions = some_versions(in_force[-1].versions) if in_force else "no engines"
        running.setdefault(versions, []).extend(past.hosts)
    changes = [f"found {versions} on {some_hosts(sorted(hosts))}" for versions, hosts in running.items()]
    host_count = sum(map(len, running.values()))
    state = State("recorded", f"recorded the past of {count_hosts(host_count)}")
    return _rollout(log, entry, "take-over", changes, state, hosts=host_count)


def _lists_any(log: Log, entry: Entry, hosts: Collection[str]) -> bool:
    if isinstance(entry, Began):
        return any(log.release_in(entry, host) for host in hosts)
    if isinstance(entry, TookOver):
        return any(host in hosts for past in entry.pasts for host in past.hosts)
    return isinstance(entry, Forced) and any(host in hosts for host in entry.hosts)


def _with_peers(log: Log, hosts: Collection[str]) -> set[str]:
    """A newcomer has the earlier releases of the host that it joined."""
    peers = {log.joins[host].peers[host] for host in hosts if host in log.joins}
    return peers.union(hosts)


def read_rollouts(log: Log, hosts: Collection[str] | None = None) -> Iterator[Rollout]:
    """The rollouts, the newest first; with ``hosts``, those that list one. Raises FleetError for a damaged entry."""
    changes = changes_by_rollout(log, None if hosts is None else _with_peers(log, hosts))
    states = States(log)
    for entry in map(log.entry, reversed(log.names)):
        if isinstance(entry, Began):
            rollout = _of_began(log, entry, changes[entry.id], states)
        elif isinstance(entry, Forced):
            rollout = _of_forced(log, entry)
        elif isinstance(entry, TookOver):
            rollout = _of_take_over(log, entry)
        else:
            continue
        if hosts is None or _lists_any(log, entry, hosts):
            yield rollout
