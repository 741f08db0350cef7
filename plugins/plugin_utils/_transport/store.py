# GNU General Public License v3.0+ (see COPYING)
"""A device's engine store, as the controller drives it: survey, send, start, follow."""

from __future__ import annotations

import base64
import hashlib
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...module_utils._contract.job import Job, PackageSource
from ...module_utils._contract.survey import JobReport, JobState, Outcome, Phase, Survey
from ...module_utils._errors import Cause, FleetError, tolerating
from .._cache import Cache
from .._declaration.preparation import Shipment
from .._declaration.sources import Sources
from .link import Link, T
from .zipapp import worker_bytes

# Files travel in module arguments: so they need no place that the login user can write, and leave no orphan.
PIECE_BYTES = 8 << 20
_POLL_SECONDS = 30
_MAX_RESUMES = 12
_MAX_SETBACKS = 3


def _pieces(files: Mapping[str, Path], lacking: Mapping[str, int]) -> list[tuple[str, int, str]]:
    pieces, room = [], PIECE_BYTES
    for digest, offset in lacking.items():
        if room <= 0:
            break
        with files[digest].open("rb") as source:
            source.seek(offset)
            data = source.read(room)
        pieces.append((digest, offset, base64.b64encode(data).decode()))
        room -= len(data)
    return pieces


class RemoteStore:
    def __init__(self, link: Link, root: str, reconnect_timeout: float) -> None:
        self._link, self._root, self._timeout = link, root, reconnect_timeout

    def survey(self, job: Job, **request: Any) -> Survey:
        return Survey.from_json(self._link.call("_engine_survey", root=self._root, job=job.to_json(), **request))

    def ask_once(self, operation: str, **request: Any) -> Any:
        return self._link.call("_engine_job", now=time.time(), root=self._root, operation=operation, **request)

    def ask(self, operation: str, **request: Any) -> Any:
        return self._link.with_reconnect(lambda: self.ask_once(operation, **request), self._timeout)

    def send(self, files: Mapping[str, Path], held: Mapping[str, int], **then: Any) -> int | None:
        """What the device lacks. The job in ``then`` rides along with the last piece, and its number comes back."""
        sizes = {digest: path.stat().st_size for digest, path in files.items()}
        lacking = {digest: held.get(digest, 0) for digest in sizes if held.get(digest) != sizes[digest]}
        started, shown_at, setbacks = time.monotonic(), 0.0, 0
        while True:
            left = sum(sizes[digest] - offset for digest, offset in lacking.items())
            if left > PIECE_BYTES and time.monotonic() - shown_at > _POLL_SECONDS / 3:
                shown_at = time.monotonic()
                self._link.progress(None, f"sending, {left / 1e6:.0f} MB to go", shown_at - started)
            last = then if left <= PIECE_BYTES else {}
            lacking, number = self.ask("receive", sizes=sizes, pieces=_pieces(files, lacking), **last)
            if not lacking and (last or not then):
                return number
            setbacks += sum(sizes[digest] - offset for digest, offset in lacking.items()) >= left
            if setbacks > _MAX_SETBACKS:
                raise FleetError(
                    f"{files[next(iter(lacking))]} keeps arriving with another digest. If it is being written, run "
                    "again when that is done; otherwise check the device's disk.",
                    Cause.TRANSFER,
                )

    def with_source(self, source: PackageSource | None, sources: Sources, call: Callable[[], T]) -> T:
        """A local repository is large, so it is sent only once ``call`` has said that the device needs it."""
        if source and source.sha256 and not source.url:
            with tolerating(Cause.NEEDS_CONTROLLER):
                return call()
            self.send({source.sha256: sources.path(source.sha256)}, self.ask("wait", seconds=0))
        return call()

    def start(self, shipment: Shipment, held: Mapping[str, int]) -> int:
        """The number of the job, which may be one that was running already."""
        content, cache = worker_bytes(), Cache()
        worker = cache.once("worker-2", hashlib.sha256(content).hexdigest(), lambda: cache.add_bytes([content]))
        files, started = {worker: cache.files / worker, **shipment.files}, time.monotonic()
        while not (number := self.send(files, held, job=shipment.job.to_json(), worker=worker)):
            self._link.progress(None, "waiting for another job to end", time.monotonic() - started)
            held = self.ask("wait", seconds=_POLL_SECONDS)
        return number

    def follow(self, number: int) -> Outcome:
        self._link.reconnect()  # a shared SSH connection keeps the options, keepalives too, of whoever opened it
        seen, resumes, last, resume = 0, 0, list[Phase](), False
        while True:
            report = JobReport.from_json(self.ask("watch", job=number, seen=seen, seconds=_POLL_SECONDS, resume=resume))
            seen, last = seen + len(report.progress), report.progress or last[-1:] * (not resume)
            for each in last:
                ongoing = report.state == JobState.RUNNING and each is last[-1]
                self._link.progress(each.model, each.phase, max(0, report.uptime - each.uptime) * ongoing)
            if report.state == JobState.FINISHED:
                return report.result
            resumes += (resume := report.state == JobState.INTERRUPTED)
            if resumes > _MAX_RESUMES:
                raise FleetError(
                    f"The job was interrupted {resumes} times. Find out what stops it (collect_diagnostics "
                    "gathers the evidence), then run again.",
                    Cause.INTERRUPTED,
                )
