# GNU General Public License v3.0+ (see COPYING)
"""A device's engine store, as the controller drives it: survey, send, start, follow."""

from __future__ import annotations

import contextlib
import time
import uuid
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ...module_utils._contract.codec import encode
from ...module_utils._contract.order import Model, PackageSource
from ...module_utils._contract.report import MAX_RESUMES, JobProgress, JobState, Outcome, Phase
from ...module_utils._errors import Cause, FleetError, interrupted_too_often, tolerating
from ...module_utils._system.download import MAX_BYTES
from ...module_utils._system.web import public_url
from ...module_utils._tensorrt.source import MAX_BYTES as MAX_SOURCE_BYTES
from .._cache import Cache
from .._compile.preparation import Shipment
from .._declaration.sources import Sources
from .._fleet.hosts import LARGE_BYTES
from .link import Body, Link, T
from .transfer import Transfer
from .zipapp import worker_file

Slot = Callable[[], contextlib.AbstractContextManager[None]]  # waits for permission to transfer

_POLL_SECONDS = 30
_DOWNLOAD_POLL_SECONDS = 6  # a little more than a Meter takes to tell
_MAX_SETBACKS = 3


def _patched_sizes(shipment: Shipment) -> dict[str, int]:
    """The size of each file that a delta leads to."""
    files = {**shipment.downloads, **shipment.files}
    return {digest: files[digest].stat().st_size for digest in shipment.deltas}


