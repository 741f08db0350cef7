# GNU General Public License v3.0+ (see COPYING)
"""Start the worker so that it outlives the connection, and watch it."""

from __future__ import annotations

import os
import time
from pathlib import Path

from .._board import clocks, sensors
from .._contract.order import Order, Receipt
from .._contract.report import MAX_RESUMES, JobProgress, JobState, Outcome
from .._errors import Cause, FleetError, interrupted_too_often
from .._store.blobs import Blobs
from .._store.contents import StoreContents
from .._store.jobs import JobFiles, create_job, open_jobs
from .._store.layout import Store
from .._store.orders import keep_receipt, last_receipt, require_next
from .._store.probation import verdict_is_near
from .._system import systemd
from .._system.detached import detach
from .._system.digests import DigestCache
from .._system.files import is_locked, locked, read_text, rename, sync
from . import watcher
from .boot_unit import worker_command

_START_SECONDS = 120
_WATCHER_START_SECONDS = 20
POLL_SECONDS = 0.2
# Each answer costs a round trip, so progress is gathered for a while before it is sent.
_GATHER_SECONDS = 5


def job_properties(store: Store, order: Order) -> list[str]:
    # By default systemd stops the whole unit when the kernel kills one process in it for memory.
    properties = ["OOMPolicy=continue"]
    if order.options.stop_services:
        command = systemd.command_line(worker_command(store, "stopped"))
        properties.append(f"ExecStopPost={command}")
    return properties


def _detach(store: Store, files: JobFiles) -> None:
    properties = job_properties(store, files.read().job)
    command = worker_command(store, "job", str(files.number))
    detach(command, f"trt-engines-job-{files.number}", properties, files.output)


def _start(store: Store, files: JobFiles) -> None:
    """The caller owns the submit lock until the worker has taken its own, so that no second worker is started."""
    phases_before = len(files.progress())
    _detach(store, files)
    deadline = time.monotonic() + _START_SECONDS
    while not (store.worker_runs() or files.is_finished() or len(files.progress()) > phases_before):
        if time.monotonic() > deadline:
            output = (read_text(files.output) or "").strip()
            detail = output[-500:] or "see `journalctl -u 'trt-engines-job-*'`"
            raise FleetError(f"The worker did not start: {detail}", Cause.WORKER)
        time.sleep(POLL_SECONDS / 4)


def _install_worker(store: Store, blob: Path) -> None:
    """The worker is a hard link to the file that was sent, so it takes no room."""
    if not (store.worker.exists() and store.worker.samefile(blob)):
        link = store.private / ".worker.tmp"
        link.unlink(missing_ok=True)
        blob.chmod(0o600)
        os.link(blob, link)
        rename(link, store.worker)


def submit(store: Store, blobs: Blobs, order: Order, worker: str) -> int | None:
    """Returns the number of the job that carries out the order, or None while a different job runs."""
    require_next(store, order)
    unfinished = open_jobs(store)
    same_job = next((files for files in unfinished if files.asks_for(order) and not files.revocation.exists()), None)
    if store.worker_runs():
        return same_job.number if same_job else None

    _install_worker(store, blobs.require(worker))
    for files in unfinished:
        if files is not same_job:
            files.finish(Outcome(FleetError("Another job took this one's place. Run again.", Cause.REPLACED)))
    locked_for_good = clocks.are_locked() and not StoreContents(store).state.pending.clocks
    if same_job:
        same_job.renew(order)
        files = same_job
    else:
        files = create_job(store, order, clocks_locked=locked_for_good)
    keep_receipt(store, Receipt.of(order, files.number))
    _start(store, files)
    return files.number


def revoke(store: Store, receipt_name: str) -> None:
    """The job of that order ends, and switches nothing that it has not switched yet."""
    receipt = last_receipt(store)
    for files in open_jobs(store):
        if receipt and (receipt.name, receipt.job) == (receipt_name, files.number):
            files.revocation.touch()
            sync(files.directory)
            if not store.worker_runs():  # it was interrupted, and may never be resumed
                files.forget_credentials()


def await_worker(store: Store, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while store.worker_runs() and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)


def end_if_interrupted_too_often(files: JobFiles) -> None:
    starts = sum(phase.phase == "started" for phase in files.progress())
    if starts > MAX_RESUMES:
        files.finish(Outcome(interrupted_too_often(starts)))


def _result(store: Store, files: JobFiles) -> Outcome:
    """The job's result. If the job has left a probation, its survey and failure are brought up to date."""
    result = files.result()
    left_open = result.survey.open_probation if result.survey else None
    if left_open is None or left_open.job != files.number:
        return result
    from .survey import survey_after  # slow to load, and most jobs leave no probation

    report = survey_after(store, files.read().job, DigestCache(store.digests), StoreContents(store), asks_health=True)
    probation = report.probation if report else None
    failure = probation.failure if probation and probation.job == files.number else None
    return result.replace(survey=report, failure=result.failure or failure)


def _awaits_verdict(store: Store, files: JobFiles, waited: float) -> bool:
    if waited > _WATCHER_START_SECONDS and not is_locked(store.watcher_lock):
        return False
    if verdict_is_near(store, files.number):
        return True
    terms = StoreContents(store).state.probation
    is_going_back = terms is not None and terms.probation.job == files.number and not terms.probation.is_open
    return is_going_back and store.worker_runs()


def watch(store: Store, files: JobFiles, *, seen: int | None, seconds: float, resume: bool) -> JobProgress:
    """Wait for the job to end, or to report more than was ``seen``, for at most ``seconds``.

    A short probation counts as a part of the job.
    """
    if not files.is_finished():
        files.read()  # fails if there is no such job
    with locked(store.submit_lock):
        if resume and not (store.worker_runs() or files.is_finished()):
            _start(store, files)
    if files.is_finished():
        watcher.keep_going(store)

    started = time.monotonic()
    finished_at = None
    while True:
        running = store.worker_runs()  # asked first: a worker writes its result before it lets go of the lock
        finished = files.is_finished()
        progress = files.progress()
        waited = time.monotonic() - started
        if finished and finished_at is None:
            finished_at = waited
        if finished_at is not None and not _awaits_verdict(store, files, waited - finished_at):
            return JobProgress(JobState.FINISHED, progress[seen:], sensors.uptime(), _result(store, files))
        if not (running or finished):
            return JobProgress(JobState.INTERRUPTED, progress[seen:], sensors.uptime(), Outcome())
        has_news = seen is not None and len(progress) > seen
        if waited > seconds or (has_news and waited > _GATHER_SECONDS):
            return JobProgress(JobState.RUNNING, progress[seen:], sensors.uptime(), Outcome())
        time.sleep(POLL_SECONDS)
