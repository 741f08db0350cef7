"""A timer unit, with the monotonic settings of systemd.timer."""

from __future__ import annotations

import random
import time
from collections.abc import Callable

from . import processes, unit_files
from .service import Service
from .unit_files import Definition

_BOOTED = time.monotonic()


class Timer(Service):
    def __init__(self, definition: Definition, trigger: Callable[[str], None]) -> None:
        """``trigger`` starts a service, and returns when that has ended."""
        super().__init__(definition)
        self._trigger = trigger

    def _seconds(self, key: str) -> float | None:
        return unit_files.seconds(self.definition.value(key, "0"))

    def _is_stopped_within(self, seconds: float | None) -> bool:
        """systemd may be late by AccuracySec, which is a minute unless it is set."""
        if seconds is not None:
            seconds += random.uniform(0, self._seconds("RandomizedDelaySec") or 0)
            seconds += random.uniform(0, unit_files.seconds(self.definition.value("AccuracySec", "60")) or 0)
        with processes.changed:
            return processes.changed.wait_for(lambda: self.stopping, seconds)

    def run(self) -> None:
        """A time after the boot that has passed elapses at once. Without one, OnUnitInactiveSec never does."""
        self.enter("active")
        after_boot = self._seconds("OnBootSec")
        pause = None if after_boot is None else max(0, _BOOTED + after_boot - time.monotonic())
        while not self._is_stopped_within(pause):
            self._trigger(self.name.removesuffix(".timer") + ".service")
            pause = self._seconds("OnUnitInactiveSec")
        self.enter("inactive")
