# GNU General Public License v3.0+ (see COPYING)
"""What one run of a playbook knows of its hosts. It is kept in Ansible's temporary directory, which all forks share."""

from __future__ import annotations

import json
import urllib.parse
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ansible import constants

from ...module_utils._errors import FleetError
from ...module_utils._system.files import remove


@dataclass
class HostRecord:
    name: str
    position: int = 0
    status: str = "current"  # as in the facts, or skipped: neither a Jetson nor given models
    reasons: list[str] = field(default_factory=list)
    failure: dict[str, str] | None = None
    warnings: list[str] = field(default_factory=list)
    has_work: bool = False
    builds: list[str] = field(default_factory=list)
    bytes_to_send: int = 0
    kind: str = ""  # its class: module, TensorRT version and set of models
    named_canary: bool = False
    failed_before: bool = False
    stage: str | None = None  # canaries | waves, once it has had its turn
    changed: bool = False
    built: list[str] = field(default_factory=list)
    degraded: list[str] = field(default_factory=list)
    needs_upgrade: bool = False
    upgrade: str | None = None  # the package version that is staged
    facts_directory: str | None = None

    def fail(self, error: FleetError) -> None:
        self.status = error.cause if error.cause in ("busy", "quarantined") else "failed"
        self.failure, self.has_work = error.to_json(), False


class Ledger:
    def __init__(self) -> None:
        self.directory = Path(constants.DEFAULT_LOCAL_TMP) / "edgefleet"
        self._hosts, self._run = self.directory / "hosts", self.directory / "run.json"

    def begin(self, run: dict[str, Any]) -> None:
        remove(self.directory)
        self._hosts.mkdir(parents=True)
        self.update(run)

    def run(self) -> dict[str, Any]:
        """Empty before the first play, as under --syntax-check."""
        return dict(json.loads(self._run.read_text())) if self._run.exists() else {}

    def update(self, changes: dict[str, Any]) -> None:
        self._run.write_text(json.dumps({**self.run(), **changes}))

    def _path(self, host: str) -> Path:
        return self._hosts / urllib.parse.quote(host, safe="")

    def save(self, record: HostRecord) -> None:
        self._path(record.name).write_text(json.dumps(vars(record)))

    def record(self, host: str) -> HostRecord:
        return HostRecord(**json.loads(self._path(host).read_text()))

    def records(self) -> list[HostRecord]:
        found = [HostRecord(**json.loads(path.read_text())) for path in self._hosts.glob("*")]
        return sorted(found, key=lambda record: record.position)
