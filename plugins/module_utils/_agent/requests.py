# GNU General Public License v3.0+ (see COPYING)
"""The requests of a turn: receive, start, follow."""

from __future__ import annotations

import time
from typing import Any, BinaryIO

from .._contract.job import Job
from .._contract.survey import JobReport
from .._store.blobs import Blobs
from .._store.clock import set_clock
from .._store.jobs import JobFiles
from .._store.layout import Store
from .._system.busy import require_idle
from .._system.digests import DigestCache
from .._system.files import locked
from . import launch


class Requests:
    def __init__(self, store: Store, now: float, body: BinaryIO) -> None:
        self._store, self._now, self._body = store, now, body

    def receive(
        self, sizes: dict[str, int], offsets: dict[str, int], job: Any = None, worker: str = ""
    ) -> tuple[dict[str, int], int | None]:
        """The body holds each file from its offset on. Returns the offsets that are still lacking, and the job."""
        store, started = self._store.create(), time.monotonic()
        blobs = Blobs(store, digests := DigestCache(store.digests))
        blobs.lacking(sizes)  # refuses, if there is no room for all of it
        for digest, offset in offsets.items():
            if not blobs.receive(digest, sizes[digest], offset, self._body):
                break
        with locked(store.submit_lock):
            lacking = blobs.lacking(sizes)
            digests.save()
            set_clock(store, self._now + time.monotonic() - started)
            return lacking, launch.submit(store, blobs, Job.from_json(job), worker) if job and not lacking else None

    def download(self, seconds: float, **wanted: Any) -> str | None:
        from .downloading import WatchedDownload  # urllib is slow to load

        return WatchedDownload(self._store.create(), **wanted).watch(seconds)

    def wait(self, seconds: float) -> dict[str, int]:
        """For the running job, which may prune files. Returns those that are held then."""
        deadline = time.monotonic() + seconds
        while self._store.worker_runs() and time.monotonic() < deadline:
            time.sleep(launch.POLL_SECONDS)
        return Blobs(self._store, DigestCache(self._store.digests)).held()

    def watch(self, job: int, seen: int, seconds: float, resume: bool) -> JobReport:
        if resume:
            set_clock(self._store, self._now)
        return launch.watch(self._store, JobFiles(self._store, job), seen=seen, seconds=seconds, resume=resume)

    def idle(self, command: list[str]) -> None:
        require_idle(command)
