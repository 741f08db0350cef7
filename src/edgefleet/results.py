"""What a run of a playbook comes to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError


class AnsibleFailed(FleetError):
    """Ansible stopped before there was a result. The message is Ansible's own."""

    def __init__(self, message: str, exit_status: int | None) -> None:
        super().__init__(message, Cause.ANSIBLE)
        self.exit_status = exit_status or 1


@dataclass(frozen=True)
class Failure:
    cause: str
    message: str


@dataclass(frozen=True)
class HostOutcome:
    status: str
    changed: bool
    reasons: list[str]
    failure: Failure | None
    warnings: list[str]
    built: list[str]
    degraded: list[str]
    bytes_to_send: int

    @classmethod
    def from_artifact(cls, host: Mapping[str, Any]) -> HostOutcome:
        failure = host["failure"] and Failure(host["failure"]["cause"], host["failure"]["message"])
        plain = {name: host[name] for name in cls.__dataclass_fields__ if name != "failure"}
        return cls(failure=failure, **plain)


@dataclass(frozen=True)
class RunResult:
    operation: str
    check_mode: bool
    ok: bool
    exit_status: int
    summary: list[str]
    hosts: dict[str, HostOutcome]

    @classmethod
    def from_artifact(cls, result: Mapping[str, Any], exit_status: int) -> RunResult:
        return cls(
            operation=result["operation"],
            check_mode=result["check_mode"],
            ok=result["ok"] and exit_status == 0,
            exit_status=exit_status,
            summary=result["summary"],
            hosts={name: HostOutcome.from_artifact(host) for name, host in result["hosts"].items()},
        )
