# GNU General Public License v3.0+ (see COPYING)
"""What `assign` is given: the run, each host as it is declared, and each host as it was last seen. All are frozen."""

from __future__ import annotations

import contextlib
from dataclasses import field

from ...module_utils._board.modes import choose_mode
from ...module_utils._contract.accuracy import Score
from ...module_utils._contract.codec import OpenEnum, Record
from ...module_utils._contract.order import Action, Order, PackageUpgrade, Receipt
from ...module_utils._contract.release import Release
from ...module_utils._contract.report import Report
from ...module_utils._errors import Cause, FleetError
from ...module_utils._tensorrt.installation import version_tuple
from ...module_utils._tensorrt.versions import VersionSpec
from .changes import NOTHING
from .entries import Author
from .windows import Window

CANARIES = "canaries"  # as a ring's size
LARGE_BYTES = 1 << 20  # to send less is not worth a wait, or a connection of its own


class Operation(OpenEnum):
    REBUILD = "rebuild"
    PROVISION = "provision"
    UPGRADE = "upgrade"
    JETPACK = "jetpack"
    ACTIVATE = "activate"
    ROLLBACK = "rollback"
    AUDIT = "audit"
    DOCTOR = "doctor"
    COMPARE = "compare"
    VALIDATE = "validate"
    UNINSTALL = "uninstall"
    ENROLL = "enroll"
    PRUNE = "prune"
    ENGINES = "engines"  # the engines alone, as the trt_engines module does it


INSTALLING = (Operation.PROVISION, Operation.UPGRADE)
# These reach a host that has edgefleet_pull through the store, and the others over SSH.
THROUGH_THE_STORE = (Operation.REBUILD, Operation.ACTIVATE, Operation.UPGRADE, Operation.ROLLBACK, Operation.AUDIT)
_NEEDS_A_LIMIT = {
    Operation.UNINSTALL: "removes the live engines",
    Operation.COMPARE: "keeps a GPU busy with several builds",
}


def require_limit(operation: Operation, limit: str | None) -> None:
    if operation in _NEEDS_A_LIMIT and limit is None:
        raise FleetError(
            f"{operation} {_NEEDS_A_LIMIT[operation]}, so it needs -l with the hosts to take.", Cause.USAGE
        )


class Policy(Record):
    waves: list[str] = field(default_factory=lambda: ["100%"])
    max_in_flight: int = 25
    max_failures: str = "0"
    allow_degraded: bool = False
    allow_offline: bool = False
    max_transfers: int | None = None
    take_over: bool = False


class Run(Record):
    id: str  # the moment at which it began
    operation: Operation
    check_mode: bool = False
    policy: Policy = field(default_factory=Policy)
    author: Author = field(default_factory=Author)
    hosts: list[str] = field(default_factory=list)  # those within its limit, in the inventory's order
    log_height: int = 0  # as the run began. What others have added since, its operator has not seen
    when: str = ""
    has_decided: bool = False  # `assign` has been called before
    is_over: bool = False  # it gives no more orders
    until_done: bool = False
    round: int = 0
    has_mistakes: bool = False  # in the declarations, found before any device was changed

    @property
    def changes_hosts(self) -> bool:
        return not self.check_mode and self.operation != Operation.AUDIT


class Declared(Record):
    release: Release
    absent: list[str] = field(default_factory=list)

    def over(self, base: Release) -> Release:
        """This declaration applied to ``base``. Only `absent` removes a model, so undeclared ones come along."""
        declared = self.release
        carried = {name: model for name, model in base.models.items() if not self.names(name)}
        carries_l4t = base.l4t and not declared.l4t
        if not carried and not carries_l4t:
            return declared
        return declared.replace(models={**declared.models, **carried}, l4t=declared.l4t or base.l4t)

    def names(self, model: str) -> bool:
        return model in self.release.models or model in self.absent


