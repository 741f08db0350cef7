# GNU General Public License v3.0+ (see COPYING)
"""What the controller can ask of a device's store, apart from the survey."""

from __future__ import annotations

import base64
import time
from typing import Any

from .._board import facts
from .._contract.job import Job
from .._contract.survey import JobReport
from .._store.blobs import Blobs
from .._store.clock import set_clock
from .._store.holdings import Holdings
from .._store.jobs import JobFiles
from .._store.layout import Store
from .._system import apt
from .._system.busy import require_idle
from .._system.digests import DigestCache
from .._system.dpkg import installed_packages
from .._system.files import locked
from .._tensorrt import packages
from .._tensorrt.upgrade import Upgrade
from .._tensorrt.versions import VersionSpec
from . import diagnostics, launch


class Requests:
    def __init__(self, root: str, now: float) -> None:
        self._store, self._now = Store(root).open(), now

    def receive(
        self, sizes: dict[str, int], pieces: list[tuple[str, int, str]], job: Any = None, worker: str = ""
    ) -> tuple[dict[str, int], int | None]:
        """A piece is a digest, an offset and base64. Returns the offsets that are still lacking, and the job."""
        store = self._store.create()
        blobs = Blobs(store, digests := DigestCache(store.digests))
        with locked(store.submit_lock):
            blobs.lacking(sizes)  # refuses, if there is no room for all of it
            for digest, offset, data in pieces:
                blobs.append(digest, sizes[digest], offset, base64.b64decode(data))
            lacking = blobs.lacking(sizes)
            digests.save()
            set_clock(store, self._now)
            return lacking, launch.submit(store, blobs, Job.from_json(job), worker) if job and not lacking else None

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

    def newest(self, spec: str, lock_timeout: int) -> str:
        problem = apt.Apt(lock_timeout).update()
        return VersionSpec(spec).newest(list(apt.offers(packages.TOOL)), problem)

    def stage(self, version: str, lock_timeout: int, allow_no_way_back: bool) -> None:
        with locked(self._store.create().submit_lock):
            # An upgrade that is under way needs the packages that it was staged with, to go on or to go back.
            if not (self._store.worker_runs() or Holdings(self._store).state.pending.packages):
                l4t = facts.read_l4t(installed_packages())
                Upgrade(self._store.packages, lock_timeout).stage(version, l4t, allow_no_way_back=allow_no_way_back)

    def diagnostics(self) -> str:
        return base64.b64encode(diagnostics.collect(self._store)).decode()
