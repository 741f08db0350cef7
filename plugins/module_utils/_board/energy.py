# GNU General Public License v3.0+ (see COPYING)
"""What the module draws while an engine is timed."""

from __future__ import annotations

import collections
import contextlib
import statistics
import threading
from typing import Iterator

from . import sensors

# trtexec times for 3 s at the end of its run. Before that it loads the engine, with the GPU at rest.
TIMED_SECONDS = 3
_READINGS = 15


class PowerLog:
    def __init__(self) -> None:
        self._latest: collections.deque[int] = collections.deque(maxlen=_READINGS)

    def _read(self, is_done: threading.Event) -> None:
        while milliwatts := sensors.module_milliwatts(sensors.rail_milliwatts()):
            self._latest.append(milliwatts)
            if is_done.wait(TIMED_SECONDS / _READINGS):
                return

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        is_done = threading.Event()
        reader = threading.Thread(target=self._read, args=[is_done], daemon=True)
        reader.start()
        try:
            yield
        finally:
            is_done.set()
            reader.join()

    def millijoules(self, inferences_per_second: float | None) -> float | None:
        """The energy that the whole module uses for one inference. None on a host without power rails."""
        if not (self._latest and inferences_per_second):
            return None
        return round(statistics.median(self._latest) / inferences_per_second, 3)
