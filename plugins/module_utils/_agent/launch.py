# GNU General Public License v3.0+ (see COPYING)
"""Start the worker so that it outlives the connection, and watch it."""

from __future__ import annotations

import os
import subprocess
import time
from pathlib import Path

from .._board import clocks, sensors
from .._contract.order import Order, Receipt
from .._contract.report import JobProgress, JobState, Outcome
from .._errors import Cause, FleetError
from .._store.blobs import Blobs
from .._store.holdings import Holdings
from .._store.jobs import JobFiles, create_job, open_jobs
from .._store.layout import Store
from .._store.orders import keep_receipt, last_receipt, require_next
from .._system import systemd
from .._system.files import locked, read_text, rename, sync
from .._system.process import environment, run_checked
from .boot_unit import worker_command

_START_SECONDS = 120
POLL_SECONDS = 0.2
# Each answer costs a round trip, so progress waits a little for company.
_GATHER_SECONDS = 5


def job_properties(store: Store, order: Order) -> list[str]:
    stopped = f"ExecStopPost={systemd.command_line(worker_command(store, 'stopped'))}"
    # By default systemd stops the whole unit when the kernel kills one process in it for memory.
    return ["OOMPolicy=continue", *[stopped] * bool(order.options.stop_services)]


def _detach(store: Store, files: JobFiles) -> None:
    command = worker_command(store, "job", str(files.number))
    if systemd.is_usable():
        unit = f"trt-engines-job-{files.number}-{os.urandom(3).hex()}"
        properties = job_properties(store, files.read().job)
        flags = [f"--unit={unit}", "--collect", "--quiet", *(f"--property={each}" for each in properties)]
        try:
            run_checked(["systemd-run", *flags, "--", *command])
        except FleetError:
            if systemd.is_shutting_down():  # SSH can outlast the job that the shutdown has stopped
                raise FleetError("The device is shutting down.", Cause.UNREACHABLE) from None
            raise
        return
    with files.output.open("ab") as output:
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd="/",
            env=environment(),
            start_new_session=True,
        )


def _start(store: Store, files: JobFiles) -> None:
    """The caller holds the submit lock until the worker holds its own, so that no second one is started."""
    before = len(files.progress())
    _detach(store, files)
    deadline = time.monotonic() + _START_SECONDS
    while not (store.worker_runs() or files.is_finished() or len(files.progress()) > before):
        if time.monotonic() > deadline:
            said = (read_text(files.output) or "").strip()[-500:] or "see `journalctl -u 'trt-engines-job-*'`"
            raise FleetError(f"The worker did not start: {said}", Cause.WORKER)
        time.sleep(POLL_SECONDS / 4)


def _install_worker(store: Store, blob: Path) -> None:
    """As a second name of the file that was sent, which takes no room."""
    if not (store.worker.exists() and store.worker.samefile(blob)):
        link = store.private / ".worker.tmp"
        link.unlink(missing_ok=True)
        blob.chmod(0o600)
        os.link(blob, link)
        rename(link, store.worker)


def submit(store: Store, blobs: Blobs, order: Order, worker: str) -> int | None:
    """The number of the job that does this; None while a different job runs."""
    require_next(store, order)
    unfinished = open_jobs(store)
    same = next((files for files in unfinished if files.asks_for(order) and not files.revocation.exists()), None)
    if store.worker_runs():
        return same.number if same else None

    _install_worker(store, blobs.require(worker))
    for files in unfinished:
        if files is not same:
            files.finish(Outcome(FleetError("Another job took this one's place. Run again.", Cause.REPLACED)))
    locked_for_good = clocks.are_locked() and not Holdings(store).state.pending.clocks
    if same:
        same.renew(order)
    files = same or create_job(store, order, clocks_locked=locked_for_good)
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


def watch(store: Store, files: JobFiles, *, seen: int, seconds: float, resume: bool) -> JobProgress:
    """Wait for the job to end or to report, for at most ``seconds``."""
    if not files.is_finished():
        files.read()  # refuses a job that is not there
    with locked(store.submit_lock):
        if resume and not (store.worker_runs() or files.is_finished()):
            _start(store, files)
    started = time.monotonic()
    while True:
        running = store.worker_runs()  # asked first: a worker writes its result before it lets go of the lock
        finished, progress, waited = files.is_finished(), files.progress(), time.monotonic() - started
        if finished or not running or waited > seconds or (len(progress) > seen and waited > _GATHER_SECONDS):
            state = JobState.FINISHED if finished else JobState.RUNNING if running else JobState.INTERRUPTED
            return JobProgress(state, progress[seen:], sensors.uptime(), files.result())
        time.sleep(POLL_SECONDS)
