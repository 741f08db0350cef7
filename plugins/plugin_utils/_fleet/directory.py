# GNU General Public License v3.0+ (see COPYING)
"""The release log on disk: one small file for each entry, so that two people's entries merge in git."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...module_utils._system.files import make_directory, write_file
from .entries import (
    FORMAT,
    Entry,
    damaged_error,
    decode_entry,
    id_of,
    is_entry_name,
    is_known_kind,
    require_known_format,
)
from .log import Log

DIRECTORY_NAME = ".releases"
# The entries that only devices told of. One counts as seen once git or `merge` has brought it to its own place.
LEARNED = "learned"
_MARKER = "format.json"


def log_directory_beside(facts_directory: str | Path) -> Path:
    return Path(facts_directory).parent / DIRECTORY_NAME


def read_document(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise damaged_error(str(path)) from None
    if not isinstance(content, dict):
        raise damaged_error(str(path))
    require_known_format(content, str(path))
    return content


def write_document(path: Path, content: Mapping[str, Any]) -> None:
    if not path.exists():
        make_directory(path.parent)
        write_file(path, [json.dumps(content, indent=1, sort_keys=True).encode(), b"\n"])


def _names_in(root: Path, folder: str = "") -> list[str]:
    try:
        files = os.listdir(root / folder)
    except FileNotFoundError:
        return []
    names = (folder + file.removesuffix(".json") for file in files if file.endswith(".json"))
    return [name for name in names if is_entry_name(name)]


class _Files:
    """The source of one reading of the log."""

    def __init__(self, roots: Sequence[Path], decoded: dict[str, Entry]) -> None:
        self._roots = roots
        self._decoded = decoded
        self._waves: dict[str, set[str]] = {}

    def entry(self, name: str) -> Entry:
        if name not in self._decoded:
            paths = [root / f"{name}.json" for root in self._roots]
            path = next((path for path in paths if path.exists()), paths[0])
            self._decoded[name] = decode_entry(name, read_document(path), str(path))
        return self._decoded[name]

    def wave_names(self, rollout: str) -> Collection[str]:
        if rollout not in self._waves:
            self._waves[rollout] = {name for root in self._roots for name in _names_in(root, f"waves/{rollout}/")}
        return self._waves[rollout]


class LogDirectories:
    """The logs of one inventory, read as one. It has several if it has several build_facts sources."""

    def __init__(self, directories: Iterable[Path], *, scratch: Path | None = None) -> None:
        """With ``scratch``, nothing is written to the directories, and what is learned goes there."""
        self.directories = sorted(set(directories))
        self._written = [scratch] if scratch else self.directories
        self._learned = [directory / LEARNED for directory in dict.fromkeys([*self.directories, *self._written])]
        self._decoded: dict[str, Entry] = {}

    def read(self) -> Log:
        """Raises FleetError for a log of a newer format."""
        for directory in self.directories:
            if (directory / _MARKER).exists():
                read_document(directory / _MARKER)
        seen = {name for directory in self.directories for name in _names_in(directory)}
        learned = {name for directory in self._learned for name in _names_in(directory)} - seen
        files = _Files([*self.directories, *self._learned], self._decoded)
        for name in seen | learned:
            if not is_known_kind(name):
                files.entry(name)  # raises, and says why the entry cannot be read
        return Log(files, seen | learned, learned={id_of(name) for name in learned})

    def add(self, entries: Collection[Entry], *, are_learned: bool = False) -> None:
        """The entries are written in their order. Each is whole by itself, so a run may be cut short after any."""
        if not entries:
            return
        for directory in self._written:
            write_document(directory / _MARKER, {"format": FORMAT})
            root = directory / LEARNED if are_learned else directory
            for entry in entries:
                write_document(root / f"{entry.name}.json", entry.content)

    def documents(self) -> dict[str, Path]:
        """Every file, by its name in the log."""
        paths = ((directory, path) for directory in self.directories for path in directory.rglob("*.json"))
        return {str(path.relative_to(directory).with_suffix("")): path for directory, path in paths}

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep out other runs in this checkout. The lock is on the inventory's directory, so it leaves no file."""
        with contextlib.ExitStack() as descriptors:
            for directory in self._written:
                descriptor = os.open(directory.parent, os.O_RDONLY)
                descriptors.callback(os.close, descriptor)
                with contextlib.suppress(OSError):  # NFS locks no directory; there the devices refuse the second run
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
