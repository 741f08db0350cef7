# GNU General Public License v3.0+ (see COPYING)
"""What a run says of each host: its status, and why. What only the log can tell is added in judging.py."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field

from ...module_utils._contract.accuracy import Score
from ...module_utils._contract.belief import Belief
from ...module_utils._contract.codec import OpenEnum, Record
from ...module_utils._contract.comparison import Comparison
from ...module_utils._contract.health import Condition, Health, Probation
from ...module_utils._contract.report import Report
from ...module_utils._errors import Cause, FleetError
from .candidates import ABSENCES
from .hosts import HostState, Operation, Run
from .log import HostRelease, Objection
from .wording import some_versions, tell_seconds


class Status(OpenEnum):
    CURRENT = "current"
    STALE = "stale"
    STAGED = "staged"
    WAITING = "waiting"  # outside the ring or its window, or for the probation of other hosts
    PENDING = "pending"  # it pulls, and has not reported on its order
    PROBATION = "probation"
    UNHEALTHY = "unhealthy"
    FAILED = "failed"
    QUARANTINED = "quarantined"
    HELD = "held"
    BUSY = "busy"
    OFFLINE = "offline"
    SKIPPED = "skipped"  # neither a Jetson nor given models; it gets no facts
    VALID = "valid"  # its declaration; only validate says so
    UNCHECKED = "unchecked"  # validate could not fetch one of its models
    ENROLLED = "enrolled"  # only enroll says so
    UNINSTALLED = "uninstalled"


class Staleness(OpenEnum):
    """The kinds of reason for which a host is stale. Each has another next step."""

    NEEDS_A_BUILD = "needs a build"
    NEEDS_A_RUN = "needs a run"  # and perhaps no build: a kept version, a power mode, the operator's tasks
    ROLLED_BACK = "was rolled back"
    OUTSIDE_THIS_RUN = "outside this run"
    WOULD_BE_HELD = "would be held"  # only an audit says so


FAILED = (Status.FAILED, Status.QUARANTINED)
ABSENT = (Status.OFFLINE, Status.BUSY)
AT_REST = (Status.CURRENT, Status.SKIPPED, Status.OFFLINE)
_AS_PLANNED = (Status.CURRENT, Status.STAGED, Status.WAITING)
OWES_TASKS = "rollout_after_tasks have not finished since its last turn"
_STATUS_BY_CAUSE = {
    Cause.BUSY: Status.BUSY,
    Cause.OFFLINE: Status.OFFLINE,
    Cause.PENDING: Status.PENDING,
    Cause.QUARANTINED: Status.QUARANTINED,
    Cause.WINDOW: Status.WAITING,
}


class Verdict(Record):
    status: Status = Status.CURRENT
    reasons: list[str] = field(default_factory=list)
    staleness: dict[str, Staleness] = field(default_factory=dict)  # by reason, for those that a run would not mend
    failure: FleetError | None = None
    warnings: list[str] = field(default_factory=list)
    changed: bool = False
    built: list[str] = field(default_factory=list)
    degraded: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)  # the live ones
    should_run: dict[str, str] | None = None
    is_awaited: bool = False  # a later round may give it a turn
    scores: list[Score] = field(default_factory=list)
    waits_for: str | None = None  # a window, or a probation
    report_age: int | None = None  # in seconds, if it pulls
    # These describe a turn that it has yet to get.
    has_work: bool = False
    changes: list[str] = field(default_factory=list)
    builds: list[str] = field(default_factory=list)
    bytes_to_send: int = 0
    # What `doctor` and `compare` have found.
    beliefs: list[Belief] = field(default_factory=list)
    archive: str | None = None
    comparison: Comparison | None = None

    @property
    def cause(self) -> Cause | None:
        return self.failure.cause if self.failure else None

    def failing(self, failure: FleetError) -> Verdict:
        status = _STATUS_BY_CAUSE.get(failure.cause, Status.FAILED)
        if status in (Status.WAITING, Status.PENDING):
            return self.because(status, failure.message).replace(is_awaited=True)
        return self.replace(status=status, failure=failure, is_awaited=failure.cause in ABSENCES)

    def because(self, status: Status, why: str) -> Verdict:
        return self.replace(status=status, reasons=list(dict.fromkeys([why, *self.reasons])))

    def stale_because(self, kind: Staleness, why: str) -> Verdict:
        return self.because(Status.STALE, why).replace(staleness={**self.staleness, why: kind})

    def stale_reasons(self, kind: Staleness) -> list[str]:
        if self.status != Status.STALE:
            return []
        usual = Staleness.NEEDS_A_BUILD if self.builds else Staleness.NEEDS_A_RUN
        return [reason for reason in self.reasons if self.staleness.get(reason, usual) == kind]

    def is_bad(self, run: Run) -> bool:
        """Whether this host makes the exit status non-zero."""
        if self.status in ABSENT:
            return not run.policy.allow_offline
        if self.status == Status.STALE:
            return run.operation == Operation.AUDIT
        if self.status == Status.UNHEALTHY:
            return not run.check_mode
        return self.status in (*FAILED, Status.HELD)


def _scores(state: HostState) -> list[Score]:
    """The scores of what the host is to get, or else of what this run has given it."""
    if state.plan.scores or state.report is None:
        return state.plan.scores
    return state.report.scores if any(turn.changed for turn in state.turns) else []


def by_itself(state: HostState) -> Verdict:
    """From what the host says of the declaration, and from its turns. The log may know better."""
    report = state.report
    plan = state.plan
    turns = state.turns
    degraded = [name for name, engine in report.engines.items() if engine.degraded] if report else []
    verdict = Verdict(
        Status.STALE if plan.reasons else Status.CURRENT,
        plan.reasons,
        warnings=list(dict.fromkeys([*plan.warnings, *state.warnings])),
        changed=any(turn.changed for turn in turns),
        built=[name for turn in turns for name in turn.built],
        degraded=list(dict.fromkeys([*degraded, *(name for turn in turns for name in turn.degraded)])),
        versions=report.versions if report else {},
        scores=_scores(state),
    )
    if state.is_skipped:
        return verdict.replace(status=Status.SKIPPED)
    if report and report.staged and not report.needs_repair and plan.reasons == report.reasons:
        return verdict.replace(status=Status.STAGED)
    return verdict


def _tell_probation(probation: Probation, health: Health | None) -> str:
    if probation.failure:
        return probation.failure.message
    length = f"it is in a probation of {tell_seconds(probation.seconds)}"
    if health and health.condition == Condition.STOPPED:
        return f"{length}, which rests until the application runs: {health.reason}"
    return f"{length}, of which {tell_seconds(max(1, probation.seconds - probation.served))} are left"


def with_its_application(verdict: Verdict, report: Report | None) -> Verdict:
    """A host that is as planned may yet be unhealthy, or in probation."""
    if report is None or verdict.status not in (*_AS_PLANNED, Status.STALE, Status.HELD):
        return verdict
    probation = report.open_probation
    health = report.health
    if probation and not probation.failure:
        verdict = verdict.replace(is_awaited=True)
    if health and health.is_unhealthy:
        if verdict.status == Status.HELD:
            return verdict.replace(reasons=[*verdict.reasons, health.reason])
        return verdict.because(Status.UNHEALTHY, health.reason)
    if probation and verdict.status == Status.CURRENT:
        return verdict.because(Status.PROBATION, _tell_probation(probation, health))
    if health and health.condition == Condition.STOPPED:
        return verdict.replace(warnings=[*verdict.warnings, f"The application's health is not known: {health.reason}"])
    return verdict


def what_to_declare(objections: Sequence[Objection], step: HostRelease | None) -> str:
    rejected = sorted({objection.rejection.parts[objection.part] for objection in objections})
    instead = f"Declare {some_versions(step.release.versions)} or a new version" if step else "Declare a new version"
    return (
        f"{', '.join(rejected)} was rolled back and stays rejected, so nothing of this declaration goes live. "
        f"{instead}, or run with -e trt_engines_retry=true."
    )
