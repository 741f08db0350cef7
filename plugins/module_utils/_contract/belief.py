# GNU General Public License v3.0+ (see COPYING)
"""Something that the collection takes to be true of a board, and what a board made of it."""

from __future__ import annotations

from .codec import OpenEnum, Record


class Finding(OpenEnum):
    HELD = "held"
    NOT_HELD = "not held"
    NOT_TRIED = "not tried"


class Belief(Record):
    name: str
    finding: Finding
    detail: str

    def line(self) -> str:
        return f"{self.finding:<9}  {self.name}: {self.detail}"
