# GNU General Public License v3.0+ (see COPYING)
"""What a device ran and when, and what it will not run again."""

from __future__ import annotations

from dataclasses import field

from .codec import OpenEnum, Record


class ModelVersion(Record):
    """One model of one release."""

    version: str
    identity: str | None = None  # the start of it
    engine: str | None = None  # the start of its digest


class ModelChange(Record):
    before: ModelVersion | None
    after: ModelVersion | None


class Reason(OpenEnum):
    REBUILD = "rebuild"
    ACTIVATE = "activate"
    UPGRADE = "upgrade"
    REPAIR = "repair"  # the same models, since their engines no longer fitted
    RELABEL = "relabel"
    ROLLBACK = "rollback"
    HEALTH = "health"  # back, after a failed health check
    INTERRUPTED = "interrupted"  # back, since the switch did not finish
    UNINSTALL = "uninstall"  # only in the facts
    UNKNOWN = "unknown"  # by release 0.1.0, or by hand


class Switch(Record):
    time: str | None  # the controller's
    reason: Reason
    release: str | None
    versions: dict[str, str]  # of all that is live after it
    changes: dict[str, ModelChange]
    run: str = ""  # when the run began, which is the same for all its hosts


HISTORY_KEPT = 200


class RejectionCause(OpenEnum):
    HEALTH = "health"
    ROLLBACK = "rollback"


class Rejection(Record):
    """One of the health check's binds the device. One of a rollback's is only told: the log decides."""

    why: RejectionCause
    # What differs from the release that stayed: a model's declaration, or its identity if only its files differ.
    # None for a model that it lacked.
    engines: dict[str, str | None]
    release: dict[str, str] = field(default_factory=dict)
    tensorrt: str | None = None
    health_command: str | None = None
    returned_to: str | None = None
    versions: dict[str, str] = field(default_factory=dict)  # those that differ too
    evidence: str = ""

    @property
    def message(self) -> str:
        models = ", ".join(f"{name} {self.versions.get(name, '')}".strip() for name in sorted(self.engines))
        return (
            f"The release with {f'TensorRT {self.tensorrt}' if self.tensorrt else models} failed its health check and "
            f"stays rejected. Change its declaration, or run with -e trt_engines_retry=true. {self.evidence}"
        ).strip()
