"""`--until-done`: one plan, and a round of the playbook whenever it is time to look for the absent hosts."""

from __future__ import annotations

import datetime
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.durations import DAY, seconds_in
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._delivery.rounds import LEDGER, LEDGER_KEY
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.wording import some_hosts
from cryptography.fernet import Fernet

from .events import Event, Message, Step
from .results import AllUnreachable, RunResult

_MAX_DAYS = 28  # the controller's cache keeps what a plan needs for 30
_FIRST_PAUSE_SECONDS = 2.0
_MAX_PAUSE_SECONDS = 60.0


def seconds_of(limit: str | datetime.timedelta | None) -> float:
    if limit is None:
        return math.inf
    seconds = limit.total_seconds() if isinstance(limit, datetime.timedelta) else seconds_in(str(limit))
    if seconds is None:
        raise FleetError(f"{limit!r} is no length of time. Give it with a unit, as in 45m, 12h or 1d6h.", Cause.USAGE)
    if not 0 < seconds <= _MAX_DAYS * DAY:
        raise FleetError(f"The time to keep going must be above 0 and at most {_MAX_DAYS}d.", Cause.USAGE)
    return seconds


def in_rounds(
    play: Callable[[Mapping[str, str], bool], RunResult], ledger: Path, seconds: float, tell: Callable[[Event], object]
) -> RunResult:
    """``play`` takes more environment, and whether it is the first round. A turn that has begun is never cut short."""
    environment = {LEDGER: str(ledger), LEDGER_KEY: Fernet.generate_key().decode()}
    deadline = time.monotonic() + seconds
    pause = _FIRST_PAUSE_SECONDS
    last_awaited: list[str] = []
    is_first = True
    while True:
        try:
            result = play(environment, is_first)
        except AllUnreachable as lost:
            if time.monotonic() >= deadline:
                return play(environment, False)  # only a round that ends has a result
            awaited = lost.hosts
            news = "The connection was lost in the middle of a turn"
        else:
            if not result.awaited or time.monotonic() >= deadline:
                return result
            awaited = result.awaited
            news = result.summary[0]

        waiting = f"Waiting for {some_hosts(awaited)}"
        if awaited != last_awaited:
            last_awaited = awaited
            pause = _FIRST_PAUSE_SECONDS
            tell(Message("warning", f"{news}. {waiting}."))
        tell(Step(waiting))
        time.sleep(max(0, min(pause, deadline - time.monotonic())))
        pause = min(pause * 1.5, _MAX_PAUSE_SECONDS)
        is_first = False
