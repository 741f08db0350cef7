# GNU General Public License v3.0+ (see COPYING)
"""Files at an address, fetched by the controller: over HTTP as a device would, or by any back end of fsspec."""

from __future__ import annotations

import os
import posixpath
import urllib.parse
from collections.abc import Callable
from dataclasses import field
from pathlib import Path, PurePosixPath

from ...module_utils._contract.codec import Record
from ...module_utils._errors import Cause, FleetError
from ...module_utils._system.download import MAX_BYTES, receive_whole
from ...module_utils._system.files import require_room
from ...module_utils._system.web import Client, public_url
from .._addresses import Listed, failing_as, filesystem_of, listed_as

MAX_DATA_BYTES = 64 << 30
_PATIENCE_SECONDS = 15  # somebody is watching, and a mistyped name looks like a link that is down


def is_address(name: str) -> bool:
    return "://" in name


def file_name(name: str) -> str:
    """The last part of a path or an address."""
    path = urllib.parse.unquote(urllib.parse.urlsplit(name).path) if is_address(name) else name
    return PurePosixPath(path).name


class Address(Record):
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    limit: int = MAX_BYTES
    size: int = 0  # once it is known
    stamp: str = ""  # of external data, which has no declared digest, so that a change of it shows

    @property
    def shown(self) -> str:
        return public_url(self.url)

    @property
    def _is_web(self) -> bool:
        return self.url.lower().startswith(("http://", "https://"))

    def beside(self, location: str) -> Address:
        parts = urllib.parse.urlsplit(self.url)
        folder = posixpath.dirname(parts.path)
        if self._is_web:
            url = parts._replace(path=posixpath.join(folder, urllib.parse.quote(location))).geturl()
        else:
            url = self.url.removesuffix(parts.path) + posixpath.join(folder, location)
        return Address(url, self.headers, MAX_DATA_BYTES)

    def look(self) -> Listed:
        """Raises FleetError if there is no such file. It asks for one byte, since a signed URL allows no HEAD."""
        if not self._is_web:
            filesystem, path = filesystem_of(self.url)
            with failing_as(f"read {self.shown}", Cause.DOWNLOAD):
                return listed_as(filesystem.info(path))
        with Client(self.headers).request("GET", self.url, {"Range": "bytes=0-0"}) as response:
            total = response.headers.get("Content-Range", "").rpartition("/")[2]
            size = int(total) if total.isdecimal() else (response.length or 0)
            mark = response.headers.get("ETag") or response.headers.get("Last-Modified") or os.urandom(8).hex()
            return Listed(size, None, f"{size} {mark}")

    def files(self) -> dict[str, Address]:
        """The files of this folder, by their paths inside it."""
        filesystem, root = filesystem_of(self.url)
        with failing_as(f"list {self.shown}", Cause.DOWNLOAD):
            names = [posixpath.relpath(path, root.rstrip("/")) for path in filesystem.find(root)]
        folder = self.url.rstrip("/")
        return {name: Address(f"{folder}/{name}") for name in names if ".." not in name.split("/")}

    def save(self, target: Path, tell: Callable[[str], None]) -> None:
        """A download over HTTP resumes from what ``target`` already has."""
        if self._is_web:
            receive_whole(Client(self.headers), self.url, target, self.limit, tell, _PATIENCE_SECONDS)
            return
        size = self.look().size
        if size > self.limit:
            raise FleetError(f"{self.shown} is larger than {self.limit:,} bytes, the most that this file can have.")
        require_room(target, size, f"Fetching {self.shown}")
        filesystem, path = filesystem_of(self.url)
        with failing_as(f"read {self.shown}", Cause.DOWNLOAD):
            filesystem.get_file(path, str(target))
