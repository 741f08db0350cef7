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
    key: str  # the engine's
    signature: str  # the settings digest, by which a command that has failed is known again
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
        line = f"{describe(self.settings)}: {self.cause or self.outcome}"
        if self.reset:
            reason = self.reset["reason"] or "reason unknown"
            line += f" ({reason}, {self.reset['seconds_into_build']:.0f} s in)"
        return line


def _has_lost_power(settings_digest: str, attempts: Sequence[BuildAttempt]) -> bool:
    """Whether the power has failed during this command since it last built an engine."""
    for attempt in reversed(attempts):
        if attempt.signature != settings_digest or attempt.forgiven:
            continue
        if attempt.cause == Cause.POWER_LOSS:
            return True
        if attempt.outcome == AttemptState.BUILT:
            return False
    return False


def interruption_cause(
    attempt: BuildAttempt, earlier: Sequence[BuildAttempt], boot_id: str, reset_reason: str | None
) -> Cause:
    """What cut short an attempt that has no outcome, and that no worker runs any more."""
    if attempt.boot_id == boot_id:
        return Cause.KILLED
    if attempt.told_to_stop:
        return Cause.SHUTDOWN
    if reset_reason in ORDINARY_RESETS and not _has_lost_power(attempt.signature, earlier):
        return Cause.POWER_LOSS
    return Cause.HARD_RESET


def _is_strike(attempt: BuildAttempt) -> bool:
    return attempt.cause == Cause.HARD_RESET and not attempt.forgiven


def strikes(attempts: Sequence[BuildAttempt]) -> list[BuildAttempt]:
    return [attempt for attempt in attempts if _is_strike(attempt)]


def known_failures(attempts: Sequence[BuildAttempt], job: int, model: str) -> dict[str, Cause]:
    """What failed in this job, and what has ever reset the board, by settings digest."""
    in_this_job = [attempt for attempt in attempts if attempt.job == job and attempt.model == model]
    failed = [attempt for attempt in in_this_job if attempt.outcome == AttemptState.FAILED]
    return {attempt.signature: attempt.cause or Cause.UNKNOWN for attempt in failed + strikes(attempts)}


def attempts_at(attempts: Sequence[BuildAttempt], model: str, key: str) -> list[BuildAttempt]:
    """The latest job's attempts at this engine, and the earlier resets that it steered round."""
    at_engine = [attempt for attempt in attempts if attempt.model == model and attempt.key == key]
    return [attempt for attempt in at_engine if attempt.job == at_engine[-1].job or _is_strike(attempt)]
