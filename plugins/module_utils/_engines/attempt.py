# GNU General Public License v3.0+ (see COPYING)
"""One try at building and proving an engine, and what an interruption of it means."""

from __future__ import annotations

from dataclasses import field
from typing import Any, Sequence

from .._contract.codec import OpenEnum, Record, encode
from .._contract.settings import describe
from .._errors import Cause

# A software reboot that left the worker no time to note it may have been a panic, so it too gets one retry.
ORDINARY_RESETS = ("SYS_RESET_N", "TEGRA_POWER_ON_RESET", "MAINSWRST", "SW_MAIN")


class AttemptState(OpenEnum):
    RUNNING = "running"
    BUILT = "built"
    FAILED = "failed"
    INTERRUPTED = "interrupted"


class BuildAttempt(Record):
    id: int
    job: int
    model: str
    key: str
    signature: str
    settings: dict[str, Any]
    command: list[str]
    boot_id: str
    outcome: AttemptState = AttemptState.RUNNING
    cause: Cause | None = None
    advice: str | None = None
    errors: list[str] = field(default_factory=list)
    seconds: float | None = None
    reset: dict[str, Any] | None = None
    told_to_stop: bool = False
    forgiven: bool = False

    def to_facts(self) -> dict[str, Any]:
        shown = ("outcome", "cause", "settings", "command", "seconds", "advice", "errors", "reset")
        return {name: encode(getattr(self, name)) for name in shown}

    def tell(self) -> str:
        told = f"{describe(self.settings)}: {self.cause or self.outcome}"
        if self.reset:
            told += f" ({self.reset['reason'] or 'reason unknown'}, {self.reset['seconds_into_build']:.0f} s in)"
        return told


def interruption_cause(
    attempt: BuildAttempt, earlier: Sequence[BuildAttempt], boot_id: str, reset_reason: str | None
) -> Cause:
    """Why an attempt that no worker runs any more has no end."""
    if attempt.boot_id == boot_id:
        return Cause.KILLED
    if attempt.told_to_stop:
        return Cause.SHUTDOWN
    lost_before = False
    for other in earlier:
        if other.signature == attempt.signature and not other.forgiven:
            lost_before = other.cause == Cause.POWER_LOSS or (lost_before and other.outcome != AttemptState.BUILT)
    return Cause.POWER_LOSS if reset_reason in ORDINARY_RESETS and not lost_before else Cause.HARD_RESET


def strikes(attempts: Sequence[BuildAttempt]) -> list[BuildAttempt]:
    return [attempt for attempt in attempts if attempt.cause == Cause.HARD_RESET and not attempt.forgiven]


def known_failures(attempts: Sequence[BuildAttempt], job: int, model: str) -> dict[str, Cause]:
    """By signature: what failed in this job, and what has ever reset the board."""
    own = [each for each in attempts if (each.job, each.model, each.outcome) == (job, model, AttemptState.FAILED)]
    return {attempt.signature: attempt.cause or Cause.UNKNOWN for attempt in (*own, *strikes(attempts))}


def attempts_at(attempts: Sequence[BuildAttempt], model: str, key: str) -> list[BuildAttempt]:
    """The latest job's attempts at this engine, and the earlier resets that it steered round."""
    own = [attempt for attempt in attempts if (attempt.model, attempt.key) == (model, key)]
    return [attempt for attempt in own if attempt.job == own[-1].job or strikes([attempt])]
