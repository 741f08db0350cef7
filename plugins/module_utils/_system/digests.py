# GNU General Public License v3.0+ (see COPYING)
"""SHA-256 of files, read again only when size, times or inode have changed."""

from __future__ import annotations

import contextlib
import hashlib
import os
import time
from pathlib import Path
from typing import Any

from .._errors import FleetError
from .files import read_blocks, read_json, write_json

# File times tick coarsely: a second write within one tick would leave them as they are.
_TICK_SECONDS = 0.02


def digest_file(path: Path, prefix: bytes = b"") -> str:
    digest = hashlib.sha256(prefix)
    for block in read_blocks(path):
        digest.update(block)
    return digest.hexdigest()


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


class DigestCache:
    def __init__(self, path: Path, *, trusted: bool = True) -> None:
        self._path = path
        self._known: dict[str, Any] = {}
        self._changed = False
        if trusted:
            with contextlib.suppress(FleetError, OSError):
                self._known = read_json(path)

    def digest(self, path: Path) -> str:
        stamp = _stamp(path)
        known = self._known.get(str(path))
        if known and known[:-1] == stamp:
            return str(known[-1])
        if abs(time.time() - path.stat().st_ctime) < _TICK_SECONDS:
            time.sleep(_TICK_SECONDS)
        return self._keep(path, stamp, digest_file(path))

    def _keep(self, path: Path, stamp: list[int], digest: str) -> str:
        self._known[str(path)] = [*stamp, digest]
        self._changed = True
        return digest

    def note(self, path: Path, digest: str) -> None:
        """Remember the digest of a file that was hashed as it was written."""
        self._keep(path, _stamp(path), digest)

    def save(self) -> None:
        """A full or read-only disk is no error here: the cache only saves time."""
        if self._changed:
            with contextlib.suppress(OSError):
                write_json(self._path, {path: entry for path, entry in self._known.items() if os.path.exists(path)})
            self._changed = False
