# GNU General Public License v3.0+ (see COPYING)
"""Job directories: the request, its progress and its result."""

from __future__ import annotations

import contextlib
from typing import Any

from .._board import sensors
from .._engines.job import Job
from .._errors import FleetError
from .._system.files import append_line, entries, make_directory, read_json, read_lines, remove, write_json
from .layout import Store

_KEPT = 10


class JobFiles:
    def __init__(self, store: Store, number: int) -> None:
        self.number = number
        self.directory = store.jobs / f"{number:06d}"
        self.request = self.directory / "request.json"
        self.output = self.directory / "worker.log"
        self._progress = self.directory / "progress.jsonl"
        self._result = self.directory / "result.json"
        self._outcome = self.directory / "outcome.json"

    def read(self) -> dict[str, Any]:
        """{identity, clocks_locked, job}"""
        request = read_json(self.request)
        if not request:
            raise FleetError(f"The device has no job {self.number}. Run again.", "no_such_job")
        return request

    def report(self, model: str | None, phase: str) -> None:
        with contextlib.suppress(OSError):
            append_line(self._progress, {"model": model, "phase": phase, "uptime": sensors.uptime()})

    def progress(self) -> list[dict[str, Any]]:
        return read_lines(self._progress)

    def is_finished(self) -> bool:
        return self._result.exists()

    def result(self) -> dict[str, Any]:
        return read_json(self._result)

    def outcome(self) -> dict[str, Any]:
        """The short form of the result, which every survey reads."""
        return read_json(self._outcome)

    def conclude(self, outcome: dict[str, Any]) -> None:
        write_json(self._outcome, outcome)

    def finish(self, result: dict[str, Any]) -> None:
        write_json(self._result, result)


def all_jobs(store: Store) -> list[JobFiles]:
    return [JobFiles(store, int(path.name)) for path in entries(store.jobs) if path.name.isdecimal()]


def open_jobs(store: Store) -> list[JobFiles]:
    return [job for job in all_jobs(store) if job.request.exists() and not job.is_finished()]


def create_job(store: Store, job: Job, *, clocks_locked: bool = False) -> JobFiles:
    earlier = all_jobs(store)
    files = JobFiles(store, earlier[-1].number + 1 if earlier else 1)
    make_directory(files.directory, 0o700)
    write_json(files.request, {"identity": job.identity(), "clocks_locked": clocks_locked, "job": job.to_json()}, 0o600)
    for old in earlier[:-_KEPT]:
        if old.is_finished() or not old.request.exists():
            remove(old.directory)
    return files