class Host(Record):
    name: str
    declared: Declared | None = None  # None if it cannot be read
    only: Declared | None = None  # the part of it that trt_engines_only names
    rollback_to: dict[str, str] = field(default_factory=dict)
    stages: bool = False
    retries: bool = False
    forces: bool = False
    ring: str | None = None
    group: str | None = None
    group_limit: int | None = None
    is_named_canary: bool = False
    has_tasks_after: bool = False
    has_tasks_before: bool = False
    window: Window | None = None

    @property
    def asked(self) -> Declared | None:
        return self.only or self.declared


class HostPlan(Record):
    """What an order would do on a host, or what stands in its way."""

    reasons: list[str] = field(default_factory=list)
    has_work: bool = False
    has_maintenance: bool = False  # work that it has whichever release it runs, such as its clocks
    needs_window: bool = False  # even to stage: it would stop a service, or change packages or the power mode
    builds: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failure: FleetError | None = None
    needs_packages: bool = False  # which TensorRT it will get has yet to be asked
    needs_jetpack: bool = False
    upgrades: bool = False
    upgrade: PackageUpgrade | None = None  # once its packages are prefetched
    bytes_to_send: int = 0
    downloads: bool = False
    scores: list[Score] = field(default_factory=list)  # of the models that it would prove


class Turn(Record):
    """One order of this run to one host."""

    order: Order
    wave: int  # the canaries' is 0
    device_class: str
    newest: str = ""  # the host's newest rollout, as the order was given
    round: int = 0
    job: int | None = None
    is_over: bool = False  # the operator's tasks after it have run too
    failure: FleetError | None = None
    changed: bool = False
    built: list[str] = field(default_factory=list)
    degraded: list[str] = field(default_factory=list)
    began: float = 0  # when its job began, by the controller's monotonic clock
    seconds: float = 0

    @property
    def is_forward(self) -> bool:
        """Whether the order is for what is declared, and not for an earlier release."""
        return self.order.action not in (Action.REPAIR, Action.ROLLBACK)

    @property
    def cause(self) -> Cause | None:
        return self.failure.cause if self.failure else None


class PullStatus(Record):
    """The newest order in the store for a host that pulls, and what the host has reported. Times are in seconds."""

    reported: float
    patience: float  # how long it may take to answer, if it is awake
    number: int = 0  # of that order
    is_busy: bool = False
    turn: Turn | None = None  # it is over once the host has reported how it ended
    issued: float = 0
    last_sign: float = 0  # when it was issued, or the host last said that it is at it
    is_at_work: bool = False
    is_withdrawn: bool = False
    prefetches_packages: bool = False  # and does no more
    is_as_declared: bool = False
    lacks_files: bool = False  # in the store
    is_news: bool = False  # no run before this one has learned how it ended
    tries: int = 1
    ends: list[str] = field(default_factory=list)  # the waves in which it had a turn that this one has replaced
    trouble: FleetError | None = None  # what keeps it from an open order, or what ended the try before

    @property
    def open_turn(self) -> Turn | None:
        return self.turn if self.turn and not self.turn.is_over else None


class HostState(Record):
    report: Report | None = None
    plan: HostPlan = field(default_factory=HostPlan)  # for what is declared
    silence: FleetError | None = None  # why there is no report
    is_skipped: bool = False  # it is no Jetson, and has no models
    turns: list[Turn] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    hold: str | None = None  # why what is declared can no longer be shipped
    was_revoked: bool = False
    has_had_errand: bool = False  # one of the errands that come after the last wave
    has_left_the_play: bool = False
    pulled: PullStatus | None = None

    @property
    def live(self) -> Release:
        return self.report.releases[0] if self.report and self.report.releases else NOTHING


