# GNU General Public License v3.0+ (see COPYING)
"""The operator's command that says "busy, not now"."""

from __future__ import annotations

from typing import Sequence

from .._errors import Cause, FleetError
from .process import TIMED_OUT, run


def require_idle(command: Sequence[str]) -> None:
    """Exit status 0 means busy. A command that breaks must not be taken for "go ahead"."""
    if not command:
        return
    done = run(command)
    if done.status == 0:
        ending = f": {done.tail(1)}" if done.tail() else "."
        raise FleetError(f"The device says that it is busy{ending}", Cause.BUSY)
    if not 0 < done.status < TIMED_OUT:
        raise FleetError(
            f"rollout_busy_command did not work ({done.describe()}). It must exit with 0 for busy and 1 for free.",
            Cause.BUSY_COMMAND,
        )
