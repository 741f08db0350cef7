# GNU General Public License v3.0+ (see COPYING)
"""The transfers of one run, which many processes make: how many go at once, and those that go ahead of their turn."""

from __future__ import annotations

import contextlib
import time
import urllib.parse
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ...module_utils._system.files import locked, read_text

_POLL_SECONDS = 0.1
_TELL_SECONDS = 5


@contextlib.contextmanager
def _one_of(locks: Sequence[Path], waiting: Callable[[], None]) -> Iterator[None]:
    told = time.monotonic()
    with contextlib.ExitStack() as held:

        def takes(path: Path) -> bool:
            with contextlib.suppress(BlockingIOError):
                held.enter_context(locked(path, wait=False))
                return True
            return False

        while locks and not any(map(takes, locks)):
            if time.monotonic() - told > _TELL_SECONDS:
                told = time.monotonic()
                waiting()
            time.sleep(_POLL_SECONDS)
        yield


class Transfers:
    def __init__(self, directory: Path) -> None:
        self._directory, self._open = directory, directory / "open"

    def begin(self) -> None:
        self._directory.mkdir(exist_ok=True)
        self._open.touch()

    def end(self) -> None:
        self._open.unlink(missing_ok=True)

    def are_wanted(self) -> bool:
        """Not once the run has summed up, or Ansible has ended and removed its files."""
        return self._open.exists()

    def slot(self, limit: int | None, tell: Callable[[str], None]) -> contextlib.AbstractContextManager[None]:
        slots = [self._directory / f"slot-{number}" for number in range(limit or 0)]
        return _one_of(slots, lambda: tell("waiting for one of rollout_max_transfers"))

    def _of(self, host: str) -> Path:
        return self._directory / f"host-{urllib.parse.quote(host, safe='')}"

    def note(self, host: str, line: str) -> None:
        """What a sender in the background is doing, for a turn that has to wait for it."""
        self._of(host).write_text(line)

    def alone_with(self, host: str, tell: Callable[[str], None]) -> contextlib.AbstractContextManager[None]:
        return _one_of([self._of(host)], lambda: tell(read_text(self._of(host)) or "receiving its files"))
