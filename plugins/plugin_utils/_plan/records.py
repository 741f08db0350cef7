# GNU General Public License v3.0+ (see COPYING)
"""What one run of a playbook knows: of itself, and of each host."""

from __future__ import annotations

from dataclasses import field

from ...module_utils._contract.belief import Belief
from ...module_utils._contract.codec import Record, Word
from ...module_utils._contract.history import ModelVersion, Rejection, Switch
from ...module_utils._contract.report import Outcome, Report
from ...module_utils._errors import Cause, FleetError

# Where it is set, it names the directory in which a run keeps its plan from one round to the next.
LEDGER = "EDGEFLEET_LEDGER"


class Operation(Word):
    REBUILD = "rebuild"
    PROVISION = "provision"
    UPGRADE = "upgrade"
    JETPACK = "jetpack"
    ACTIVATE = "activate"
    ROLLBACK = "rollback"
    AUDIT = "audit"
    DOCTOR = "doctor"
    VALIDATE = "validate"
    UNINSTALL = "uninstall"
    ENGINES = "engines"  # the job alone, as the trt_engines module does it


INSTALLING = (Operation.PROVISION, Operation.UPGRADE)


class Status(Word):
    CURRENT = "current"
    STALE = "stale"
    STAGED = "staged"
    WAITING = "waiting"  # outside the ring
    FAILED = "failed"
    QUARANTINED = "quarantined"
    HELD = "held"
    BUSY = "busy"
    OFFLINE = "offline"
    SKIPPED = "skipped"  # neither a Jetson nor given models; it gets no facts
    VALID = "valid"  # its declaration; only validate says so
    UNINSTALLED = "uninstalled"


FAILED = (Status.FAILED, Status.QUARANTINED)
ABSENT = (Status.OFFLINE, Status.BUSY)
_STATUS_BY_CAUSE = {Cause.BUSY: Status.BUSY, Cause.OFFLINE: Status.OFFLINE, Cause.QUARANTINED: Status.QUARANTINED}


class Policy(Record):
    waves: list[str] = field(default_factory=lambda: ["100%"])
    max_in_flight: int = 25
    max_failures: str = "0"
    allow_degraded: bool = False
    allow_offline: bool = False
    needs_canaries: bool = True
    max_transfers: int | None = None


class Run(Record):
    operation: Operation
    check_mode: bool
    policy: Policy = field(default_factory=Policy)
    has_mistakes: bool = False  # in the declarations, found before any device was changed
    started: str = ""
    in_rounds: bool = False  # the playbook is run again for the hosts that were absent, and goes on with this plan


class Reach(Record):
    """How far the declared changes have come on a host. It is in the facts too, for runs that do not survey it."""

    kind: str = ""  # its class, but for the TensorRT, which an upgrade changes
    changes: dict[str, bool] = field(default_factory=dict)  # whether each has reached it
    group: str | None = None
    stop_after: str | None = None


POWER_CHANGE, JETPACK_CHANGE = "power mode", "L4T"


class Need(Record):
    """A change that a host has yet to get."""

    change: str
    model: str | None = None
    version: str | None = None  # if it is another than the live one
    marks: list[str] = field(default_factory=list)  # by which a rejection would know it
    leaves: str | None = None  # the change that is live instead


class Amendment(Record):
    """What the plan of the fleet makes of one host's job."""

    held_back: list[Rejection] = field(default_factory=list)
    repairs_only: bool = False
    keeps_power_mode: bool = False  # since another is a change that it must wait for
    targets: dict[str, ModelVersion | None] = field(default_factory=dict)
    seen: str | None = None


class Standing(Record):
    """What the plan of the fleet needs of a survey."""

    release: str | None
    needs: list[Need]
    has_run: list[str]  # the changes
    staged: bool
    needs_repair: bool
    may_retry: bool
    rolled_back: list[Rejection]
    history: list[Switch]  # for a rollback
    kept: dict[str, list[str]]
    rollback_to: dict[str, str]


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
    has_hooks: bool = False  # tasks of the user's, or a question, around its job
    failed_before: bool = False
    wave: int | None = None  # once it has had its turn; the canaries' is 0
    job: int | None = None
    changed: bool = False
    built: list[str] = field(default_factory=list)
    degraded: list[str] = field(default_factory=list)
    facts_directory: str | None = None
    former_facts_directory: str | None = None
    versions: dict[str, str] = field(default_factory=dict)  # the live ones
    reach: Reach = field(default_factory=Reach)
    group_limit: int | None = None
    standing: Standing | None = None
    amendment: Amendment | None = None
    beliefs: list[Belief] = field(default_factory=list)
    archive: str | None = None

    @property
    def cause(self) -> Cause | None:
        return self.failure.cause if self.failure else None

    def fail(self, error: FleetError) -> None:
        self.status, self.failure, self.has_work = _STATUS_BY_CAUSE.get(error.cause, Status.FAILED), error, False

    def fail_to_answer(self, error: FleetError) -> None:
        """At the first call, when a host that cannot be reached is only offline."""
        self.fail(error)
        self.status = Status.OFFLINE if error.cause == Cause.UNREACHABLE else self.status

    def hold(self, why: str) -> None:
        self.status, self.reasons, self.has_work = Status.HELD, [why, *self.reasons], False

    def wait(self) -> None:
        why = f"it is outside the ring (rollout_stop_after: {self.reach.stop_after})"
        self.status, self.reasons, self.failure = Status.WAITING, [why, *self.reasons], None
        self.has_work, self.builds, self.bytes_to_send = False, [], 0

    def take_survey(self, survey: Report, reasons: list[str]) -> None:
        is_staged = survey.staged and not survey.needs_repair and reasons == survey.reasons
        self.status = Status.STAGED if is_staged else Status.STALE if reasons else Status.CURRENT
        self.reasons, self.failure, self.versions = reasons, None, survey.versions
        self.degraded = [name for name, engine in survey.engines.items() if engine.degraded]

    def take_outcome(self, outcome: Outcome) -> None:
        """Of a job, or of a survey that found no need for one."""
        self.built, self.warnings = outcome.built, list(dict.fromkeys([*self.warnings, *outcome.warnings]))
        if outcome.survey:
            self.take_survey(outcome.survey, outcome.survey.reasons)
        self.degraded = list(dict.fromkeys([*self.degraded, *outcome.degraded]))
        if failure := outcome.failure or (outcome.survey.standing_failure if outcome.survey else None):
            self.fail(failure)
        elif self.amendment and self.amendment.repairs_only:
            self.wait()
