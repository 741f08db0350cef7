# GNU General Public License v3.0+ (see COPYING)
"""The store as a device reaches it: a web server, a bucket or a directory. Nothing that it says is trusted."""

from __future__ import annotations

import contextlib
import http.client
import os
import stat
import time
import urllib.parse
from pathlib import Path
from typing import Any, BinaryIO, Callable, Iterator, Protocol

from ..._board import sensors
from ..._contract.enrolment import StoreAccess
from ..._contract.pull import blob_path
from ..._errors import Cause, FleetError
from ..._store.blobs import Blobs
from ..._system.files import BLOCK
from ..._system.s3 import S3Client
from ..._system.web import Client, WebError, date_in
from .records import Polls

Tell = Callable[[str], None]
_FRESH = {"Cache-Control": "no-cache"}
_PATIENCE_SECONDS = 30  # the next poll goes on
_DOCUMENT_SECONDS = 600  # so that a server that only drips cannot keep the agent
# S3 says 403 of what is missing, to whoever may not list the bucket.
_ABSENT = (http.client.NOT_FOUND, http.client.FORBIDDEN)


class Place(Protocol):
    def read(self, name: str, limit: int) -> bytes | None:
        """Returns at most one byte more than the limit. None if there is no such document."""

    def read_if_new(self, name: str, limit: int) -> bytes | None:
        """Like read, but also None if the document is known to be the one that was read last."""

    def fetch(self, blobs: Blobs, digest: str, size: int, tell: Tell) -> None: ...

    def write(self, name: str, document: bytes) -> None: ...


def bad_file(digest: str, why: str) -> FleetError:
    return FleetError(f"It refused the store's file {blob_path(digest)}: {why}.", Cause.REFUSED)


