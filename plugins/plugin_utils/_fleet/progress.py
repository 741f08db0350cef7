# GNU General Public License v3.0+ (see COPYING)
"""How far one rollout has come, from the entries of its waves."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from dataclasses import dataclass, field

from .entries import Entry, Result, WaveBegan, WaveEnded

RUNS_IT = (Result.PASSED, Result.DEGRADED, Result.FOUND, Result.INCONCLUSIVE, Result.UNHEALTHY)


@dataclass
class RolloutProgress:
    reached: set[str] = field(default_factory=set)  # they were ordered to switch, and may have
    passed: set[str] = field(default_factory=set)
    staged: set[str] = field(default_factory=set)  # they were ordered to stage
    upgraded: set[str] = field(default_factory=set)  # they were ordered to change packages, and may have
    owing: set[str] = field(default_factory=set)  # the operator's tasks after their turn did not finish
    open: dict[str, WaveBegan] = field(default_factory=dict)  # by host, a turn that has not ended
    classes: dict[str, str] = field(default_factory=dict)  # by host, as at its last turn
    missed: set[str] | None = None  # once a run has come to its last wave: the hosts that were absent
    canaries: set[str] = field(default_factory=set)  # they were ordered to switch before their class was proven
    probation: set[str] = field(default_factory=set)
    unhealthy: set[str] = field(default_factory=set)
    inconclusive: set[str] = field(default_factory=set)
    # By its id, each wave past the canaries whose run has left it in probation.
    long_waves: dict[str, WaveBegan] = field(default_factory=dict)
    # Both go by the device class, and by whether the turn only staged.
    proofs: set[tuple[str, bool]] = field(default_factory=set)
    degraded: dict[tuple[str, bool], set[str]] = field(default_factory=lambda: collections.defaultdict(set))
    _keep_their_place: set[str] = field(default_factory=set)  # in `reached`, even if a later turn is withdrawn

    def is_proven(self, device_class: str, *, stages: bool) -> bool:
        """A switch proves more than staging does."""
        return (device_class, False) in self.proofs or (device_class, stages) in self.proofs

    def begin(self, wave: WaveBegan) -> None:
        for device_class, hosts in wave.classes.items():
            self.open.update(dict.fromkeys(hosts, wave))
            self.classes.update(dict.fromkeys(hosts, device_class))
            if wave.stages:
                self.staged.update(hosts)
            else:
                self.reached.update(hosts)
                if not self.is_proven(device_class, stages=False):
                    self.canaries.update(hosts)
            if wave.upgrades:
                self.upgraded.update(hosts)
        if wave.missed is not None:
            self.missed = {*(self.missed or ()), *wave.missed}

    def _note_health(self, host: str, result: Result, wave: WaveBegan | None) -> None:
        has_changed_nothing = result == Result.WITHDRAWN and wave is not None
        if result == Result.PROBATION and host not in self.passed:
            self.probation.add(host)
            if wave and host not in self.canaries:
                self.long_waves[wave.id] = wave
        elif not has_changed_nothing:
            self.probation.discard(host)
        if result in RUNS_IT:
            self.unhealthy.discard(host)
            self.inconclusive.discard(host)
        if result == Result.UNHEALTHY:
            self.unhealthy.add(host)
        elif result == Result.INCONCLUSIVE:
            self.inconclusive.add(host)

    def end(self, host: str, result: Result) -> None:
        wave = self.open.pop(host, None)
        stages = bool(wave and wave.stages) and result != Result.FOUND
        if result == Result.PASSED:
            self.proofs.add((self.classes.get(host, ""), stages))
        elif result == Result.DEGRADED:
            self.degraded[self.classes.get(host, ""), stages].add(host)
        elif result in (Result.FAILED, Result.WITHDRAWN) and host not in self.passed:
            self.upgraded.discard(host)  # it has gone back by itself

        if stages:
            if result == Result.WITHDRAWN:
                self.staged.discard(host)
            return
        self._note_health(host, result, wave)
        if result != Result.WITHDRAWN:
            self._keep_their_place.add(host)
            self.reached.add(host)
            if result in RUNS_IT:
                self.passed.add(host)
        elif host not in self._keep_their_place:
            self.reached.discard(host)


def progress_of(entries: Iterable[Entry]) -> RolloutProgress:
    progress = RolloutProgress()
    for entry in entries:
        if isinstance(entry, WaveBegan):
            progress.begin(entry)
        elif isinstance(entry, WaveEnded):
            for result, hosts in entry.results.items():
                for host in hosts:
                    progress.end(host, Result(result))
                progress.owing.difference_update(hosts)
            progress.owing.update(entry.owing)
    return progress
