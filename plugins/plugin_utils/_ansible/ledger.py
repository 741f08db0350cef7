# GNU General Public License v3.0+ (see COPYING)
"""Where the processes of one run keep what it knows."""

from __future__ import annotations

import json
import os
import urllib.parse
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from cryptography.fernet import Fernet

from ...module_utils._contract.codec import digest_value
from ...module_utils._system.files import read_json, remove
from .._declaration.host import Declaration
from .._delivery.rounds import LEDGER, LEDGER_KEY
from .._facts import FactsStore
from .._fleet.directory import DIRECTORY_NAME
from .._fleet.hosts import Host, HostState, Operation, Run
from .._fleet.summary import RunState
from .._fleet.verdicts import Verdict
from .internals import run_directory
from .reading import ReadHost

# Declarations contain secrets, and a run that is killed leaves its files behind. So they are encrypted with a key that
# is only in memory: Ansible imports this module before it forks.
_CIPHER = Fernet(os.environ.get(LEDGER_KEY) or Fernet.generate_key())
_FOLDERS = ("hosts", "states", "declarations", "shared", "verdicts", "notes", "slots")


class RunLedger:
    def __init__(self, read_others: Callable[[], Iterator[ReadHost]] = lambda: iter(())) -> None:
        self.outlasts_the_playbook = LEDGER in os.environ
        self.directory = Path(os.environ.get(LEDGER) or run_directory())
        self._read_others = read_others
        # What this process has read or written need not be decoded again: one task at a time writes a host's state.
        self._states: dict[str, HostState] = {}
        self._declarations: dict[str, Declaration] = {}
        self._readings: dict[str, dict[str, Any]] = {}

    def _path(self, folder: str, name: str) -> Path:
        return self.directory / folder / urllib.parse.quote(name, safe="")

    def _write(self, folder: str, name: str, content: bytes) -> None:
        """No reader sees half a file. Nothing here need outlast a loss of power."""
        scratch = self.directory / f".{os.getpid()}"
        scratch.write_bytes(content)
        scratch.rename(self._path(folder, name))

    def _save(self, folder: str, name: str, content: Mapping[str, Any]) -> None:
        self._write(folder, name, json.dumps(content).encode())

    def _save_secret(self, folder: str, name: str, content: Mapping[str, Any]) -> None:
        self._write(folder, name, _CIPHER.encrypt(json.dumps(content).encode()))

    def _decrypt(self, folder: str, name: str) -> Declaration:
        return Declaration.from_json(json.loads(_CIPHER.decrypt(self._path(folder, name).read_bytes())))

    def begin(self) -> None:
        remove(self.directory)
        self.directory.mkdir(0o700)
        for folder in _FOLDERS:
            (self.directory / folder).mkdir()

    def was_begun(self) -> bool:
        """Whether an earlier round has begun this run."""
        return self.outlasts_the_playbook and bool(self.note("run"))

    def note(self, name: str) -> dict[str, Any]:
        return read_json(self._path("notes", name))

    def save_note(self, name: str, content: Mapping[str, Any]) -> None:
        self._save("notes", name, content)

    def run(self) -> Run:
        """Before the first play, as under --syntax-check, this is a run that changes nothing."""
        content = self.note("run")
        return Run.from_json(content) if content else Run("", Operation.AUDIT, check_mode=True)

    def save_run(self, run: Run) -> None:
        self.save_note("run", run.to_json())

    def pulling(self) -> list[str]:
        """The run's hosts that are reached through a store."""
        return list(self.note("pulling").get("hosts", []))

    # What is declared. It is read once, so a host that comes late gets what was declared when the run began.

    def share_declarations(self, declarations: Mapping[str, Declaration]) -> None:
        """Keep the first host's by the digest of their variables, so that no host like it reads the models again."""
        for variables_digest, declaration in declarations.items():
            self._save_secret("shared", variables_digest, declaration.to_json())

    def shared_declaration(self, variables_digest: str) -> Declaration | None:
        if not self._path("shared", variables_digest).exists():
            return None
        return self._decrypt("shared", variables_digest)

    def has_read(self, host: str) -> bool:
        return self._path("hosts", host).exists()

    def save_reading(self, reading: ReadHost, facts_directory: str | None = None) -> None:
        content = reading.declaration.to_json()
        declaration_id = digest_value(content)
        self._declarations[declaration_id] = reading.declaration
        if not self._path("declarations", declaration_id).exists():
            self._save_secret("declarations", declaration_id, content)
        record = {"host": reading.host.to_json(), "declaration": declaration_id, "facts": facts_directory}
        self._save("hosts", reading.host.name, record)

    def _reading(self, host: str) -> dict[str, Any]:
        """A host's reading is written once, so it may be cached."""
        if host not in self._readings:
            self._readings[host] = read_json(self._path("hosts", host))
        return self._readings[host]

    def host(self, name: str) -> Host:
        return Host.from_json(self._reading(name)["host"])

    def inventory(self) -> dict[str, Host]:
        names = sorted(urllib.parse.unquote(path.name) for path in (self.directory / "hosts").iterdir())
        return {name: self.host(name) for name in names}

    def read_the_rest(self) -> bool:
        """Read the fleet's hosts outside the limit, once in a run. Returns whether this call added any."""
        if self.note("read"):
            return False
        readings = list(self._read_others())
        for reading in readings:
            self.save_reading(reading)
        self.save_note("read", {"others": len(readings)})
        return bool(readings)

    def _declaration(self, declaration_id: str) -> Declaration:
        if declaration_id not in self._declarations:
            self._declarations[declaration_id] = self._decrypt("declarations", declaration_id)
        return self._declarations[declaration_id]

    def declaration_id(self, host: str) -> str:
        return str(self._reading(host)["declaration"])

    def declaration(self, host: str) -> Declaration:
        return self._declaration(self.declaration_id(host))

    def declarations(self) -> dict[str, Declaration]:
        """Each distinct declaration, by its id."""
        return {path.name: self._declaration(path.name) for path in (self.directory / "declarations").iterdir()}

    # What has happened.

    def state(self, name: str) -> HostState:
        if name not in self._states:
            self._states[name] = HostState.from_json(read_json(self._path("states", name)))
        return self._states[name]

    def save_state(self, name: str, state: HostState) -> None:
        self._save("states", name, state.to_json())
        self._states[name] = state

    def save_verdict(self, host: str, verdict: Verdict) -> None:
        """For a verdict that needs no `assign`: that of a mistake, or of a playbook that is no rollout."""
        self._save("verdicts", host, verdict.to_json())

    def add_notes(self, lines: Sequence[str]) -> None:
        """Add lines to the end of the summary."""
        self.save_note("notes", {"lines": [*self.note("notes").get("lines", []), *lines]})

    def verdict(self, host: str) -> Verdict:
        return Verdict.from_json(read_json(self._path("verdicts", host)))

    def has_verdict(self, host: str) -> bool:
        return self._path("verdicts", host).exists()

    def run_state(self) -> RunState:
        run_state = RunState.from_json(self.note("run_state")).replace(notes=self.note("notes").get("lines", []))
        without_assign = {host: self.verdict(host) for host in self.run().hosts if self.has_verdict(host)}
        return run_state.replace(verdicts=without_assign or run_state.verdicts)

    # With no build_facts source, the facts and the log last for the run only, and leave it as artifacts.

    def facts_in(self, directory: str | None) -> FactsStore:
        return FactsStore(Path(directory or self.directory / "facts"))

    def facts(self, host: str) -> FactsStore:
        return self.facts_in(read_json(self._path("hosts", host)).get("facts"))

    @property
    def own_log(self) -> Path:
        return self.directory / DIRECTORY_NAME
