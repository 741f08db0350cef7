# GNU General Public License v3.0+ (see COPYING)
"""What `compare` has found on one host."""

from __future__ import annotations

from dataclasses import field
from typing import Any

from .codec import Record


class Variant(Record):
    name: str
    changes: dict[str, Any]  # the model's options that it changes, as they are declared
    failure: str | None = None
    score: float | None = None
    latency_ms: float | None = None
    size: int | None = None
    energy_mj: float | None = None
    warnings: list[str] = field(default_factory=list)


class Comparison(Record):
    model: str
    variants: list[Variant]
    metric: str | None = None
    samples: int | None = None
    doubt: str | None = None  # why the timings mean nothing
    best: str | None = None  # the name of the fastest variant that passes
