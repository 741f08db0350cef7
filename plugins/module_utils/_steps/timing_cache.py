# GNU General Public License v3.0+ (see COPYING)
"""One timing cache for each TensorRT build and GPU configuration. trtexec writes it in place, so it gets a copy."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Sequence

from .._contract.codec import digest_value
from .._engines.key import Platform
from .._store.layout import Store
from .._system.digests import digest_file
from .._system.files import entries, make_directory, read_blocks, remove, write_file

_KEPT = 4
_REFUSED = ("timing_cache_mismatch", "timing_cache_damaged")


class TimingCache:
    """The file's name contains the digest of its content, so one rename stores both."""

    def __init__(self, store: Store, platform: Platform, directory: Path) -> None:
        self._home = store.timing
        self._prefix = digest_value(platform)[:16]
        self.path = directory / "timing.cache"
        self.use = "new"
        for stored in self._stored():
            if stored.name == self._name(stored):
                shutil.copyfile(stored, self.path)
                self.use = "used"
            else:
                remove(stored)
                self.use = "dropped"

    def _stored(self) -> list[Path]:
        return sorted(self._home.glob(f"{self._prefix}.*"))

    def _name(self, content: Path) -> str:
        return f"{self._prefix}.{digest_file(content)}.cache"

    def drop_if_refused(self, warnings: Sequence[str]) -> bool:
        refused = self.use == "used" and any(warning in _REFUSED for warning in warnings)
        if refused:
            self.use = "dropped"
            for path in (self.path, *self._stored()):
                remove(path)
        return refused

    def keep(self) -> None:
        if not self.path.is_file():
            return
        target = make_directory(self._home) / self._name(self.path)
        others = sorted(set(entries(self._home)) - {target}, key=lambda path: path.stat().st_mtime, reverse=True)
        write_file(target, read_blocks(self.path))
        # The wall clock may say 1970, so the new file is dated after all the others.
        newest = max([target.stat().st_mtime, *(path.stat().st_mtime + 1 for path in others)])
        os.utime(target, (newest, newest))

        superseded = [path for path in self._stored() if path != target]
        of_other_platforms = [path for path in others if path not in superseded]
        for path in superseded + of_other_platforms[_KEPT:]:
            remove(path)
