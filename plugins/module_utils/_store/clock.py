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
    """None unless a controller has told it in this boot."""
    with contextlib.suppress(FleetError, LookupError, TypeError):
        told = read_json(store.clock)
        if told["boot"] == sensors.boot_id():
            return float(told["time"] + sensors.seconds_since_boot() - told["uptime"])
    return None


def read_clock(store: Store) -> str | None:
    """After a reboot that no controller has seen, it gives the last time that it was told."""
    with contextlib.suppress(FleetError, LookupError, TypeError):
        moment = known_time(store) or read_json(store.clock)["time"]
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))
    return None
