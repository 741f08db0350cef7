# GNU General Public License v3.0+ (see COPYING)
"""Files from the controller, kept by digest. They arrive in pieces, so that a cut transfer resumes."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Collection, Mapping

from .._errors import Cause, FleetError
from .._system.digests import DigestCache, digest_file
from .._system.files import MIB, entries, make_directory, remove, rename, require_room
from .layout import Store

_SPARE_BYTES = 8 * MIB  # for the journal, which must still be written when a build then fails


class Blobs:
    def __init__(self, store: Store, digests: DigestCache) -> None:
        self._directory, self._digests = store.files, digests

    def path(self, digest: str) -> Path:
        if not re.fullmatch(r"[0-9a-f]{64}", digest):
            raise FleetError(f"{digest!r} is not a SHA-256.")
        return self._directory / digest

    def held(self) -> dict[str, int]:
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
        held = self.held()
        offsets = {digest: held.get(digest, 0) for digest in missing}
        if offsets:
            needed = sum(sizes[digest] - offset for digest, offset in offsets.items())
            require_room(self._directory, needed + _SPARE_BYTES, "Sending the models")
        return offsets

    def append(self, digest: str, size: int, offset: int, data: bytes) -> None:
        """A piece that does not follow on is dropped: another controller was quicker."""
        if self.has(digest):
            return
        make_directory(self._directory)
        partial = self.path(digest).with_suffix(".part")
        with partial.open("ab") as target:
            if target.tell() == offset:
                target.write(data)
                target.flush()
                os.fsync(target.fileno())
        if partial.stat().st_size >= size:
            if digest_file(partial) == digest:
                rename(partial, self.path(digest))
            else:
                partial.unlink()

    def prune(self, wanted: Collection[str]) -> None:
        for path in entries(self._directory):
            if path.stem not in wanted:
                remove(path)

    def drop_partial(self) -> None:
        for path in self._directory.glob("*.part"):
            remove(path)
