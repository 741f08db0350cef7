# GNU General Public License v3.0+ (see COPYING)
"""A device's engine store, as the controller drives it: survey, send, start, follow."""

from __future__ import annotations

import contextlib
import hashlib
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ...module_utils._contract.codec import encode
from ...module_utils._contract.order import Order, Model, PackageSource
from ...module_utils._contract.report import JobProgress, JobState, Outcome, Phase, Report
from ...module_utils._errors import Cause, FleetError, tolerating
from ...module_utils._system.download import MAX_BYTES, public_url
from ...module_utils._system.files import read_blocks
from ...module_utils._system.meter import Meter
from ...module_utils._tensorrt.source import MAX_BYTES as MAX_SOURCE_BYTES
from .._cache import Cache
from .._declaration.preparation import Shipment
from .._declaration.sources import Sources
from .link import Body, Link, T

Slot = Callable[[], contextlib.AbstractContextManager[None]]  # leave to transfer

_POLL_SECONDS = 30
_DOWNLOAD_POLL_SECONDS = 6  # a little more than a Meter takes to tell
_MAX_RESUMES = 12
_MAX_SETBACKS = 3
LARGE_BYTES = 1 << 20  # less than this is not worth a wait, or a connection of its own


class RemoteStore:
    def __init__(self, link: Link, root: str, reconnect_timeout: float, slot: Slot = contextlib.nullcontext) -> None:
        self._link, self._root, self._timeout, self._slot = link, root, reconnect_timeout, slot

    def ask_once(self, operation: str, body: Body | None = None, **request: Any) -> Any:
        return self._link.call({"operation": operation, "root": self._root, "now": time.time(), **request}, body)

    def ask(self, operation: str, **request: Any) -> Any:
        return self._link.with_reconnect(lambda: self.ask_once(operation, **request), self._timeout)

    def survey(self, job: Order, **request: Any) -> Report:
        return Report.from_json(self.ask_once("survey", job=job.to_json(), **request))

    def send(self, files: Mapping[str, Path], held: Mapping[str, int], **then: Any) -> int | None:
        """What the device lacks. The job in ``then`` rides along, and its number comes back."""
        sizes = {digest: path.stat().st_size for digest, path in files.items()}
        lacking = {digest: held.get(digest, 0) for digest in sizes if held.get(digest) != sizes[digest]}
        total, setbacks = sum(sizes[digest] for digest in lacking), 0

        def left() -> int:
            return sum(sizes[digest] - offset for digest, offset in lacking.items())

        def blocks() -> Iterator[bytes]:
            done = total - left()
            for digest, offset in lacking.items():
                for block in read_blocks(files[digest], offset):
                    yield block
                    meter.add(len(block), done := done + len(block), total)

        with self._slot() if left() > LARGE_BYTES else contextlib.nullcontext():
            meter = Meter(lambda line: self._link.progress(None, f"sending {line}"))
            while True:
                body = Body(left(), blocks)
                lacking, number = self.ask("receive", body=body, sizes=sizes, offsets=lacking, **then)
                if not lacking:
                    return number
                setbacks += left() >= body.size
                if setbacks > _MAX_SETBACKS:
                    raise FleetError(
                        f"{files[next(iter(lacking))]} keeps arriving with another digest. If it is being written, "
                        "run again when that is done; otherwise check the device's disk.",
                        Cause.TRANSFER,
                    )

    def _download(self, model: str | None, url: str, **wanted: Any) -> None:
        wanted.update(url=url, watcher=uuid.uuid4().hex, seconds=_DOWNLOAD_POLL_SECONDS)
        with self._slot():
            progress = ""
            while progress is not None:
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
            self.send({source.sha256: sources.path(source.sha256)}, self.ask("wait", seconds=0))
        return call(by_digest)

    def start(self, shipment: Shipment, held: Mapping[str, int]) -> int:
        """The number of the job, which may be one that was running already."""
        content, cache = self._link.worker(), Cache()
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
            report = JobProgress.from_json(self.ask("watch", job=number, seen=seen, seconds=_POLL_SECONDS, resume=resume))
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
