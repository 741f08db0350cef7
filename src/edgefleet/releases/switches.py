"""When each host switched to which release, as far as the log tells."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.history import Reason
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.release import Release
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.entries import (
    Began,
    Past,
    Purpose,
    Result,
    TookOver,
    WaveBegan,
    WaveEnded,
)
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.log import Log

from ..report.reading import text, timestamp

_LIVE = (Result.PASSED, Result.DEGRADED, Result.FOUND)


class Switch(NamedTuple):
    time: str | None
    versions: dict[str, str]
    reason: str
    run: str = ""
    is_first: bool = False  # nothing was live before it


class _Turn(NamedTuple):
    host: str
    wave: WaveBegan | None  # None if the host was found to run the release
    ended: WaveEnded


def _versions(release: Release) -> dict[str, str]:
    return {text(name): text(version) for name, version in release.versions.items()}


def _of_past(past: Past, taken_over: str) -> list[Switch]:
    """Where a later release was undone, the log knows only that the earlier one was back by the take-over."""
    switches = []
    in_force = None
    newest_is_undone = False
    for earlier in past.releases:
        if not earlier.release:
            continue
        versions = _versions(earlier.release)
        switches.append(Switch(timestamp(earlier.since), versions, str(Reason.UNKNOWN), earlier.since))
        newest_is_undone = earlier.is_undone
        if not earlier.is_undone:
            in_force = versions
    if newest_is_undone and in_force is not None:
        switches.append(Switch(timestamp(taken_over), in_force, str(Reason.ROLLBACK)))
    return switches


def _turns(log: Log, rollout: str) -> Iterator[_Turn]:
    """The turns that left a host on that rollout's release."""
    open_waves: dict[str, WaveBegan] = {}
    for entry in map(log.entry, log.wave_names(rollout)):
        if isinstance(entry, WaveBegan):
            open_waves.update({host: entry for hosts in entry.classes.values() for host in hosts})
        elif isinstance(entry, WaveEnded):
            for result, hosts in entry.results.items():
                for host in hosts:
                    wave = open_waves.pop(host, None)
                    is_only_staged = wave and wave.stages and result != Result.FOUND
                    if result in _LIVE and not is_only_staged:
                        yield _Turn(host, wave, entry)


def _release_of(log: Log, rollout: str, began: Began | None, host: str) -> Release | None:
    if began:
        return log.release_in(began, host)
    return next((step.release for step in log.timeline(host) if step.rollout == rollout), None)


def _reason(began: Began | None, wave: WaveBegan | None, *, goes_back: bool) -> Reason:
    if wave is None:
        return Reason.UNKNOWN
    if goes_back or (began and began.purpose == Purpose.ROLLBACK):
        return Reason.ROLLBACK
    return Reason.UPGRADE if wave.upgrades else Reason.REBUILD


def logged_switches(log: Log, hosts: Collection[str]) -> dict[str, list[Switch]]:
    """Each host's switches, the oldest first. A switch has the time at which its wave ended."""
    switches: dict[str, list[Switch]] = {host: [] for host in hosts}
    rollouts: dict[str, Began | None] = {began.id: began for began in log.rollouts()}  # the newest first
    for entry in log.all(TookOver):
        for past in entry.pasts:
            for earlier in past.releases:
                rollouts.setdefault(earlier.rollout, None)
            for host in switches.keys() & past.hosts:
                switches[host] += _of_past(past, entry.stamp.when)

    left_at: dict[str, str] = {}  # by host, the earliest time at which it had a newer rollout
    for rollout, began in rollouts.items():
        arrivals: dict[str, str] = {}
        for host, wave, ended in _turns(log, rollout):
            if host in switches and (release := _release_of(log, rollout, began, host)):
                when = ended.stamp.when
                run = (wave or ended).stamp.run
                goes_back = left_at.get(host, when) < when
                reason = _reason(began, wave, goes_back=goes_back)
                switches[host].append(Switch(timestamp(when), _versions(release), str(reason), run))
                arrivals.setdefault(host, min(when, left_at.get(host, when)))
        left_at.update(arrivals)
    for of_host in switches.values():
        of_host.sort(key=lambda switch: switch.time or "")
    return switches
