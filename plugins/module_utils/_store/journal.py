# GNU General Public License v3.0+ (see COPYING)
"""The journal of attempts. Each entry is a whole attempt, and the last entry with an id counts."""

from __future__ import annotations

import contextlib

from .._board import sensors
from .._engines.attempt import BuildAttempt, interruption_cause
from .._system.files import append_line, read_lines, write_lines
from .black_box import read_black_box
from .layout import Store

_KEPT = 200


class Journal:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._attempts: dict[int, BuildAttempt] = {}
        for entry in read_lines(store.journal):
            with contextlib.suppress(TypeError, KeyError):
                self._attempts[entry["id"]] = BuildAttempt(**entry)

    @property
    def attempts(self) -> list[BuildAttempt]:
        return list(self._attempts.values())

    def next_id(self) -> int:
        return max(self._attempts, default=0) + 1

    def write(self, attempt: BuildAttempt) -> BuildAttempt:
        append_line(self._store.journal, vars(attempt))
        self._attempts[attempt.id] = attempt
        return attempt

    def close_interrupted(self) -> list[BuildAttempt]:
        """With no worker running, tell how the open attempts ended. Returns them, not yet written."""
        closed = []
        for attempt in self.attempts:
            if attempt.outcome != "running":
                continue
            boot_id = sensors.boot_id()
            was_reset = attempt.boot_id != boot_id and not attempt.told_to_stop
            reset = {"reason": sensors.reset_reason(), **read_black_box(self._store, attempt.id)} if was_reset else None
            cause = interruption_cause(attempt, self.attempts, boot_id, reset["reason"] if reset else None)
            outcome = "failed" if cause == "hard_reset" else "interrupted"
            self._attempts[attempt.id] = attempt.replace(outcome=outcome, cause=cause, reset=reset)
            closed.append(self._attempts[attempt.id])
        return closed

    def forgive(self, *, before_job: int) -> None:
        for attempt in self.attempts:
            if attempt.reset and attempt.job < before_job and not attempt.forgiven:
                self.write(attempt.replace(forgiven=True))

    def compact(self) -> None:
        attempts = self.attempts
        kept = [each for each in attempts[:-_KEPT] if each.reset and not each.forgiven] + attempts[-_KEPT:]
        if len(kept) < len(attempts):
            write_lines(self._store.journal, map(vars, kept))
            self._attempts = {attempt.id: attempt for attempt in kept}
