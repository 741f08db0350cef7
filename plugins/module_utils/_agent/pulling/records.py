# GNU General Public License v3.0+ (see COPYING)
"""What the agent remembers: across a loss of power, and from one poll to the next."""

from __future__ import annotations

import contextlib
import json
import random
from dataclasses import field
from pathlib import Path

from ..._board import sensors
from ..._contract.codec import Record, digest_value
from ..._contract.enrolment import Enrolment
from ..._contract.order import Options
from ..._contract.pull import KeyList, PullOrder, Task, TaskProgress
from ..._errors import FleetError
from ..._store.layout import Store
from ..._store.spare import FileWithSpare
from ..._system.files import read_json

RUNTIME = Path("/run")  # a boot empties it, and it spares the flash a write at every poll
_LONGEST_BACK_OFF_SECONDS = 1800


class PullState(Record):
    keys: KeyList
    options: Options  # of its last order, or of its enrolment. It surveys itself with them
    order: PullOrder | None = None  # the newest that it has accepted
    accepted: str = ""  # the digest of that document
    progress: TaskProgress = field(default_factory=TaskProgress)
    reports: int = 0

    @property
    def open_task(self) -> Task | None:
        return self.order.task if self.order and self.progress.outcome is None else None


def enrolment_of(store: Store) -> FileWithSpare[Enrolment]:
    return store.with_spare(store.enrolment, Enrolment.from_json, 0o600)


def state_of(store: Store) -> FileWithSpare[PullState]:
    return store.with_spare(store.pull_state, PullState.from_json, 0o600)


class Polls(Record, frozen=False):
    """What the polls since this boot have learned. Its times are seconds since the boot."""

    due: float = 0
    asked_to_wait_until: float = 0  # by Retry-After
    failures: int = 0
    validators: dict[str, str] = field(default_factory=dict)  # the headers that ask for an order only if it is new
    reported: str = ""  # the digest of the news in the last report that arrived
    reported_at: float = 0
    store_time_at_boot: float | None = None
    distrusts_its_clock: bool = False

    @staticmethod
    def path(store: Store) -> Path:
        return RUNTIME / f"edgefleet-polls-{digest_value(str(store.root))[:8]}.json"

    @classmethod
    def read(cls, store: Store) -> Polls:
        with contextlib.suppress(FleetError):
            return cls.from_json(read_json(cls.path(store)))
        return cls()

    def save(self, store: Store) -> None:
        with contextlib.suppress(OSError):
            self.path(store).write_text(json.dumps(self.to_json()))

    def store_time(self) -> float | None:
        """The time now by the store's clock, if an answer has told it."""
        if self.store_time_at_boot is None:
            return None
        return self.store_time_at_boot + sensors.seconds_since_boot()

    def note_poll(self, every: int, *, has_failed: bool) -> None:
        """The timer fires after ``every``, so a pause of half that skips no poll. Each failure doubles the pause."""
        self.failures = self.failures + 1 if has_failed else 0
        backed_off = every * 2 ** min(self.failures, 20)
        longest = max(every, 2 * _LONGEST_BACK_OFF_SECONDS)
        pause = min(backed_off, longest) * random.uniform(0.4, 0.5)
        self.due = sensors.seconds_since_boot() + pause
