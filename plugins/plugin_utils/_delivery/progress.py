# GNU General Public License v3.0+ (see COPYING)
"""The line that tells the operator what a host is doing."""

from __future__ import annotations

from typing import NamedTuple

from .._fleet.wording import printable

# Where it is set, it names the file that gets progress and statuses as lines of JSON, for a program to read.
# Ansible's output is no way for data: from 2.22 it masks a password wherever that occurs in it.
EVENTS_FILE = "EDGEFLEET_EVENTS_FILE"


class HostStatus(NamedTuple):
    """A host was surveyed, or its turn has ended."""

    host: str
    status: str


class Progress(NamedTuple):
    host: str
    wave: str | None
    model: str | None
    phase: str
    seconds: int  # in this phase

    def line(self) -> str:
        phase = " ".join(printable(self.phase).split())
        minutes, seconds = divmod(self.seconds, 60)
        wave = self.wave or "-"
        model = self.model or "-"
        return f"[{self.host}] {wave} | {model} | {phase} | {minutes}:{seconds:02d}"
