# GNU General Public License v3.0+ (see COPYING)
"""What one run of a playbook knows: of itself, and of each host."""

from __future__ import annotations

from dataclasses import field

from ...module_utils._contract.codec import Record, Word
from ...module_utils._contract.survey import Outcome, Survey
from ...module_utils._errors import Cause, FleetError


class Operation(Word):
    REBUILD = "rebuild"
    PROVISION = "provision"
    UPGRADE = "upgrade"
    ROLLBACK = "rollback"
    AUDIT = "audit"
    ENGINES = "engines"  # the job alone, as the trt_engines module does it


class Status(Word):
    CURRENT = "current"
    STALE = "stale"
    FAILED = "failed"
    QUARANTINED = "quarantined"
    HELD = "held"
    BUSY = "busy"
    OFFLINE = "offline"
    SKIPPED = "skipped"  # neither a Jetson nor given models; it gets no facts


FAILED = (Status.FAILED, Status.QUARANTINED)
_STATUS_BY_CAUSE = {Cause.BUSY: Status.BUSY, Cause.QUARANTINED: Status.QUARANTINED}


class Policy(Record):
    waves: list[str] = field(default_factory=lambda: ["100%"])
    max_in_flight: int = 25
    max_failures: str = "0"
    allow_degraded: bool = False
    allow_offline: bool = False
    needs_canaries: bool = True


class Run(Record):
    operation: Operation
    check_mode: bool
    policy: Policy = field(default_factory=Policy)
    has_mistakes: bool = False  # in the declarations, found before any device was changed


class HostRecord(Record, frozen=False):
    name: str
    position: int = 0
    status: Status = Status.CURRENT
    reasons: list[str] = field(default_factory=list)
    failure: FleetError | None = None
    warnings: list[str] = field(default_factory=list)
    has_work: bool = False
    builds: list[str] = field(default_factory=list)
    bytes_to_send: int = 0
    device_class: str = ""
    named_canary: bool = False
    failed_before: bool = False
    wave: int | None = None  # once it has had its turn; the canaries' is 0
    job: int | None = None
    changed: bool = False
    built: list[str] = field(default_factory=list)
    degraded: list[str] = field(default_factory=list)
    facts_directory: str | None = None
    former_facts_directory: str | None = None

    @property
    def cause(self) -> Cause | None:
        return self.failure.cause if self.failure else None

    def fail(self, error: FleetError) -> None:
        self.status, self.failure, self.has_work = _STATUS_BY_CAUSE.get(error.cause, Status.FAILED), error, False

    def hold(self, why: str) -> None:
        self.status, self.reasons, self.has_work = Status.HELD, [why, *self.reasons], False

    def take_survey(self, survey: Survey, reasons: list[str]) -> None:
        self.status, self.reasons, self.failure = Status.STALE if reasons else Status.CURRENT, reasons, None
        self.degraded = [name for name, engine in survey.engines.items() if engine.degraded]

    def take_outcome(self, outcome: Outcome) -> None:
        """Of a job, or of a survey that found no need for one."""
        self.built, self.warnings = outcome.built, list(dict.fromkeys([*self.warnings, *outcome.warnings]))
        if outcome.survey:
            self.take_survey(outcome.survey, outcome.survey.reasons)
        if failure := outcome.failure or (outcome.survey.standing_failure if outcome.survey else None):
            self.fail(failure)
