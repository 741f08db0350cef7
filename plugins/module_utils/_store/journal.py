# GNU General Public License v3.0+ (see COPYING)
"""The journal of attempts. Each entry is a whole attempt, and the last entry with an id counts."""

from __future__ import annotations

import contextlib

from .._engines.attempt import BuildAttempt
from .._system.files import append_line, read_lines, write_lines
from .layout import Store

_KEPT = 200


class Journal:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._attempts: dict[int, BuildAttempt] = {}
        for entry in read_lines(store.journal):
            with contextlib.suppress(TypeError):  # a line that is JSON, and no attempt
                self.note(BuildAttempt.from_json(entry))

    @property
    def attempts(self) -> list[BuildAttempt]:
        return list(self._attempts.values())

    def next_id(self) -> int:
        return max(self._attempts, default=0) + 1

    def note(self, attempt: BuildAttempt) -> BuildAttempt:
        """Remember an attempt, without writing it to disk."""
        self._attempts[attempt.id] = attempt
        return attempt

    def write(self, attempt: BuildAttempt) -> BuildAttempt:
        append_line(self._store.journal, attempt.to_json())
        return self.note(attempt)

    def forgive(self, *, before_job: int) -> None:
        for attempt in self.attempts:
            if attempt.reset and attempt.job < before_job and not attempt.forgiven:
                self.write(attempt.replace(forgiven=True))

    def compact(self) -> None:
        attempts = self.attempts
        old_resets = [attempt for attempt in attempts[:-_KEPT] if attempt.reset and not attempt.forgiven]
        kept = old_resets + attempts[-_KEPT:]
        if len(kept) < len(attempts):
            write_lines(self._store.journal, (attempt.to_json() for attempt in kept))
            self._attempts = {attempt.id: attempt for attempt in kept}
