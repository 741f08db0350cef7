# GNU General Public License v3.0+ (see COPYING)
"""The store's files, in a directory or a bucket. Each appears whole, or not at all."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Collection
from pathlib import Path

from ....module_utils._errors import Cause
from ....module_utils._system.files import make_directory, read_blocks, write_file
from ..._addresses import Listed, failing_as, filesystem_of, listed_as, shown_address

FOLDERS = ("blobs", "keys", "orders", "reports")


class Bucket:
    def __init__(self, address: str) -> None:
        self.address = shown_address(address)
        self._filesystem, root = filesystem_of(address)
        self._root = root.rstrip("/")
        self._is_local = "file" in self._filesystem.protocol

    def _failing(self, verb: str) -> contextlib.AbstractContextManager[None]:
        return failing_as(f"{verb} the store {self.address}", Cause.STORE)

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def listing(self, folder: str) -> dict[str, Listed]:
        """The files in the folder, by their names in the store."""
        with self._failing("list"), contextlib.suppress(FileNotFoundError):
            files = {}
            for info in self._filesystem.ls(self._path(folder), detail=True):
                if info["type"] == "file":
                    base_name = info["name"].rpartition("/")[2]
                    files[f"{folder}/{base_name}"] = listed_as(info)
            return files
        return {}

    def look_at(self, name: str) -> Listed | None:
        with self._failing("read"), contextlib.suppress(FileNotFoundError):
            info = self._filesystem.info(self._path(name))
            return listed_as(info) if info["type"] == "file" else None
        return None

    def read(self, name: str, limit: int) -> bytes | None:
        """Returns at most one byte more than the limit. None if there is no such file."""
        if (listed := self.look_at(name)) is None:
            return None
        return self.read_listed(name, listed, limit)

    def read_listed(self, name: str, listed: Listed, limit: int) -> bytes | None:
        with self._failing("read"), contextlib.suppress(FileNotFoundError):
            if not listed.size:  # S3 serves no range of an empty file
                return b""
            return bytes(self._filesystem.cat_file(self._path(name), start=0, end=limit + 1))
        return None

    @functools.cached_property
    def _directory(self) -> Path:
        """A local store is written directly, since fsspec's own writes are neither atomic nor synced."""
        for folder in FOLDERS:
            make_directory(Path(self._root, folder))
        return Path(self._root)

    def write(self, name: str, content: bytes) -> None:
        with self._failing("write to"):
            if self._is_local:
                write_file(self._directory / name, [content])
            else:
                self._filesystem.pipe_file(self._path(name), content)

    def upload(self, name: str, path: Path) -> None:
        with self._failing("write to"):
            if self._is_local:
                write_file(self._directory / name, read_blocks(path))
            else:
                self._filesystem.put_file(str(path), self._path(name))

    def remove(self, names: Collection[str]) -> None:
        for name in names:
            with self._failing("delete from"), contextlib.suppress(FileNotFoundError):
                self._filesystem.rm_file(self._path(name))
