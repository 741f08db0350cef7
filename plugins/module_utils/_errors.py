# GNU General Public License v3.0+ (see COPYING)
"""The one error type that is shown to the operator."""

from __future__ import annotations

import contextlib
import errno
from typing import Callable, Iterator, Mapping, Sequence

from ._contract.codec import OpenEnum


class Cause(OpenEnum):
    """The kinds of failure. docs/tasks/troubleshooting.md explains those that an operator meets."""

    AGENT = "agent"
    ANSIBLE = "ansible"
    ANSIBLE_VERSION = "ansible_version"
    APT = "apt"
    APT_LOCKED = "apt_locked"
    APT_SOURCE = "apt_source"
    ARTIFACTS = "artifacts"
    BAD_OPTION = "bad_option"
    BAD_QUANTIZATION = "bad_quantization"
    BAD_SHAPES = "bad_shapes"
    BELIEF = "belief"
    BUILDER_ERROR = "builder_error"
    BUSY = "busy"
    BUSY_COMMAND = "busy_command"
    CHANGED_MEANWHILE = "changed_meanwhile"
    CHECK_FAILED = "check_failed"
    CLOCK_UNSET = "clock_unset"
    CLOCKS = "clocks"
    CONTROLLER_LIBRARY = "controller_library"
    DAMAGED_FILE = "damaged_file"
    DECLARATION = "declaration"
    DISK_FULL = "disk_full"
    DLA = "dla"
    DOWNLOAD = "download"
    ENGINE_MISMATCH = "engine_mismatch"
    ERROR = "error"
    FP16_CONVERSION = "fp16_conversion"
    GPU_UNAVAILABLE = "gpu_unavailable"
    HARD_RESET = "hard_reset"
    HEALTH = "health"
    HEALTH_COMMAND = "health_command"
    INTERRUPTED = "interrupted"
    INVALID_RELEASE = "invalid_release"
    INVENTORY = "inventory"
    JETPACK = "jetpack"
    KILLED = "killed"
    KTM_ASSERTION = "ktm_assertion"
    LOG_BEHIND = "log_behind"
    LOGIN = "login"
    MISSING_FILE = "missing_file"
    MISSING_LIBRARY = "missing_library"
    MODULE = "module"
    NEEDS_CONTROLLER = "needs_controller"
    NEWER_FORMAT = "newer_format"
    NO_PREVIOUS_RELEASE = "no_previous_release"
    NO_SUCH_ENGINE = "no_such_engine"
    NO_SUCH_JOB = "no_such_job"
    NO_SUCH_USER = "no_such_user"
    NO_TENSORRT = "no_tensorrt"
    NO_WAY_BACK = "no_way_back"
    NOT_A_JETSON = "not_a_jetson"
    NOT_ENROLLED = "not_enrolled"
    NOT_STAGED = "not_staged"
    OFFLINE = "offline"
    ONNX_UNREADABLE = "onnx_unreadable"
    OUT_OF_MEMORY = "out_of_memory"
    PENDING = "pending"
    PERMISSION = "permission"
    POWER_LOSS = "power_loss"
    POWER_MODE = "power_mode"
    PROFILE_MISMATCH = "profile_mismatch"
    PUBLISH = "publish"
    QUARANTINED = "quarantined"
    REBOOT_REQUIRED = "reboot_required"
    REFUSED = "refused"
    REJECTED = "rejected"
    REMOVES_PACKAGES = "removes_packages"
    REPLACED = "replaced"
    SAVE_FAILED = "save_failed"
    SERVICE = "service"
    SHUTDOWN = "shutdown"
    SIGNING_KEY = "signing_key"
    SOURCE_CHANGED = "source_changed"
    STORE = "store"
    SWAP = "swap"
    SYSTEM = "system"
    TASK = "task"
    TENSORRT_VERSION = "tensorrt_version"
    TIMEOUT = "timeout"
    TOO_HOT = "too_hot"
    TOUCHES_KERNEL = "touches_kernel"
    TRANSFER = "transfer"
    UNDECLARED = "undeclared"
    UNFINISHED = "unfinished"
    UNHEALTHY = "unhealthy"
    UNKNOWN = "unknown"
    UNREACHABLE = "unreachable"
    UNSUPPORTED_GPU = "unsupported_gpu"
    UNSUPPORTED_OP = "unsupported_op"
    UNSUPPORTED_TENSORRT = "unsupported_tensorrt"
    UNTRUSTED_STORE = "untrusted_store"
    USAGE = "usage"
    WINDOW = "window"
    WORKER = "worker"
    WORKSPACE_TOO_SMALL = "workspace_too_small"


class FleetError(Exception):
    """A failure whose message names the cause and the next step. Summaries group failures by ``cause``."""

    def __init__(self, message: str, cause: str = Cause.ERROR) -> None:
        super().__init__(message)
        self.message = message
        self.cause = Cause(cause)

    def to_json(self) -> dict[str, str]:
        return {"cause": self.cause.value, "message": self.message}

    @classmethod
    def from_json(cls, content: Mapping[str, str]) -> FleetError:
        return cls(content["message"], content["cause"])


class Stopped(BaseException):
    """The worker was told to stop, as at a shutdown. The job stays open, to be resumed."""


def explain(error: FleetError | OSError) -> FleetError:
    """Put an error of the operating system into the operator's words."""
    if isinstance(error, FleetError):
        return error
    where = f" ({error.filename})" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return FleetError(f"The disk is full{where}. Free some space and run again.", Cause.DISK_FULL)
    if error.errno in (errno.EACCES, errno.EPERM):
        return FleetError(
            f"Permission denied{where}. Run with become, or use a directory that this user owns.", Cause.PERMISSION
        )
    return FleetError(f"{error.strerror or error}{where}. Correct that and run again.", Cause.SYSTEM)


@contextlib.contextmanager
def tolerating(*causes: Cause) -> Iterator[None]:
    try:
        yield
    except FleetError as error:
        if error.cause not in causes:
            raise


def failures_of(*steps: Callable[[], object]) -> list[FleetError]:
    """Take every step, even after one has failed, and return the failures."""
    failures = []
    for step in steps:
        try:
            step()
        except (FleetError, OSError) as error:
            failures.append(explain(error))
    return failures


def not_staged(models: Sequence[str]) -> FleetError:
    return FleetError(
        f"No proven engine waits for {', '.join(models)}, and activate builds none. "
        "Run `edgefleet rebuild --stage` first.",
        Cause.NOT_STAGED,
    )


def interrupted_too_often(times: int) -> FleetError:
    return FleetError(
        f"The job was interrupted {times} times. Find out what stops it (collect_diagnostics gathers the evidence), "
        "then run again.",
        Cause.INTERRUPTED,
    )
