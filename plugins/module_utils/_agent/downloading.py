# GNU General Public License v3.0+ (see COPYING)
"""A download that the controller watches. An answer cannot come in parts, so it runs in a process of its own."""

from __future__ import annotations

import contextlib
import functools
import os
import time

from .._contract.codec import Record
from .._errors import Cause, FleetError, explain
from .._store.blobs import Blobs
from .._store.layout import Store
from .._system.digests import DigestCache
from .._system.files import locked, read_lines, remove, write_json
from .._system.process import fork_detached
from .._system.web import Client, public_url

_POLL_SECONDS = 0.1
_UNWATCHED_SECONDS = 60  # then the run has ended, and the link is wanted for other things
_MAX_STARTS = 3


class _Report(Record):
    watcher: str
    starts: int = 0
    progress: str = ""
    failure: FleetError | None = None


class WatchedDownload:
    def __init__(self, store: Store, watcher: str, digest: str, url: str, headers: dict[str, str], limit: int) -> None:
        """``watcher`` tells this download's report from one that an earlier run has left."""
        self._store = store
        self._watcher = watcher
        self._url = url
        blobs = Blobs(store, DigestCache(store.digests))
        self._target = blobs.path(digest)
        self._download = functools.partial(blobs.download, digest, url, Client(headers), limit=limit)

    def _read(self) -> _Report:
        for content in read_lines(self._store.download):
            if content.get("watcher") == self._watcher:
                return _Report.from_json(content)
        return _Report(self._watcher)

    def _write(self, report: _Report) -> None:
        write_json(self._store.download, report.to_json(), 0o600)

    def _fetch(self, report: _Report) -> None:
        def tell(line: str) -> None:
            if time.time() - self._store.watched_lock.stat().st_mtime > _UNWATCHED_SECONDS:
                remove(self._store.download)
                raise SystemExit
            self._write(report.replace(progress=line))

        try:
            self._download(tell=tell)
        except (FleetError, OSError) as error:
            self._write(report.replace(failure=explain(error)))

    def _start(self, report: _Report) -> None:
        """The new process inherits the caller's lock."""
        if report.failure:
            raise report.failure
        if report.starts == _MAX_STARTS:
            raise FleetError(
                f"The download of {public_url(self._url)} was killed {report.starts} times. "
                "Find out what stops it (collect_diagnostics gathers the evidence), then run again.",
                Cause.DOWNLOAD,
            )
        fresh = _Report(self._watcher, report.starts + 1)
        self._write(fresh)
        fork_detached(lambda: self._fetch(fresh))

    def watch(self, seconds: float) -> str | None:
        """Returns the download's progress after ``seconds``, or None as soon as the file is whole."""
        deadline = time.monotonic() + seconds
        while not self._target.exists():
            with contextlib.suppress(BlockingIOError), locked(self._store.watched_lock, wait=False):
                if not self._target.exists():
                    self._start(self._read())
            report = self._read()
            if report.starts:
                os.utime(self._store.watched_lock)  # which shows the download that it is still watched
            if time.monotonic() >= deadline:
                return report.progress
            time.sleep(_POLL_SECONDS)
        return None
