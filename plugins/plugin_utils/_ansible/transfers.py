# GNU General Public License v3.0+ (see COPYING)
"""rollout_max_transfers, among the many processes of one run."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from ...module_utils._system.files import locked

_POLL_SECONDS = 0.1
_TELL_SECONDS = 5


@contextlib.contextmanager
def slot(
    directory: Path, limit: int | None, tell: Callable[[str], None], is_wanted: Callable[[], bool]
) -> Iterator[None]:
    """Takes one of ``limit`` locks, and waits for one for as long as the transfer is wanted."""
    locks = [directory / str(number) for number in range(limit or 0)]
    last_told_at = time.monotonic()
    with contextlib.ExitStack() as taken:

        def try_to_take(path: Path) -> bool:
            with contextlib.suppress(BlockingIOError):
                taken.enter_context(locked(path, wait=False))
                return True
            return False

        while locks and not any(map(try_to_take, locks)) and is_wanted():
            if time.monotonic() - last_told_at > _TELL_SECONDS:
                last_told_at = time.monotonic()
                tell("waiting for one of rollout_max_transfers")
            time.sleep(_POLL_SECONDS)
        yield
