# GNU General Public License v3.0+ (see COPYING)
"""How far a long transfer has come."""

from __future__ import annotations

import time
from typing import Callable

_INTERVAL_SECONDS = 5


class Meter:
    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._moved = 0
        self._started_at = time.monotonic()
        self._told_at = self._started_at

    def add(self, count: int, done: int, total: int | None) -> None:
        """``done`` includes the bytes that were there before this transfer. The rate leaves them out."""
        self._moved += count
        if time.monotonic() - self._told_at < _INTERVAL_SECONDS or not self._moved:
            return
        self._told_at = time.monotonic()
        rate = self._moved / (self._told_at - self._started_at)
        if total is None:
            self._tell(f"{done / 1e6:.0f} MB, {rate / 1e6:.2f} MB/s")
        else:
            minutes, seconds = divmod(round((total - done) / rate), 60)
            self._tell(f"{done / 1e6:.0f} of {total / 1e6:.0f} MB, {rate / 1e6:.2f} MB/s, {minutes}:{seconds:02d} left")
