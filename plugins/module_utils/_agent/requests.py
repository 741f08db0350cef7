# GNU General Public License v3.0+ (see COPYING)
"""The requests of a turn: receive, start, follow, and the device's copy of the log."""

from __future__ import annotations

import contextlib
import time
from typing import Any, BinaryIO

from .._contract.order import Delta, Order, Receipt
from .._contract.report import JobProgress
from .._errors import Cause, FleetError
from .._store.blobs import Blobs
from .._store.clock import set_clock
from .._store.jobs import JobFiles
from .._store.layout import Store
from .._store.link_rate import note_transfer
from .._store.orders import keep_log_entries, last_receipt, log_entries, require_next
from .._store.room import RESERVE_BYTES, keep_reserve, make_room
from .._system.busy import require_idle
from .._system.digests import DigestCache
from .._system.files import locked, sync
from . import launch


class Requests:
    def __init__(self, store: Store, now: float, body: BinaryIO) -> None:
        self._store = store
        self._now = now
        self._body = body

    def _receive_files(self, blobs: Blobs, sizes: dict[str, int], offsets: dict[str, int]) -> None:
        before = blobs.lacking(sizes)  # refuses, if there is no room for all of it
        started = time.monotonic()
        for digest, offset in offsets.items():
            if not blobs.receive(digest, sizes[digest], offset, self._body):
                break
        after = blobs.received_bytes()
        arrived = sum(after.get(digest, 0) - offset for digest, offset in before.items())
        note_transfer(self._store, arrived, time.monotonic() - started)

    def receive(
        self,
        sizes: dict[str, int],
        offsets: dict[str, int],
        order: Any = None,
        worker: str = "",
        log: dict[str, Any] | None = None,
        patches: dict[str, Any] | None = None,
    ) -> tuple[dict[str, int], int | None]:
        """The body has each file from its offset on. Returns the offsets that are still lacking, and the job.

        ``patches`` has the size and the delta of each file to be made, once those deltas have arrived.
        """
        store = self._store.create()
        started = time.monotonic()
        wanted = Order.from_json(order) if order else None
        if wanted and wanted.goes_back and not store.worker_runs():
            make_room(store, RESERVE_BYTES)

        digests = DigestCache(store.digests)
        blobs = Blobs(store, digests)
        self._receive_files(blobs, sizes, offsets)
        if patches and not blobs.lacking(sizes):
            for digest, (size, delta) in patches.items():
                blobs.patch(digest, size, Delta.from_json(delta))
            digests.save()
            return {}, None

        with locked(store.submit_lock):
            lacking = blobs.lacking(sizes)
            digests.save()
            set_clock(store, self._now + time.monotonic() - started)
            if lacking or not wanted:
                return lacking, None
            if log:
                self._take_log(wanted, **log)
            return lacking, launch.submit(store, blobs, wanted, worker)

    def _take_log(
        self, order: Order, add: dict[str, Any], drop: list[str], seen: list[str], alarming: list[str]
    ) -> None:
        """An order is refused if an entry of an ``alarming`` kind has come that its author has not ``seen``."""
        news = log_entries(self._store).keys() - {*seen, *add}
        if any(kind in name for name in news for kind in alarming):
            raise FleetError(
                "Another run has changed the release log meanwhile, so this order was refused. "
                "Look at `edgefleet log`, then run again if you still want it.",
                Cause.CHANGED_MEANWHILE,
            )
        # An order that is refused must leave no entry, since that would alarm the run that won.
        require_next(self._store, order)
        try:
            keep_log_entries(self._store, add, drop)
        except OSError:
            if not order.goes_back:  # a full disk must not stop a rollback
                raise

    def read_log(self, names: list[str]) -> dict[str, Any]:
        return {name: entry for name, entry in log_entries(self._store).items() if name in names}

    def keep_log(self, add: dict[str, Any], drop: list[str], revoke: str | None) -> Receipt | None:
        """Returns the last receipt, by which the controller sees whether an order has come since its survey."""
        store = self._store.create()
        with locked(store.submit_lock):
            if revoke:
                launch.revoke(store, revoke)
            with contextlib.suppress(OSError):  # on a full disk, the other devices' copies must do
                keep_log_entries(store, add, drop)
            keep_reserve(store)
            return last_receipt(store)

    def download(self, seconds: float, **wanted: Any) -> str | None:
        from .downloading import WatchedDownload  # urllib is slow to load

        return WatchedDownload(self._store.create(), **wanted).watch(seconds)

    def wait(self, seconds: float) -> dict[str, int]:
        """Wait for the running job, which may prune files. Returns how many bytes of each file are there then."""
        launch.await_worker(self._store, seconds)
        return Blobs(self._store, DigestCache(self._store.digests)).received_bytes()

    def watch(self, job: int, seen: int, seconds: float, resume: bool) -> JobProgress:
        if resume:
            set_clock(self._store, self._now)
        return launch.watch(self._store, JobFiles(self._store, job), seen=seen, seconds=seconds, resume=resume)

    def open_turn(self, busy_command: list[str], owes_tasks: bool) -> None:
        require_idle(busy_command)
        if owes_tasks:
            self._store.create().turn.touch()
            sync(self._store.private)

    def close_turn(self) -> None:
        if self._store.turn.exists():
            self._store.turn.unlink()
            sync(self._store.private)
