# GNU General Public License v3.0+ (see COPYING)
"""The worker's command line: `job|probation NUMBER ROOT`, `boot|stopped ROOT`, `pull ...` and `rtx ...`."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from typing import Sequence

from .._agent import watcher
from .._builders import rtx_child
from .._contract.order import Action, Order
from .._contract.report import EngineState
from .._errors import FleetError, Stopped, explain
from .._store.contents import StoreContents
from .._store.jobs import JobFiles, create_job, open_jobs
from .._store.layout import Store
from .._system import systemd
from .._system.files import locked
from .context import Context
from .settling import settle

# Shutdowns are no strikes, but a build can cause them, by heat. So a repair has only so many boots.
_REPAIR_STARTS = 8


def _stop(number: int, frame: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise Stopped


def _run(store: Store, files: JobFiles, *, at_boot: bool = False) -> None:
    # Imported here: the zipapp is compiled at every start, and a boot with nothing to do must be quick.
    from .running import run_job

    if not files.is_finished():
        request = files.read()
        os.environ.update(request.proxies)
        run_job(Context(store, request.job, files, at_boot=at_boot), files)


def _boot(store: Store) -> None:
    context = Context(store, Order(StoreContents(store).options, partial=True), at_boot=True)
    for failure in settle(context):
        print(failure.message, file=sys.stderr)
    if context.options.metrics_file:  # before a repair, which may never end
        from .running import refresh_metrics

        refresh_metrics(context)
    if context.options.self_repair:
        _repair(context)


def _repair(context: Context) -> None:
    """Build again the live engines that no longer load."""
    store = context.store
    device = context.inspect()
    invalid = [name for name, verdict in device.verdicts.items() if verdict.state == EngineState.INVALID]
    context.digests.save()
    if not invalid:
        return
    models = [model for name, model in device.live.recipes().items() if name in invalid]
    order = context.order.replace(models=models, action=Action.REPAIR)
    unfinished = next((job for job in open_jobs(store) if job.asks_for(order)), None)
    files = unfinished or create_job(store, order)
    starts = sum(event.phase == "started" for event in files.progress())
    if starts < _REPAIR_STARTS:
        _run(store, files, at_boot=True)


def _give_services_back(store: Store) -> None:
    """Start what a killed worker had stopped. All else waits for the next job or boot, which can tell what happened."""
    systemd.control("start", StoreContents(store).state.pending.services or [], wait=False)


def _watch(store: Store, job: int) -> None:
    from . import probation, trial

    with locked(store.watcher_lock):
        if terms := StoreContents(store).open_probation:
            probation.watch(store, job, trial.pauses(terms.probation.seconds))


def main(arguments: Sequence[str] | None = None) -> None:
    command, *rest = sys.argv[1:] if arguments is None else arguments
    if command == "rtx":
        rtx_child.main(*rest)
        return
    os.umask(0o022)
    if command == "pull":
        from .._agent.pulling import command as pulling

        sys.exit(pulling.main(*rest))
    signal.signal(signal.SIGTERM, _stop)
    try:
        store = Store(rest[-1]).open()
        with contextlib.suppress(Stopped):
            if command == "job":
                with locked(store.worker_lock):
                    _run(store, JobFiles(store, int(rest[0])))
            elif command == "probation":
                _watch(store, int(rest[0]))
            elif command == "boot":
                store.unless_a_job_runs(lambda: _boot(store))
                watcher.keep_going(store)
            else:
                store.unless_a_job_runs(lambda: _give_services_back(store))
    except (FleetError, OSError) as error:
        sys.exit(explain(error).message)
