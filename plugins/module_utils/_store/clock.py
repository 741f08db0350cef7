# GNU General Public License v3.0+ (see COPYING)
"""The controller's time, carried on by the monotonic clock: the device's own may say 1970."""

from __future__ import annotations

import contextlib
import time

from .._board import sensors
from .._errors import FleetError
from .._system.files import read_json, write_json
from .layout import Store


def set_clock(store: Store, now: float) -> None:
    write_json(store.clock, {"time": now, "boot": sensors.boot_id(), "uptime": sensors.seconds_since_boot()})


def known_time(store: Store) -> float | None:
    """The time now, or None if no controller has set the clock in this boot."""
    with contextlib.suppress(FleetError, LookupError, TypeError):
        last_set = read_json(store.clock)
        if last_set["boot"] == sensors.boot_id():
            return float(last_set["time"] + sensors.seconds_since_boot() - last_set["uptime"])
    return None


def read_clock(store: Store) -> str | None:
    """The time as text. After a reboot that no controller has seen, it is the time to which the clock was last set."""
    with contextlib.suppress(FleetError, LookupError, TypeError):
        moment = known_time(store) or read_json(store.clock)["time"]
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))
    return None
