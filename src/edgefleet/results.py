"""What a run of a playbook comes to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from typing import Any

from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.belief import Belief
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.codec import Record
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.comparison import Comparison
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError

# Ansible's exit statuses.
FAILED_HOSTS = 2
UNREACHABLE_HOSTS = 4


class AnsibleFailed(FleetError):
    """Ansible stopped before there was a result. The message is Ansible's own."""

    def __init__(self, message: str, exit_status: int | None) -> None:
        super().__init__(message, Cause.ANSIBLE)
        self.exit_status = exit_status or 1


class AllUnreachable(AnsibleFailed):
    """Every host was lost in the operator's tasks, so Ansible had none left on which to sum up."""

    def __init__(self, message: str, hosts: list[str]) -> None:
        super().__init__(message, UNREACHABLE_HOSTS)
        self.hosts = hosts


class Failure(Record):
    cause: str
    message: str


class HostOutcome(Record):
    status: str
    changed: bool
    reasons: list[str]
    failure: Failure | None
    warnings: list[str]
    built: list[str]
    degraded: list[str]
    bytes_to_send: int
    versions: dict[str, str] = field(default_factory=dict)  # the live ones, by model
    beliefs: list[Belief] = field(default_factory=list)  # of the doctor, as is the archive's path
    archive: str | None = None
    should_run: dict[str, str] | None = None  # by the release log; None if that has no release for it
    comparison: Comparison | None = None  # of compare
    report_age: int | None = None  # in seconds, if it pulls


class RunResult(Record):
    operation: str
    check_mode: bool
    ok: bool
    exit_status: int
    summary: list[str]
    hosts: dict[str, HostOutcome]
    awaited: list[str] = field(default_factory=list)  # of until_done: the hosts that it was still waiting for

    @classmethod
    def from_artifact(cls, result: Mapping[str, Any], exit_status: int) -> RunResult:
        if exit_status == 0 and not result["ok"]:  # Ansible cannot fail a host that has left the inventory
            exit_status = FAILED_HOSTS
        return cls.from_json({**result, "ok": exit_status == 0, "exit_status": exit_status})
