# GNU General Public License v3.0+ (see COPYING)
"""What a device tells the controller: how it compares with an order, and how a job has ended."""

from __future__ import annotations

from dataclasses import field

from .._errors import Cause, FleetError
from .accuracy import Score
from .codec import OpenEnum, Record
from .engine import CheckResult
from .health import Health, Probation
from .history import Rejection, Switch
from .interface import Interfaces
from .order import Receipt
from .release import Release

MAX_RESUMES = 12  # of one job


class EngineState(OpenEnum):
    CURRENT = "current"
    OUTDATED = "outdated"
    INVALID = "invalid"
    MISSING = "missing"


class EngineAction(OpenEnum):
    BUILD = "build"
    CHECK = "check"
    SWITCH = "switch"  # to an engine that is there already
    REMOVE = "remove"


class JobState(OpenEnum):
    RUNNING = "running"
    FINISHED = "finished"
    INTERRUPTED = "interrupted"


class PowerMode(Record):
    id: int
    name: str
    gpu_mask: str | None = None


class BoardFacts(Record):
    """The part of jetson_facts that decides something, or goes into the build facts."""

    is_jetson: bool
    module: str | None
    compute_capability: str | None
    dla_cores: int | None
    l4t: str | None
    jetpack: str | None
    cuda: str | None
    gpu_mask: str | None
    power_mode: PowerMode | None
    power_modes: list[PowerMode]
    clocks_locked: bool | None
    clocks_locked_at_boot: bool
    memory: dict[str, int] = field(compare=False)
    clocks_unit_is_outdated: bool = False


class Installation(Record):
    builder: str
    version: str
    command: list[str]
    packaged: bool = False
    gpu: str | None = None  # the compute capability, on a host that is no Jetson
    # If the library that loads is not the one that dpkg installed: its path, and dpkg's version.
    foreign_library: str | None = None
    packaged_version: str | None = None

    @property
    def tool_version(self) -> str:
        """Flags and exports go by trtexec itself, whichever library it loads."""
        return self.packaged_version or self.version

    @property
    def warnings(self) -> list[str]:
        if not self.foreign_library:
            return []
        return [
            f"TensorRT {self.version} loads from {self.foreign_library}, but dpkg installed {self.packaged_version}"
        ]


class EngineWork(Record):
    action: EngineAction
    reasons: list[str]

    @property
    def uses_builder(self) -> bool:
        return self.action in (EngineAction.BUILD, EngineAction.CHECK)


class EngineStatus(Record):
    """What the controller acts on. The rest of the engine's build facts ride along."""

    state: EngineState
    stale_reasons: list[str]
    degraded: bool | None = None
    version: str | None = None
    identity: str | None = None

    @property
    def check(self) -> CheckResult | None:
        content = self._unknown.get("check")
        return CheckResult.from_json(content) if content else None


class Report(Record):
    """Two reports are equal if they lead to the same plan."""

    board: BoardFacts
    tensorrt: Installation | None
    release: str | None
    actions: dict[str, EngineWork]
    blockers: list[FleetError]
    resets: int
    quarantine: FleetError | None
    engines: dict[str, EngineStatus] = field(compare=False)
    files: dict[str, int] = field(compare=False)  # by digest, how many bytes of the file the device has
    last_failure: FleetError | None = field(default=None, compare=False)
    busy: FleetError | None = field(default=None, compare=False)
    rejected: list[Rejection] = field(default_factory=list)  # the order has failed its health check here before
    maintenance: list[str] = field(default_factory=list)  # work for a job, other than on an engine
    base_changes: list[str] = field(default_factory=list)
    package_changes: list[str] = field(default_factory=list)
    removals: list[str] = field(default_factory=list)  # the packages that another TensorRT is likely to take away
    jetpack_unfinished: bool = False
    job_runs: bool = False
    is_switching: bool = False  # what is live has yet to be confirmed
    staged: bool = False  # all that differs from the declaration waits in a release
    needs_repair: bool = False  # what is live is not whole, whatever is declared
    kept: dict[str, list[str]] = field(default_factory=dict, compare=False)  # each model's versions
    rolled_back: list[Rejection] = field(default_factory=list, compare=False)  # whether or not it is declared now
    history: list[Switch] = field(default_factory=list, compare=False)
    # What is live, and then what is kept. Each has the TensorRT that built it.
    releases: list[Release] = field(default_factory=list, compare=False)
    lacking: list[str] = field(default_factory=list)  # models of the order's release that it has no working engine of
    receipt: Receipt | None = field(default=None, compare=False)
    receipt_outcome: Outcome | None = field(default=None, compare=False)  # once its job has ended; only the failure
    entries: list[str] = field(default_factory=list, compare=False)  # the names of the log's entries that it keeps
    in_turn: bool = field(default=False, compare=False)  # the operator's tasks after its turn have yet to run
    health: Health | None = field(default=None, compare=False)  # None if there is nothing to ask, or while a job runs
    probation: Probation | None = field(default=None, compare=False)
    link_rate: float | None = field(default=None, compare=False)  # in bytes a second, at its last large transfer
    # Only for the models whose live version has other inputs or outputs than the order's.
    interfaces: dict[str, Interfaces] = field(default_factory=dict, compare=False)

    @property
    def is_unhealthy(self) -> bool:
        return self.health is not None and self.health.is_unhealthy

    @property
    def open_probation(self) -> Probation | None:
        return self.probation if self.probation and self.probation.is_open else None

    @property
    def versions(self) -> dict[str, str]:
        return {name: engine.version for name, engine in self.engines.items() if engine.version}

    @property
    def scores(self) -> list[Score]:
        """The scores of the live engines that are as declared."""
        scores = []
        for name, engine in self.engines.items():
            check = engine.check if engine.state == EngineState.CURRENT else None
            if check and (score := check.as_score(name)):
                scores.append(score)
        return scores

    @property
    def work(self) -> list[str]:
        on_engines = [f"{name}: {reason}" for name, work in self.actions.items() for reason in work.reasons]
        return on_engines + self.maintenance

    @property
    def reasons(self) -> list[str]:
        """The work, and what else is not as declared."""
        left_alone = {name: engine for name, engine in self.engines.items() if name not in self.actions}
        notes = [f"{name}: {reason}" for name, engine in left_alone.items() for reason in engine.stale_reasons]
        return self.work + notes + [rejection.message for rejection in self.rejected]

    @property
    def unresolved_failure(self) -> FleetError | None:
        """A release that failed its health check is a failure until it is dealt with."""
        return FleetError(self.rejected[0].message, Cause.REJECTED) if self.rejected else None


class Outcome(Record):
    failure: FleetError | None = None
    warnings: list[str] = field(default_factory=list)
    built: list[str] = field(default_factory=list)
    survey: Report | None = None
    degraded: list[str] = field(default_factory=list)  # those of ``built`` that are degraded, live or staged


class Phase(Record):
    model: str | None
    phase: str
    uptime: float


class JobProgress(Record):
    state: JobState
    progress: list[Phase]
    uptime: float
    result: Outcome
