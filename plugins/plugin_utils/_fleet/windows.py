# GNU General Public License v3.0+ (see COPYING)
"""rollout_window: the hours of each day in which a site's hosts may be disturbed."""

from __future__ import annotations

import datetime
import zoneinfo
from typing import NamedTuple

from ...module_utils._contract.codec import Record


class Opening(NamedTuple):
    opens: datetime.datetime  # in UTC: Python compares times of one zone by their clock faces
    closes: datetime.datetime


class Window(Record):
    opens: str  # as 22:00
    closes: str
    zone: str

    def _opening_on(self, day: datetime.date) -> Opening:
        zone = zoneinfo.ZoneInfo(self.zone)
        opens = datetime.time.fromisoformat(self.opens)
        closes = datetime.time.fromisoformat(self.closes)
        last_day = day if opens < closes else day + datetime.timedelta(days=1)
        start = datetime.datetime.combine(day, opens, zone).astimezone(datetime.UTC)
        # On the night that the clocks change, a time may come twice or never. The earlier reading ends the window.
        ends = [datetime.datetime.combine(last_day, closes.replace(fold=fold), zone) for fold in (0, 1)]
        return Opening(start, min(end.astimezone(datetime.UTC) for end in ends))

    def around(self, now: datetime.datetime) -> Opening:
        """The opening that has begun and not ended, or else the next."""
        today = now.astimezone(zoneinfo.ZoneInfo(self.zone)).date()
        openings = (self._opening_on(today + datetime.timedelta(days=offset)) for offset in range(-1, 3))
        return next(opening for opening in openings if opening.closes > max(now, opening.opens))

    def is_open(self, now: datetime.datetime) -> bool:
        return self.around(now).opens <= now

    def tell_opening(self, now: datetime.datetime) -> str:
        local = self.around(now).opens.astimezone(zoneinfo.ZoneInfo(self.zone))
        return f"its window opens at {local:%Y-%m-%d %H:%M} ({self.zone})"