class Directory:
    """The directory may be a stranger's stick, so root follows no link inside it."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @contextlib.contextmanager
    def _folder(self, name: str) -> Iterator[int]:
        descriptor = os.open((self._path / name).parent, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def _open(self, name: str) -> BinaryIO | None:
        if not (self._path / "orders").is_dir():
            message = f"{self._path} is no store: it has no folder orders. Is it mounted, and was all of it copied?"
            raise FleetError(message, Cause.STORE)
        file_name = Path(name).name
        with contextlib.suppress(FileNotFoundError), self._folder(name) as folder:
            mode = os.stat(file_name, dir_fd=folder, follow_symlinks=False).st_mode
            if stat.S_ISREG(mode):
                return open(os.open(file_name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb")
        return None

    def read(self, name: str, limit: int) -> bytes | None:
        if (source := self._open(name)) is None:
            return None
        with source:
            return source.read(limit + 1)

    read_if_new = read

    def fetch(self, blobs: Blobs, digest: str, size: int, tell: Tell) -> None:
        if (source := self._open(blob_path(digest))) is None:
            raise bad_file(digest, "it is missing")
        with source:
            blobs.drop_partial()  # to read it all again costs little here
            if not blobs.receive(digest, size, 0, source):
                raise bad_file(digest, "it has another digest")

    def write(self, name: str, document: bytes) -> None:
        """There is no chmod, which FAT would refuse."""
        final = Path(name).name
        scratch = f".{os.urandom(8).hex()}.tmp"
        (self._path / name).parent.mkdir(exist_ok=True)
        with self._folder(name) as folder:
            with open(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder), "wb") as target:
                target.write(document)
                target.flush()
                os.fsync(target.fileno())
            os.replace(scratch, final, src_dir_fd=folder, dst_dir_fd=folder)
            os.fsync(folder)


def _validators(response: http.client.HTTPResponse) -> dict[str, str]:
    """The headers that ask for the document only if it has changed."""
    modified = date_in(response.headers, "Last-Modified")
    now = date_in(response.headers)
    # nginx makes its ETag of the size and the second, so a file that is as young as that may yet change unseen.
    if modified is not None and modified == now:
        return {}
    if tag := response.headers.get("ETag"):
        return {"If-None-Match": tag}
    return {"If-Modified-Since": response.headers["Last-Modified"]} if modified else {}


def _body(response: http.client.HTTPResponse, limit: int) -> bytes:
    body = bytearray()
    deadline = time.monotonic() + _DOCUMENT_SECONDS
    while len(body) <= limit:
        block = response.read1(min(BLOCK, limit + 1 - len(body)))
        if not block:
            break
        body += block
        if time.monotonic() > deadline:
            raise ConnectionError("the answer came too slowly")
    if response.length and len(body) <= limit:
        raise ConnectionError("the server closed the connection early")
    return bytes(body)


class Server:
    def __init__(self, url: str, client: Client, polls: Polls) -> None:
        self._base = urllib.parse.urlsplit(url)
        self._client = client
        self._polls = polls

    def _url(self, name: str) -> str:
        folder = self._base.path.rstrip("/")
        return self._base._replace(path=f"{folder}/{urllib.parse.quote(name)}").geturl()

    @contextlib.contextmanager
    def _asking(self) -> Iterator[None]:
        """Obey Retry-After, and note what the answer says of the time."""
        polls = self._polls
        client = self._client
        seconds_left = polls.asked_to_wait_until - sensors.seconds_since_boot()
        if seconds_left > 0:
            raise WebError(f"The store has asked to be left alone for {seconds_left:.0f} s more. Run again then.")
        client.date = None
        try:
            yield
        except WebError as error:
            polls.asked_to_wait_until = sensors.seconds_since_boot() + error.retry_after
            raise
        finally:
            polls.distrusts_its_clock = not client.trusts_its_clock
            if client.date is not None:
                polls.store_time_at_boot = client.date - sensors.seconds_since_boot()

    def _get(self, name: str, limit: int, headers: dict[str, str]) -> tuple[bytes, dict[str, str]]:
        with self._asking(), self._client.request("GET", self._url(name), {**headers, **_FRESH}) as response:
            return _body(response, limit), _validators(response)

    def read(self, name: str, limit: int) -> bytes | None:
        try:
            document, _ = self._get(name, limit, {})
        except WebError as error:
            if error.status in _ABSENT:
                return None
            raise
        return document

    def read_if_new(self, name: str, limit: int) -> bytes | None:
        try:
            document, self._polls.validators = self._get(name, limit, self._polls.validators)
        except WebError as error:
            if error.status == http.client.NOT_MODIFIED:
                return None
            raise
        return document

    def fetch(self, blobs: Blobs, digest: str, size: int, tell: Tell) -> None:
        try:
            with self._asking():
                try:
                    url = self._url(blob_path(digest))
                    blobs.download(digest, url, self._client, limit=size, tell=tell, patience=_PATIENCE_SECONDS)
                finally:
                    self._client.date = None  # the answer's date is stale after a long download
        except WebError as error:
            if error.status in _ABSENT:
                raise bad_file(digest, f"it is missing (HTTP status {error.status})") from None
            raise
        except FleetError:
            raise bad_file(digest, "it has another digest") from None

    def write(self, name: str, document: bytes) -> None:
        headers = {"Content-Type": "application/octet-stream"}
        with self._asking(), self._client.request("PUT", self._url(name), headers, document):
            pass


def _bucket_url(access: StoreAccess, url: urllib.parse.SplitResult) -> str:
    prefix = urllib.parse.quote(url.path)
    if access.endpoint:
        return f"{access.endpoint.rstrip('/')}/{url.netloc}{prefix}"
    if "." in url.netloc:  # no certificate of Amazon's matches such a name
        return f"https://s3.{access.region}.amazonaws.com/{url.netloc}{prefix}"
    return f"https://{url.netloc}.s3.{access.region}.amazonaws.com{prefix}"


def _client_for(access: StoreAccess, polls: Polls) -> Client:
    def clock() -> float:
        by_the_store = polls.store_time()
        return time.time() if by_the_store is None else by_the_store

    settings: dict[str, Any] = {
        "proxies": {"http": access.proxy, "https": access.proxy} if access.proxy else None,
        "authorities": access.ca,
        "trusts_its_clock": not polls.distrusts_its_clock,
    }
    if access.access_key and access.secret_key:
        return S3Client(access.access_key, access.secret_key, access.region, clock, **settings)
    return Client(access.headers, **settings)


def place_of(access: StoreAccess, polls: Polls) -> Place | None:
    """None for a device that gets its orders only by stick."""
    if access.url is None:
        return None
    if access.url.startswith("/"):
        return Directory(Path(access.url))
    parts = urllib.parse.urlsplit(access.url)
    url = _bucket_url(access, parts) if parts.scheme == "s3" else access.url
    return Server(url, _client_for(access, polls), polls)
