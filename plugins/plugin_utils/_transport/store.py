# GNU General Public License v3.0+ (see COPYING)
"""A device's engine store, as the controller drives it: survey, send, start, follow."""

from __future__ import annotations

import base64
import hashlib
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...module_utils._contract.job import Job
from ...module_utils._contract.survey import JobState, Outcome, Survey
from ...module_utils._errors import Cause, FleetError
from .._cache import Cache
from .._declaration.preparation import Shipment
from .link import Link
from .zipapp import worker_bytes

# Files travel in module arguments: so they need no place that the login user can write, and leave no orphan.
PIECE_BYTES = 8 << 20
_POLL_SECONDS = 30
_MAX_RESUMES = 12
_MAX_SETBACKS = 3


def _pieces(files: Mapping[str, Path], lacking: Mapping[str, int]) -> list[dict[str, Any]]:
    pieces, room = [], PIECE_BYTES
    for digest, offset in lacking.items():
        if room <= 0:
            break
        with files[digest].open("rb") as source:
            source.seek(offset)
            data = source.read(room)
        pieces.append({"digest": digest, "offset": offset, "data": base64.b64encode(data).decode()})
        room -= len(data)
    return pieces


class RemoteStore:
    def __init__(self, link: Link, root: str, reconnect_timeout: float) -> None:
        self._link, self._root, self._timeout = link, root, reconnect_timeout

    def survey(self, job: Job, **request: Any) -> Survey:
        return Survey.from_json(self._link.call("_engine_survey", root=self._root, job=job.to_json(), **request))

    def ask(self, operation: str, **request: Any) -> dict[str, Any]:
        return self._link.with_reconnect(
            lambda: self._link.call("_engine_job", root=self._root, operation=operation, **request), self._timeout
        )

    def _deliver(self, files: Mapping[str, Path], held: Mapping[str, int], **then: Any) -> dict[str, Any]:
        """Send what the device lacks. What ``then`` asks for rides along with the last piece."""
        sizes = {digest: path.stat().st_size for digest, path in files.items()}
        lacking = {digest: held.get(digest, 0) for digest in sizes if held.get(digest) != sizes[digest]}
        started, shown_at, setbacks = time.monotonic(), 0.0, 0
        while True:
            left = sum(sizes[digest] - offset for digest, offset in lacking.items())
            if left > PIECE_BYTES and time.monotonic() - shown_at > _POLL_SECONDS / 3:
                shown_at = time.monotonic()
                self._link.progress(None, f"sending, {left / 1e6:.0f} MB to go", shown_at - started)
            last = then if left <= PIECE_BYTES else {}
            reply = self.ask("receive", sizes=sizes, pieces=_pieces(files, lacking), **last)
            lacking = reply["lacking"]
            if not lacking and (last or not then):
                return reply
            setbacks += sum(sizes[digest] - offset for digest, offset in lacking.items()) >= left
            if setbacks > _MAX_SETBACKS:
                raise FleetError(
                    f"{files[next(iter(lacking))]} keeps arriving with another digest. If it is being written, run "
                    "again when that is done; otherwise check the device's disk.",
                    Cause.TRANSFER,
                )

    def send(self, shipment: Shipment, held: Mapping[str, int]) -> None:
        self._deliver(shipment.files, held)

    def start(self, shipment: Shipment, held: Mapping[str, int]) -> int:
        """The number of the job, which may be one that was running already."""
        content, cache = worker_bytes(), Cache()
        worker = hashlib.sha256(content).hexdigest()
        cache.once("worker-1", worker, lambda: {"files": [cache.add_bytes([content])]})
        files, started = {worker: cache.files / worker, **shipment.files}, time.monotonic()
        while True:
            number = self._deliver(files, held, job=shipment.job.to_json(), worker=worker)["job"]
            if number is not None:
                return int(number)
            self._link.progress(None, "waiting for another job to end", time.monotonic() - started)
            held = self.ask("wait", seconds=_POLL_SECONDS)["files"]

    def follow(self, number: int) -> Outcome:
        self._link.reconnect()  # a shared SSH connection keeps the options, keepalives too, of whoever opened it
        seen, resumes, last = 0, 0, None
        while True:
            reply = self.ask("watch", job=number, seen=seen, seconds=_POLL_SECONDS)
            seen += len(reply["progress"])
            for event in reply["progress"] or filter(None, [last]):
                last = event
                ongoing = reply["state"] == JobState.RUNNING and event is (reply["progress"] or [last])[-1]
                self._link.progress(event["model"], event["phase"], max(0, reply["uptime"] - event["uptime"]) * ongoing)
            if reply["state"] == JobState.FINISHED:
                return Outcome.from_json(reply["result"])
            if reply["state"] == JobState.INTERRUPTED:
                resumes += 1
                if resumes > _MAX_RESUMES:
                    raise FleetError(
                        f"The job was interrupted {resumes} times. Find out what stops it (collect_diagnostics "
                        "gathers the evidence), then run again.",
                        Cause.INTERRUPTED,
                    )
                last = None
                self.ask("resume", job=number)
