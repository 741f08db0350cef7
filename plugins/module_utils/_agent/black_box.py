# GNU General Public License v3.0+ (see COPYING)
"""Samples of the board during a build, on disk, for the boot after a reset to read."""

from __future__ import annotations

import contextlib
import threading
from typing import Any, Iterator, Mapping

from .._board import sensors
from .._engines.attempt import AttemptState, BuildAttempt, interruption_cause
from .._errors import Cause
from .._store.journal import Journal
from .._store.layout import Store
from .._system.files import append_line, read_lines, write_lines

_INTERVAL_SECONDS = 1.0
_SAMPLES_KEPT = 60
_SAMPLES_ON_DISK = 300


def take_sample(seconds: float, over_current_before: int | None) -> dict[str, Any]:
    rails = sensors.rail_milliwatts()
    zones = sensors.temperatures()
    memory = sensors.memory()
    events = sensors.over_current_events()
    return {
        "seconds": round(seconds, 1),
        "power_mw": sensors.module_milliwatts(rails),
        "temperature_c": max(zones.values(), default=None),
        "memory_used_mib": memory["total_mib"] - memory["available_mib"],
        "gpu_load_percent": sensors.gpu_load_percent(),
        "over_current_events": None if events is None else events - (over_current_before or 0),
    }


def _peaks(rows: list[Mapping[str, Any]]) -> dict[str, Any]:
    names = {name for row in rows for name, value in row.items() if value is not None} - {"seconds"}
    return {name: max(row[name] for row in rows if row.get(name) is not None) for name in sorted(names)}


def read_black_box(store: Store, attempt: int) -> dict[str, Any]:
    head, *samples = read_lines(store.black_box) or [{}]
    if head.get("attempt") != attempt:
        head = {}
        samples = []
    return {
        "seconds_into_build": samples[-1]["seconds"] if samples else 0,
        "peaks": _peaks([head.get("peaks", {}), *samples]),
        "samples": samples[-_SAMPLES_KEPT:],
    }


def close_interrupted(store: Store, journal: Journal) -> list[BuildAttempt]:
    """Work out how the open attempts ended, and return them, not yet written. No worker may be running."""
    closed = []
    boot_id = sensors.boot_id()
    for attempt in journal.attempts:
        if attempt.outcome != AttemptState.RUNNING:
            continue
        reset_reason = None
        reset = None
        if attempt.boot_id != boot_id and not attempt.told_to_stop:
            reset_reason = sensors.reset_reason()
            reset = {"reason": reset_reason, **read_black_box(store, attempt.id)}
        cause = interruption_cause(attempt, journal.attempts, boot_id, reset_reason)
        outcome = AttemptState.FAILED if cause == Cause.HARD_RESET else AttemptState.INTERRUPTED
        closed.append(journal.note(attempt.replace(outcome=outcome, cause=cause, reset=reset)))
    return closed


class BlackBox:
    """The file's first line names the attempt and has the peaks of the samples that were dropped."""

    def __init__(self, store: Store, attempt: int) -> None:
        self._store = store
        self._attempt = attempt
        self._started = sensors.uptime()
        self._over_current_before = sensors.over_current_events()
        self._count = 0
        write_lines(store.black_box, [{"attempt": attempt}])

    def sample(self) -> None:
        if self._count >= _SAMPLES_ON_DISK:
            so_far = read_black_box(self._store, self._attempt)
            head = {"attempt": self._attempt, "peaks": so_far["peaks"]}
            write_lines(self._store.black_box, [head, *so_far["samples"]])
            self._count = _SAMPLES_KEPT
        seconds = sensors.uptime() - self._started
        append_line(self._store.black_box, take_sample(seconds, self._over_current_before))
        self._count += 1

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        done = threading.Event()

        def record() -> None:
            while not done.wait(_INTERVAL_SECONDS):
                with contextlib.suppress(OSError):  # the build itself reports a full disk
                    self.sample()

        self.sample()
        thread = threading.Thread(target=record, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
