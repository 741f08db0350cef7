# GNU General Public License v3.0+ (see COPYING)
"""Files on their way to one device, and how far they are."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from ...module_utils._system.files import read_blocks
from ...module_utils._system.meter import Meter

_SECONDS_TO_CONNECT = 1
_SECONDS_TO_JUDGE = 2  # the buffers on the way must fill before a rate means anything


class Transfer:
    def __init__(
        self,
        files: Mapping[str, Path],
        on_device: Mapping[str, int],
        is_wanted: Callable[[], bool],
        least_rate: float = 0,
    ) -> None:
        """The transfer ends early once it is wanted no more, or is slower than ``least_rate``."""
        self.files = files
        self.sizes = {digest: path.stat().st_size for digest, path in files.items()}
        # The offset from which each file is to be sent.
        self.lacking = {
            digest: on_device.get(digest, 0) for digest, size in self.sizes.items() if on_device.get(digest) != size
        }
        self.is_too_slow = False
        self._counted = set(self.lacking)
        self._is_wanted = is_wanted
        self._least_rate = least_rate
        self._meter = Meter(lambda line: None)

    def begin(self, tell: Callable[[str], None]) -> None:
        self._meter = Meter(tell)

    @property
    def left(self) -> int:
        return sum(self.sizes[digest] - offset for digest, offset in self.lacking.items())

    def is_wanted(self) -> bool:
        return not self.is_too_slow and self._is_wanted()

    def _lags(self, sent: int, seconds: float) -> bool:
        due = self._least_rate * (seconds - _SECONDS_TO_CONNECT)
        return seconds > _SECONDS_TO_JUDGE and sent < due

    def blocks(self) -> Iterator[bytes]:
        self._counted.update(self.lacking)
        total = sum(self.sizes[digest] for digest in self._counted)
        done_before = total - self.left
        sent = 0
        started = time.monotonic()
        for digest, offset in self.lacking.items():
            for block in read_blocks(self.files[digest], offset):
                if self._lags(sent, time.monotonic() - started):
                    self.is_too_slow = True
                if not self.is_wanted():
                    return
                yield block
                sent += len(block)
                self._meter.add(len(block), done_before + sent, total)
