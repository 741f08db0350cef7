# GNU General Public License v3.0+ (see COPYING)
"""Job directories: the request, its progress and its result."""

from __future__ import annotations

import contextlib
from dataclasses import field

from .._contract.codec import Record
from .._contract.order import Order
from .._contract.report import Outcome, Phase
from .._errors import Cause, FleetError, tolerating
from .._system.files import append_line, entries, make_directory, read_json, read_lines, remove, write_json
from .._system.search_paths import proxy_variables
from .layout import Store

_KEPT = 10


class JobRequest(Record):
    identity: str  # the order's digest
    clocks_locked: bool
    job: Order
    proxies: dict[str, str] = field(default_factory=dict)  # the login's variables, which systemd does not hand on


class JobFiles:
    def __init__(self, store: Store, number: int) -> None:
        self.number = number
        self.directory = store.jobs / f"{number:06d}"
        self.request = self.directory / "request.json"
        self.output = self.directory / "worker.log"
        self._progress = self.directory / "progress.jsonl"
        self._result = self.directory / "result.json"
        self.revocation = self.directory / "revoked"
        self.health_before = self.directory / "health.json"
        self.reboots = self.directory / "reboots.json"  # by purpose, the boot in which the job asked for one

    def read(self) -> JobRequest:
        with contextlib.suppress(FleetError, TypeError):
            return JobRequest.from_json(read_json(self.request))
        raise FleetError(f"The device has no job {self.number}, or it is damaged. Run again.", Cause.NO_SUCH_JOB)

    def write(self, request: JobRequest) -> None:
        write_json(self.request, request.to_json(), 0o600)

    def renew(self, order: Order) -> None:
        """The same order may come again with other credentials, when the first ones have expired."""
        self.write(self.read().replace(job=order, proxies=proxy_variables()))

    def asks_for(self, order: Order) -> bool:
        with tolerating(Cause.NO_SUCH_JOB):
            return self.read().identity == order.digest()
        return False

    def report(self, model: str | None, phase: str, uptime: float) -> None:
        with contextlib.suppress(OSError):
            append_line(self._progress, Phase(model, phase, uptime).to_json())

    def progress(self) -> list[Phase]:
        return list(map(Phase.from_json, read_lines(self._progress)))

    def is_finished(self) -> bool:
        return self._result.exists()

    def result(self) -> Outcome:
        return Outcome.from_json(read_json(self._result))

    def failure(self) -> FleetError | None:
        """Every survey asks, so the rest of the result is not decoded."""
        with tolerating(Cause.DAMAGED_FILE):
            return Outcome.from_json({"failure": read_json(self._result).get("failure")}).failure
        return None

    def forget_credentials(self) -> None:
        try:
            request = self.read()
            bare = request.replace(job=request.job.without_credentials(), proxies={})
            if bare != request:
                self.write(bare)
        except (FleetError, OSError):  # it is damaged, or the disk is full
            remove(self.request)

    def finish(self, outcome: Outcome) -> None:
        self.forget_credentials()
        write_json(self._result, outcome.to_json())


def all_jobs(store: Store) -> list[JobFiles]:
    return [JobFiles(store, int(path.name)) for path in entries(store.jobs) if path.name.isdecimal()]


def open_jobs(store: Store) -> list[JobFiles]:
    return [job for job in all_jobs(store) if job.request.exists() and not job.is_finished()]


def create_job(store: Store, order: Order, *, clocks_locked: bool = False) -> JobFiles:
    earlier = all_jobs(store)
    number = earlier[-1].number + 1 if earlier else 1
    files = JobFiles(store, number)
    make_directory(files.directory, 0o700)
    files.write(JobRequest(order.digest(), clocks_locked, order, proxy_variables()))
    for old in earlier[:-_KEPT]:
        if old.is_finished() or not old.request.exists():
            remove(old.directory)
    return files
