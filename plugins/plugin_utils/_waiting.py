# GNU General Public License v3.0+ (see COPYING)
"""Tell the operator of work on the controller that takes long. What is over at once says nothing."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

# It takes the model, the phase, and the seconds in that phase.
Tell = Callable[[str | None, str, float], None]

_QUIET_SECONDS = 5.0
_SECONDS_BETWEEN_LINES = 15.0


def tell_nobody(model: str | None, phase: str, seconds: float) -> None:
    pass


@contextlib.contextmanager
def telling(tell: Tell, model: str | None, phase: str) -> Iterator[Callable[[str], None]]:
    """Gives a function that takes how far the work is. A thread tells it, since one inference may take minutes."""
    started = time.monotonic()
    is_done = threading.Event()
    line = phase

    def note(how_far: str) -> None:
        nonlocal line
        line = f"{phase}: {how_far}"

    def keep_telling() -> None:
        pause = _QUIET_SECONDS
        while not is_done.wait(pause):
            tell(model, line, time.monotonic() - started)
            pause = _SECONDS_BETWEEN_LINES

    thread = threading.Thread(target=keep_telling, daemon=True)
    thread.start()
    try:
        yield note
    finally:
        is_done.set()
        thread.join()
