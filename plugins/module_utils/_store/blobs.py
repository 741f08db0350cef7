# GNU General Public License v3.0+ (see COPYING)
"""Files from the controller, kept by digest. What a cut transfer has brought is kept, so that it resumes."""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Collection, Mapping

from .._contract.order import Delta
from .._errors import Cause, FleetError, failures_of
from .._system.delta import patched
from .._system.digests import DigestCache, digest_file
from .._system.files import BLOCK, MIB, entries, locked, make_directory, remove, rename, require_room
from .._system.search_paths import proxy_variables
from .layout import Store

if TYPE_CHECKING:
    from .._system.web import Client

_WRITE_OUT_BYTES = 16 * MIB
_MARGIN_BYTES = 8 * MIB  # for the journal, which must still be written when a build then fails


def _append(target: BinaryIO, offset: int, block: bytes) -> bool:
    """Returns False if another controller was quicker. The lock is brief: a dead link may leave its receiver behind."""
    fcntl.flock(target, fcntl.LOCK_EX)
    try:
        if os.fstat(target.fileno()).st_size != offset:
            return False
        target.write(block)
        target.flush()
    finally:
        fcntl.flock(target, fcntl.LOCK_UN)
    crosses_a_boundary = offset // _WRITE_OUT_BYTES != (offset + len(block)) // _WRITE_OUT_BYTES
    if crosses_a_boundary:
        # This starts the write to disk, so the last fsync is short, and frees the memory that a Jetson's GPU needs.
        os.posix_fadvise(target.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return True


def _is_still_at(path: Path, file: BinaryIO) -> bool:
    return path.exists() and os.path.samestat(os.fstat(file.fileno()), path.stat())


class Blobs:
    def __init__(self, store: Store, digests: DigestCache) -> None:
        self._store = store
        self._directory = store.files
        self._digests = digests

    def path(self, digest: str) -> Path:
        if not re.fullmatch(r"[0-9a-f]{64}", digest):
            raise FleetError(f"{digest!r} is not a SHA-256.")
        return self._directory / digest

    def _partial_path(self, digest: str) -> Path:
        return self.path(digest).with_suffix(".part")

    def received_bytes(self) -> dict[str, int]:
        """The bytes that are here of each file, whole or in part."""
        return {path.stem: path.stat().st_size for path in entries(self._directory)}

    def has(self, digest: str) -> bool:
        path = self.path(digest)
        if path.is_file() and self._digests.digest(path) != digest:
            path.unlink()
        return path.is_file()

    def require(self, digest: str) -> Path:
        if not self.has(digest):
            raise FleetError(
                "A file of the model is missing from the device, or was damaged. Run rebuild_engines to send it.",
                Cause.NEEDS_CONTROLLER,
            )
        return self.path(digest)

    def lacking(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """The offset from which each file that is not whole must be sent."""
        missing = [digest for digest in sizes if not self.has(digest)]
        received = self.received_bytes()
        offsets = {digest: received.get(digest, 0) for digest in missing}
        if offsets:
            needed = sum(sizes[digest] - offset for digest, offset in offsets.items())
            margin = _MARGIN_BYTES if needed > MIB else 0  # the worker alone must fit where there is little room
            require_room(self._directory, needed + margin, "Sending the models")
        return offsets

    def receive(self, digest: str, size: int, offset: int, source: BinaryIO) -> bool:
        """Take the rest of a file, or as much of it as comes. Returns whether this has made the file whole."""
        if self.has(digest):
            return False
        partial = self._partial_path(digest)
        hashed = hashlib.sha256()
        make_directory(self._directory)
        with partial.open("ab") as target:
            end = offset
            while end < size and (block := source.read(min(BLOCK, size - end))):
                if not _append(target, end, block):
                    return False
                hashed.update(block)
                end += len(block)
            os.fsync(target.fileno())
            if end < size or not _is_still_at(partial, target):
                return False
        received_digest = digest_file(partial) if offset else hashed.hexdigest()
        if received_digest != digest:
            partial.unlink()
            return False
        rename(partial, self.path(digest))
        self._digests.note(self.path(digest), digest)
        return True

    def _patch(self, digest: str, size: int, delta: Delta) -> None:
        require_room(self._directory, size + _MARGIN_BYTES, "Making a model from its delta")
        base_path = self.require(delta.base)
        delta_path = self.require(delta.file)
        scratch = self._store.patched
        hashed = hashlib.sha256()
        with base_path.open("rb") as base, delta_path.open("rb") as changes, scratch.open("wb") as target:
            for block in patched(base, changes, size):
                hashed.update(block)
                _append(target, target.tell(), block)
            os.fsync(target.fileno())
        if hashed.hexdigest() == digest:
            remove(self._partial_path(digest))
            rename(scratch, self.path(digest))
            self._digests.note(self.path(digest), digest)

    def patch(self, digest: str, size: int, delta: Delta) -> bool:
        """Returns whether the file is whole then. If not, whatever went wrong, it can still be sent as it is."""
        with locked(self._store.download_lock):
            try:
                if not self.has(digest):
                    failures_of(lambda: self._patch(digest, size, delta))
            finally:
                remove(self._store.patched)
                remove(self.path(delta.file))
        return self.has(digest)

    def download(self, digest: str, url: str, client: Client, **options: Any) -> Path:
        """Every download of a device goes this way: a job's, one that the controller watches, and a pull."""
        from .._system.download import download  # a survey does not need it, and urllib is slow to load

        for name, value in proxy_variables().items():
            os.environ.setdefault(name, value)
        with locked(self._store.download_lock):
            if not self.has(digest):
                make_directory(self._directory)
                download(client, url, digest, self.path(digest), **options)
        return self.path(digest)

    def prune(self, wanted: Collection[str]) -> None:
        for path in entries(self._directory):
            if path.stem not in wanted:
                remove(path)

    def drop_partial(self) -> None:
        for path in self._directory.glob("*.part"):
            remove(path)
