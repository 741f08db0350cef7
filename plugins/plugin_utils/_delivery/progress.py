# GNU General Public License v3.0+ (see COPYING)
"""The line that tells the operator what a host is doing."""

from __future__ import annotations

import re
from typing import NamedTuple

from .._fleet.wording import printable

# Where it is set, progress is told as JSON, for a program to read.
AS_JSON = "EDGEFLEET_JSON_PROGRESS"
_LINE = re.compile(r"\[(?P<host>\S+)\] (?P<wave>[^|]*) \| (?P<model>\S+) \| (?P<phase>.*) \| (?P<m>\d+):(?P<s>\d\d)")


class Progress(NamedTuple):
    host: str
    wave: str | None
    model: str | None
    phase: str
    seconds: int  # in this phase

    def line(self) -> str:
        phase = " ".join(printable(self.phase).split())
        elapsed = f"{self.seconds // 60}:{self.seconds % 60:02d}"
        return f"[{self.host}] {self.wave or '-'} | {self.model or '-'} | {phase} | {elapsed}"

    @classmethod
    def parse(cls, line: str) -> Progress | None:
        match = _LINE.fullmatch(line.strip())
        if not match:
            return None
        wave, model = (None if match[name] == "-" else match[name] for name in ("wave", "model"))
        return cls(match["host"], wave, model, match["phase"], int(match["m"]) * 60 + int(match["s"]))