# Only these causes count against a release.
_AGAINST_THE_RELEASE = {
    Cause.BAD_OPTION,
    Cause.BAD_QUANTIZATION,
    Cause.BAD_SHAPES,
    Cause.BUILDER_ERROR,
    Cause.CHECK_FAILED,
    Cause.DLA,
    Cause.ENGINE_MISMATCH,
    Cause.FP16_CONVERSION,
    Cause.HARD_RESET,
    Cause.HEALTH,
    Cause.KILLED,
    Cause.KTM_ASSERTION,
    Cause.MISSING_LIBRARY,
    Cause.ONNX_UNREADABLE,
    Cause.OUT_OF_MEMORY,
    Cause.PROFILE_MISMATCH,
    Cause.QUARANTINED,
    Cause.REJECTED,
    Cause.TIMEOUT,
    Cause.UNKNOWN,
    Cause.UNSUPPORTED_GPU,
    Cause.UNSUPPORTED_OP,
    Cause.WORKSPACE_TOO_SMALL,
}
# A job that ended with one of these causes has not failed.
NO_FAULT = (Cause.BUSY, Cause.REPLACED, Cause.WINDOW)
# After these nobody knows whose fault it was, or whether the host has obeyed.
_IN_DOUBT = {
    Cause.CHANGED_MEANWHILE,
    Cause.INTERRUPTED,
    Cause.JETPACK,
    Cause.MODULE,
    Cause.REPLACED,
    Cause.STORE,
    Cause.TASK,
    Cause.UNFINISHED,
    Cause.UNREACHABLE,
    Cause.WORKER,
}


def numbered_after(order: Order, last: Receipt | None) -> Order:
    """A device takes an order only if that names the last one that it took."""
    return order.replace(number=last.number + 1, replaces=[last.name]) if last else order.replace(number=1)


def counts_against_release(failure: FleetError | None) -> bool:
    return failure is not None and failure.cause in _AGAINST_THE_RELEASE


def is_in_doubt(failure: FleetError | None) -> bool:
    return failure is not None and failure.cause in _IN_DOUBT


def is_hosts_own(failure: FleetError, operation: Operation) -> bool:
    """Whether the fault is the host's own, such as a full disk.

    An upgrade of JetPack has no way back, so there only a host that is absent or busy is excused.
    """
    if failure.cause in (Cause.BUSY, Cause.OFFLINE, Cause.WINDOW):
        return True
    return operation != Operation.JETPACK and failure.cause not in _AGAINST_THE_RELEASE | _IN_DOUBT


def platform_of(module: str | None, tensorrt: str | None) -> str:
    return f"{module or 'unknown'} {tensorrt or 'none'}"


def platform_in(report: Report) -> str:
    return platform_of(report.board.module, report.tensorrt.version if report.tensorrt else None)


def device_class(platform: str, release: Release) -> str:
    """Hosts of one class build the same on the same, so that one can be the canary of the rest."""
    return f"{platform} {release.builds_digest}"


def has_power_mode(report: Report, release: Release) -> bool:
    board = report.board
    if not (release.power_mode and board.is_jetson):
        return True
    with contextlib.suppress(FleetError):
        wanted = choose_mode(board.power_modes, release.power_mode)
        return board.power_mode is not None and board.power_mode.id == wanted.id
    return False


def has_tensorrt(report: Report, release: Release) -> bool:
    if not release.tensorrt:
        return True
    return report.tensorrt is not None and VersionSpec(release.tensorrt).matches(report.tensorrt.version)


def is_below_l4t(report: Report, l4t: str) -> bool:
    return report.board.is_jetson and version_tuple(report.board.l4t or "") < version_tuple(l4t)


def has_models(host: Host, state: HostState, release: Release) -> bool:
    """A host need not get a model that is no longer declared, if it has others."""
    live = state.live.models
    if live == release.models:
        return True
    if not live or not host.declared:
        return False
    if any(release.models.get(name) != model for name, model in live.items()):
        return False
    lacking = (name for name in release.models if name not in live)
    return not any(host.declared.names(name) for name in lacking)


def runs_release(host: Host, state: HostState, release: Release) -> bool:
    """Whether the host runs that release, leaving aside its TensorRT, which only an upgrade changes."""
    return state.report is not None and has_models(host, state, release) and has_power_mode(state.report, release)