class RemoteStore:
    def __init__(
        self,
        link: Link,
        root: str,
        reconnect_timeout: float,
        slot: Slot = contextlib.nullcontext,
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> None:
        """A transfer ends early once ``is_wanted`` says no. The device keeps what has arrived."""
        self._link = link
        self._root = root
        self._timeout = reconnect_timeout
        self._slot = slot
        self._is_wanted = is_wanted

    def ask_once(self, operation: str, body: Body | None = None, **request: Any) -> Any:
        return self._link.call({"operation": operation, "root": self._root, "now": time.time(), **request}, body)

    def ask(self, operation: str, **request: Any) -> Any:
        return self._link.with_reconnect(lambda: self.ask_once(operation, **request), self._timeout)

    def _transfer(self, transfer: Transfer, then: Mapping[str, Any]) -> int | None:
        """After a lost link the device is first asked what it has, so that nothing is sent or counted twice."""
        knows_what_is_lacking = True

        def attempt() -> int | None:
            nonlocal knows_what_is_lacking
            if not knows_what_is_lacking:
                transfer.lacking, _ = self.ask_once("receive", sizes=transfer.sizes, offsets={})
            knows_what_is_lacking = False
            body = Body(transfer.left, transfer.blocks)
            transfer.lacking, number = self.ask_once(
                "receive", body, sizes=transfer.sizes, offsets=transfer.lacking, **then
            )
            knows_what_is_lacking = True
            return number

        setbacks = 0
        while True:
            before = transfer.left
            number = self._link.with_reconnect(attempt, self._timeout)
            if not (transfer.lacking and transfer.is_wanted()):
                return number
            if transfer.left >= before:
                setbacks += 1
            if setbacks > _MAX_SETBACKS:
                path = transfer.files[next(iter(transfer.lacking))]
                raise FleetError(
                    f"{path} keeps arriving with another digest. If it is being written, "
                    "run again when that is done; otherwise check the device's disk.",
                    Cause.TRANSFER,
                )

    def _in_a_slot(self, transfer: Transfer, **then: Any) -> int | None:
        with self._slot() if transfer.left > LARGE_BYTES else contextlib.nullcontext():
            transfer.begin(lambda line: self._link.progress(None, f"sending {line}"))
            return self._transfer(transfer, then)

    def send(self, files: Mapping[str, Path], on_device: Mapping[str, int], **then: Any) -> int | None:
        """Send what the device lacks. If ``then`` has an order, that goes along, and its job's number is returned."""
        return self._in_a_slot(Transfer(files, on_device, self._is_wanted), **then)

    def send_quickly(self, shipment: Shipment, on_device: Mapping[str, int]) -> bool:
        """Returns False as soon as the link turns out slower than the shipment counts on."""
        transfer = Transfer(
            shipment.files, {**on_device, **_patched_sizes(shipment)}, self._is_wanted, shipment.least_rate
        )
        self._in_a_slot(transfer)
        return not transfer.is_too_slow

    def send_deltas(self, shipment: Shipment, on_device: Mapping[str, int]) -> dict[str, int]:
        """Returns the bytes of each file that the device should then have. If a delta fails, its file is sent later."""
        patched = _patched_sizes(shipment)
        if patched:
            files = {delta.file: Cache().files / delta.file for delta in shipment.deltas.values()}
            patches = {digest: (patched[digest], delta.to_json()) for digest, delta in shipment.deltas.items()}
            self.send(files, on_device, patches=patches)
        return {**on_device, **patched}

    def _download(self, model: str | None, url: str, **wanted: Any) -> None:
        wanted.update(url=url, watcher=uuid.uuid4().hex, seconds=_DOWNLOAD_POLL_SECONDS)
        with self._slot():
            progress = ""
            while progress is not None and self._is_wanted():
                self._link.progress(model, f"downloading {progress or public_url(url)}")
                progress = self.ask("download", **wanted)

    def download(self, model: Model) -> None:
        self._download(model.name, model.url or "", digest=model.onnx, headers=model.url_headers, limit=MAX_BYTES)

    def with_source(self, source: PackageSource | None, sources: Sources, call: Callable[[Any], T]) -> T:
        """A local repository is large, so the device gets it only once ``call`` has said that it is needed."""
        if not (source and source.sha256):
            return call(encode(source))
        by_digest = PackageSource(source.sha256).to_json()
        with tolerating(Cause.NEEDS_CONTROLLER):
            return call(by_digest)
        if source.url:
            self._download(None, source.url, digest=source.sha256, headers={}, limit=MAX_SOURCE_BYTES)
        else:
            files = {source.sha256: sources.path(source.sha256)}
            self.send(files, self.ask("wait", seconds=0))
        return call(by_digest)

    def start(self, shipment: Shipment, on_device: Mapping[str, int], log: Mapping[str, Any] | None) -> int:
        """Returns the number of the job, which may be one that was running already."""
        worker = worker_file(self._link.worker())
        files = {worker.name: worker, **shipment.files}
        started = time.monotonic()
        while True:
            number = self.send(files, on_device, order=shipment.order.to_json(), worker=worker.name, log=log)
            if number:
                return number
            self._link.progress(None, "waiting for another job to end", time.monotonic() - started)
            on_device = self.ask("wait", seconds=_POLL_SECONDS)

    def _tell_phases(self, job: JobProgress, phases: list[Phase]) -> None:
        for phase in phases:
            is_ongoing = job.state == JobState.RUNNING and phase is phases[-1]
            seconds = max(0, job.uptime - phase.uptime) if is_ongoing else 0
            self._link.progress(phase.model, phase.phase, seconds)

    def follow(self, number: int, reboot_timeout: float = 0) -> Outcome:
        """A job that a reset, a shutdown or its own reboot has interrupted is resumed."""
        self._link.reconnect()  # a shared SSH connection keeps the options, keepalives too, of whoever opened it
        seen = 0
        resumes = 0
        is_interrupted = False
        latest: list[Phase] = []
        while True:
            watch = partial(self.ask_once, "watch", job=number, seen=seen, seconds=_POLL_SECONDS, resume=is_interrupted)
            job = JobProgress.from_json(self._link.with_reconnect(watch, max(self._timeout, reboot_timeout)))
            seen += len(job.progress)
            if job.progress or is_interrupted:
                latest = job.progress
            self._tell_phases(job, latest)
            latest = latest[-1:]  # it is told again, with its time, until there is news
            if job.state == JobState.FINISHED:
                return job.result
            is_interrupted = job.state == JobState.INTERRUPTED
            if is_interrupted:
                resumes += 1
            if resumes > MAX_RESUMES:
                raise interrupted_too_often(resumes)
