# GNU General Public License v3.0+ (see COPYING)
"""What the controller can ask of a device's store, apart from the survey."""

from __future__ import annotations

import base64
import time
from typing import Any

from .._contract.belief import Belief
from .._contract.job import Job, Options, PackageSource
from .._contract.survey import JobReport
from .._store.blobs import Blobs
from .._store.clock import set_clock
from .._store.jobs import JobFiles
from .._store.layout import Store
from .._system.apt import Apt
from .._system.busy import require_idle
from .._system.digests import DigestCache
from .._system.files import locked
from .._system.process import run_checked
from .._tensorrt import packages
from .._tensorrt.versions import VersionSpec
from . import beliefs, diagnostics, jetpack, launch, scratch
from .packaging import Packaging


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

    def _packaging(self, source: Any, lock_timeout: int) -> Packaging:
        return Packaging(self._store, source and PackageSource.from_json(source), lock_timeout)

    def choose_tensorrt(self, spec: str, **packaging: Any) -> str:
        return self._packaging(**packaging).choose(VersionSpec(spec))

    def stage(self, version: str, allow_no_way_back: bool, **packaging: Any) -> list[str]:
        return self._packaging(**packaging).stage(version, allow_no_way_back=allow_no_way_back)

    def begin_jetpack(self, services: list[str], lock_timeout: int) -> None:
        jetpack.begin(self._store, Apt(lock_timeout), services)

    def hold(self, hold: bool, lock_timeout: int) -> None:
        packages.set_holds(Apt(lock_timeout), hold)

    def jetpack_state(self) -> tuple[bool, list[str]]:
        """Whether it needs a reboot, and the services that ran before."""
        return jetpack.needs_reboot(self._store), jetpack.services(self._store)

    def finish_jetpack(self) -> None:
        jetpack.finish(self._store)

    def reboot(self, busy_command: list[str]) -> None:
        require_idle(busy_command)
        run_checked(["systemctl", "reboot"])

    def diagnostics(self) -> str:
        return diagnostics.collect(self._store)

    def try_beliefs(self, options: Any, hands_off: str | None) -> list[Belief]:
        if not hands_off:
            scratch.discard(self._store)
        return beliefs.try_beliefs(Options.from_json(options), hands_off)

    def close_scratch(self, options: Any, findings: str) -> str:
        return scratch.close(self._store, Options.from_json(options), findings)
