"""Release logs of fleets that are too large to run."""

from __future__ import annotations

from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.release import Release
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.entries import (
    Author,
    Began,
    Entry,
    Purpose,
    Result,
    Share,
    Stable,
    Stamp,
    WaveBegan,
    WaveEnded,
)


def rollout_entries(number: int, release: Release, hosts: list[str], *, wave: int) -> list[Entry]:
    """Of a rollout that every host has passed, in waves of that size."""

    def stamp(height: int) -> Stamp:
        return Stamp(height, [], str(number), "2026-01-01T00:00:00Z")

    began = Began(stamp(2 * number + 1), Purpose.CHANGE, Author(), [Share(release, hosts)])
    entries: list[Entry] = [began]
    for index, start in enumerate(range(0, len(hosts), wave)):
        going = hosts[start : start + wave]
        entries.append(WaveBegan(stamp(2 * index + 1), began.id, {"orin": going}))
        entries.append(WaveEnded(stamp(2 * index + 2), began.id, {Result.PASSED: going}))
    return [*entries, Stable(stamp(2 * number + 2), began.id)]
