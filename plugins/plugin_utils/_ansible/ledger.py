# GNU General Public License v3.0+ (see COPYING)
"""Where the forks of one run keep its plan and its records."""

from __future__ import annotations

import json
import os
import urllib.parse
from collections.abc import Callable
from pathlib import Path

from ...module_utils._system.files import read_json, remove, write_json
from .._declaration.host import Declaration
from .._facts.store import FactsStore
from .._plan.records import LEDGER, HostRecord, Operation, Run
from .executor import Turn
from .internals import run_directory
from .transfers import Transfers


class Ledger:
    def __init__(self) -> None:
        self.outlasts_the_playbook = LEDGER in os.environ
        self._directory = Path(os.environ.get(LEDGER) or run_directory())
        self._hosts, self._turns, self._run = (self._directory / name for name in ("hosts", "turns", "run.json"))
        self._declarations = self._directory / "declarations"
        self.transfers = Transfers(self._directory / "transfers")

    def begin(self) -> None:
        remove(self._directory)
        for directory in (self._directory, self._hosts, self._turns, self._declarations):
            directory.mkdir(0o700)  # a turn holds its models' secrets
        self.transfers.begin()

    def goes_on(self) -> bool:
        """Whether an earlier round has made the plan."""
        return self.outlasts_the_playbook and self._run.exists()

    def declared_once(self, host: str, read: Callable[[], Declaration]) -> Declaration:
        """A host that comes late gets what was declared when the run began."""
        path = _path(self._declarations, host)
        if not self.outlasts_the_playbook:
            return read()
        if not path.exists():
            path.write_text(json.dumps(read().to_json()))
        return Declaration.from_json(read_json(path))

    def has(self, host: str) -> bool:
        return _path(self._hosts, host).exists()

    def run(self) -> Run:
        """Before the first play, as under --syntax-check, one that changes nothing."""
        return Run.from_json(read_json(self._run)) if self._run.exists() else Run(Operation.AUDIT, check_mode=True)

    def save_run(self, run: Run) -> None:
        write_json(self._run, run.to_json())

    def save(self, record: HostRecord, turn: Turn | None = None) -> None:
        for directory, content in ((self._hosts, record), (self._turns, turn)):
            if content:
                _path(directory, record.name).write_text(json.dumps(content.to_json()))

    def record(self, host: str) -> HostRecord:
        return HostRecord.from_json(read_json(_path(self._hosts, host)))

    def records(self) -> list[HostRecord]:
        found = [HostRecord.from_json(read_json(path)) for path in self._hosts.glob("*")]
        return sorted(found, key=lambda record: record.position)

    def turn(self, host: str) -> Turn:
        return Turn.from_json(read_json(_path(self._turns, host)))

    def facts(self, record: HostRecord) -> FactsStore:
        """With no build_facts source, facts last for the run only, and leave it as artifacts."""
        return FactsStore(Path(record.facts_directory or self._directory / "facts"), record.former_facts_directory)


def _path(directory: Path, host: str) -> Path:
    return directory / urllib.parse.quote(host, safe="")
