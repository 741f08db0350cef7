# GNU General Public License v3.0+ (see COPYING)
"""What a device ran and when, and what it will not run again."""

from __future__ import annotations

from dataclasses import field

from .codec import OpenEnum, Record


class ModelVersion(Record):
    """One model of one release."""

    version: str
    identity: str | None = None  # the model's identity, shortened
    engine: str | None = None  # the engine's digest, shortened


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
    UNKNOWN = "unknown"  # by version 0.1.0, or by hand


class Switch(Record):
    time: str | None  # by the controller's clock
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
    """A rejection by the health check binds the device. One by a rollback is only reported: the log decides."""

    why: RejectionCause
    # What differs from the release that stayed: a model's build digest, or its identity if only its files differ.
    # None for a model that the rejected release lacked.
    engines: dict[str, str | None]
    release: dict[str, str] = field(default_factory=dict)  # the identity of each model of the rejected release
    tensorrt: str | None = None
    health_command: str | None = None  # its digest
    returned_to: str | None = None
    versions: dict[str, str] = field(default_factory=dict)  # of the models in ``engines``, where these differ too
    evidence: str = ""

    @property
    def message(self) -> str:
        models = ", ".join(f"{name} {self.versions.get(name, '')}".strip() for name in sorted(self.engines))
        culprit = f"TensorRT {self.tensorrt}" if self.tensorrt else models
        return (
            f"The release with {culprit} failed its health check and stays rejected. "
            f"Change its declaration, or run with -e trt_engines_retry=true. {self.evidence}"
        ).strip()
