# GNU General Public License v3.0+ (see COPYING)
"""Lengths of time, and rollout_window."""

from __future__ import annotations

import functools
import re
import zoneinfo
from typing import Any

from ...module_utils._errors import FleetError
from .._fleet.windows import Window
from . import values
from .durations import DAY, seconds_in
from .values import shown

_MOST_DAYS = 28


def duration(value: Any) -> int:
    if value is False:
        return 0
    is_bare = re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", str(value).strip())
    seconds = float(value) if is_bare else seconds_in(str(value))
    if seconds is None or seconds > _MOST_DAYS * DAY:
        raise FleetError(
            f"must be seconds, or a time with a unit such as 30m or 12h, up to {_MOST_DAYS}d, not {shown(value)}."
        )
    return round(seconds)


def _time_of_day(value: Any) -> str:
    if isinstance(value, int) and 60 <= value <= 24 * 60:
        likely = f"{value // 60:02d}:{value % 60:02d}"
        raise FleetError(f'is the number {value}, which is how YAML reads {likely}. Put it in quotes, as "{likely}".')
    time = re.fullmatch(r"([01]?[0-9]|2[0-3])(?::([0-5][0-9])(?::00)?)?|24(?::00)?", str(value).strip())
    if not time:
        raise FleetError(f'must be a time of day on the 24-hour clock, such as "22:00", not {shown(value)}.')
    hour = int(time[1] or 0)  # 24:00 is 00:00
    minute = int(time[2] or 0)
    return f"{hour:02d}:{minute:02d}"


@functools.cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones() if name != "localtime"}


def _zone(value: Any) -> str:
    name = values.text(value).lower().replace(" ", "_")
    if name not in _zones():
        in_a_region = [zone for key, zone in _zones().items() if key.endswith(f"/{name}")]
        guess = f"Did you mean {in_a_region[0]}?" if in_a_region else "Give one such as Europe/Berlin, or UTC."
        raise FleetError(f"there is no time zone {shown(value)}. {guess}")
    return _zones()[name]


def window(value: Any) -> Window | None:
    declared = {} if value is False else values.mapping_or_text(value)
    if not declared:
        return None
    read = values.nested({"from": _time_of_day, "to": _time_of_day, "zone": _zone})(declared)
    if lacking := [name for name in ("from", "to", "zone") if name not in read]:
        raise FleetError(f'needs {" and ".join(lacking)}, as in {{from: "22:00", to: "04:00", zone: Europe/Berlin}}.')
    if read["from"] == read["to"]:
        raise FleetError("opens and closes at the same time. For no limit, unset it.")
    return Window(read["from"], read["to"], read["zone"])
