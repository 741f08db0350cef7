# GNU General Public License v3.0+ (see COPYING)
"""What the controller works out once: digests, facts of an ONNX, conversions, references and downloads."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..module_utils._contract.codec import digest_value, encode
from ..module_utils._errors import Cause, FleetError
from ..module_utils._system.digests import DigestCache, digest_file
from ..module_utils._system.files import locked, make_directory, read_blocks, read_json, rename, write_file, write_json

T = TypeVar("T")
_KEPT_SECONDS = 30 * 24 * 3600
_DIGEST_GLOB = "[0-9a-f]" * 64


class Cache:
    def __init__(self) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edgefleet"
        self.directory = Path(os.environ.get("EDGEFLEET_CACHE") or home).expanduser().absolute()
        try:
            self.files = make_directory(make_directory(self.directory, 0o700) / "files")
        except OSError as error:
            raise FleetError(
                f"Cannot use {self.directory} as a cache: {error.strerror}. Set EDGEFLEET_CACHE to another directory.",
                Cause.DECLARATION,
            ) from None
        self.digests = DigestCache(self.directory / "digests.json")
        self.assembled = self.directory / "assembled"  # copies of models, each beside its external data
        self._kept = self.directory / "kept"
        self._used: set[str] = set()

    def add(self, path: Path) -> str:
        """Move a file in. Returns its digest, which is its name here."""
        digest = digest_file(path)
        rename(path, self.files / digest)
        return self.use(digest)

    def use(self, digest: str) -> str:
        """Note that the entry that is being computed needs the file with this digest."""
        self._used.add(digest)
        return digest

    def add_bytes(self, blocks: Iterable[bytes]) -> str:
        path = self.directory / f"incoming-{os.getpid()}"
        write_file(path, blocks)
        return self.add(path)

    def has(self, digest: str) -> bool:
        path = self.files / digest
        intact = path.is_file() and self.digests.digest(path) == digest
        self.digests.save()
        return intact

    def _record_of(self, owner: Any) -> Path:
        return make_directory(self._kept) / f"{digest_value(owner)}.json"

    def lock(self, owner: Any) -> contextlib.AbstractContextManager[None]:
        return locked(self._record_of(owner).with_suffix(".lock"))

    def notes(self, owner: Any) -> list[Any]:
        with contextlib.suppress(FleetError):
            return list(read_json(self._record_of(owner)).get("notes", []))
        return []

    def keep(self, owner: Any, files: Mapping[str, Path], notes: Sequence[Any] = ()) -> None:
        """These files, by digest, stay until their owner names others. One that is at its path is copied in."""
        write_json(self._record_of(owner), {"files": sorted(files), "notes": notes})
        for digest, path in files.items():
            with contextlib.suppress(OSError):  # the project and the address are still there to look in
                if not (self.files / digest).exists() and self.digests.digest(path) == digest:
                    self.add_bytes(read_blocks(path))

    def _recall(self, path: Path) -> dict[str, Any]:
        with contextlib.suppress(FleetError):
            entry = read_json(path)
            if entry and all(map(self.has, entry.get("files", []))):
                path.touch()
                return entry
        return {}

    def _prune(self) -> None:
        """Remove what no run has used for 30 days. Only entries are touched: a touched file would be hashed again."""
        oldest = time.time() - _KEPT_SECONDS
        used = set()
        for path in self._kept.glob("*.json"):
            with contextlib.suppress(FleetError):
                used.update(read_json(path).get("files", []))
        for path in self.assembled.glob("*"):
            with contextlib.suppress(OSError):
                if path.stat().st_mtime < oldest:
                    shutil.rmtree(path)
        entries = self.directory.glob(f"*-[0-9]/{_DIGEST_GLOB}*")
        files = self.files.glob(f"{_DIGEST_GLOB}*")
        for path in (*entries, *files):  # the entries come first, since those that stay keep their files
            with contextlib.suppress(FleetError, OSError):
                if path.name not in used and path.stat().st_mtime < oldest:
                    path.unlink()
                elif path.suffix == ".json":
                    used.update(read_json(path).get("files", []))

    def once(self, kind: str, inputs: Any, compute: Callable[[], T], decode: Callable[[Any], T] = lambda x: x) -> T:
        """One of Ansible's forks computes, and the others wait. The entry lasts while the files that it added do."""
        path = self.directory / kind / f"{digest_value(inputs)}.json"
        entry = self._recall(path)
        if not entry:
            with locked(make_directory(path.parent) / f"{path.stem}.lock"):
                entry = self._recall(path)  # another fork may have computed it meanwhile
                if not entry:
                    self._used = set()
                    value = encode(_with_libraries(compute))
                    entry = {"value": value, "files": sorted(self._used)}
                    write_json(path, entry)
                    self._prune()
        return decode(entry["value"])


def _with_libraries(compute: Callable[[], T]) -> T:
    """Only computations import the libraries: onnx alone takes longer to load than a run with nothing to do."""
    try:
        return compute()
    except ImportError as error:
        raise FleetError(
            f"The controller lacks the library {error.name}. "
            f"Run: {sys.executable} -m pip install onnx onnxruntime pillow",
            Cause.CONTROLLER_LIBRARY,
        ) from None
