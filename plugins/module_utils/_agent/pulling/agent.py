# GNU General Public License v3.0+ (see COPYING)
"""One poll: read the order, do what it asks, and report. It lasts for as long as the order's task does."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import Any, Callable

from ..._board import sensors
from ..._contract.pull import HEARTBEAT_SECONDS, MAX_ORDER_BYTES, MAX_REPORT_BYTES, Task, order_path, report_path
from ..._contract.report import Outcome
from ..._errors import Cause, FleetError, explain
from ..._store.clock import known_time, set_clock
from ..._store.layout import Store
from ..._system.files import is_locked, locked
from ..._system.signatures import content_of
from . import accepting, reporting
from .places import Directory, Place, place_of
from .records import Polls, PullState, enrolment_of, state_of
from .tasks import TaskRunner

_CLOCK_SKEW_SECONDS = 300  # between the controller and whatever tells the time here
_LONGEST_WAIT_SECONDS = 300  # for a job, before the store is asked for a rollback
# These causes end no task: it is tried again at a later poll.
_OBSTACLES = (Cause.BUSY, Cause.DOWNLOAD, Cause.REFUSED, Cause.STORE)


class Agent:
    """The caller owns the store's pull_lock."""

    def __init__(self, store: Store, stick: Path | None = None) -> None:
        self._store = store
        self._state_file = state_of(store)
        enrolment = enrolment_of(store).content
        state = self._state_file.content
        if enrolment is None or state is None:
            raise FleetError("This device is not enrolled. Run `edgefleet enroll` for it.", Cause.NOT_ENROLLED)
        self._enrolment = enrolment
        self._every = enrolment.access.every
        self.state: PullState = state
        self._polls = Polls.read(store)
        self._place: Place | None = Directory(stick) if stick else place_of(enrolment.access, self._polls)
        self._is_by_stick = stick is not None
        self._troubles: dict[str, FleetError] = {}  # with the store, by the name of the step that met each
        for name, value in enrolment.proxies.items():
            os.environ.setdefault(name, value)

    def _keep(self, state: PullState) -> None:
        if state.to_json() != self.state.to_json():
            self._state_file.write(state)
        self.state = state

    def _note(self, **progress: Any) -> None:
        self._keep(self.state.replace(progress=self.state.progress.replace(**progress)))

    def fail_its_task(self, failure: FleetError) -> None:
        if self.state.open_task:
            self._note(outcome=Outcome(failure), obstacle=None)

    def _now(self) -> float | None:
        """The latest time that any clock tells, so that none can open a window that has closed.

        None if even that is too early to be true.
        """
        clocks = [self._polls.store_time(), known_time(self._store), time.time()]
        latest = max(filter(None, clocks), default=0)
        earliest_possible = reporting.not_before(self._enrolment, self.state) - _CLOCK_SKEW_SECONDS
        return latest if latest > earliest_possible else None

    def _seconds_since_its_report(self) -> float:
        return sensors.seconds_since_boot() - self._polls.reported_at

    def _read_order(self, place: Place) -> None:
        try:
            document = place.read_if_new(order_path(self._enrolment.device), MAX_ORDER_BYTES)
            if document is not None and not accepting.is_known(document, self.state):
                self._keep(accepting.consider(document, self._enrolment, self.state, place))
        except BaseException:
            self._polls.validators = {}  # or the order would not be read again
            raise

    def _has_its_last_report(self, place: Place) -> bool:
        """Only a directory is asked, which costs no request. A stick may be another one, or have been overwritten."""
        if not isinstance(place, Directory):
            return True
        try:
            document = place.read(report_path(self._enrolment.device), MAX_REPORT_BYTES)
            content = content_of(document or b"")
        except FleetError:
            return False
        return content.get("number") == self.state.reports

    def _report(self, place: Place) -> None:
        report = reporting.report_of(self._store, self._enrolment, self.state, self._now())
        news = reporting.news_in(report)
        # The controller waits for a job or a probation only as long as it hears of it.
        is_awaited = report.is_at_work or report.snapshot.survey.open_probation is not None
        interval = self._every / 2 if is_awaited else HEARTBEAT_SECONDS
        is_due = self._seconds_since_its_report() >= interval
        must_report = news != self._polls.reported or is_due or self._is_by_stick
        if not must_report and self._has_its_last_report(place):
            return
        self._keep(self.state.replace(reports=report.number))
        place.write(report_path(self._enrolment.device), reporting.sealed(report, self._store))
        if not self._is_by_stick:
            self._polls.reported = news
            self._polls.reported_at = sensors.seconds_since_boot()

    def _with_the_store(self, step: Callable[[Place], None]) -> None:
        """A failure of the step is only noted, since a task goes on though the store cannot be reached."""
        self._troubles.pop(step.__name__, None)
        if self._place is not None:
            try:
                step(self._place)
            except (FleetError, OSError) as error:
                self._troubles[step.__name__] = explain(error)
        self._polls.save(self._store)

    def _tell_progress(self, line: str) -> None:
        if self._seconds_since_its_report() >= self._every / 2 and not self._is_by_stick:
            self._with_the_store(self._report)

    def _step(self, task: Task) -> None:
        if (now := self._now()) is not None:
            set_clock(self._store, now)
        seconds = min(self._every, _LONGEST_WAIT_SECONDS)
        runner = TaskRunner(self._store, task, self._place, seconds, self._tell_progress)
        try:
            progress = runner.step(self.state.progress.replace(obstacle=None))
        except (FleetError, OSError) as error:
            failure = explain(error)
            if failure.cause in _OBSTACLES:
                self._note(obstacle=failure)
            else:
                self.fail_its_task(failure)
            if failure.cause == Cause.DOWNLOAD:
                self._troubles["fetch"] = failure
            return
        self._keep(self.state.replace(progress=progress))

    @property
    def is_due(self) -> bool:
        return sensors.seconds_since_boot() >= max(self._polls.due, self._polls.asked_to_wait_until)

    def exchange(self) -> list[FleetError]:
        """Read the order and report, and begin nothing. Returns the troubles with the store."""
        self._with_the_store(self._read_order)
        self._with_the_store(self._report)
        return list(self._troubles.values())

    def poll(self, *, by_hand: bool) -> list[FleetError]:
        """Returns the troubles with the store."""
        earlier_order = self.state.order
        self._with_the_store(self._read_order)
        obstacle = self.state.progress.obstacle
        # To fetch a bad file over and over would cost a robot its data plan.
        goes_on = by_hand or obstacle is None or obstacle.cause != Cause.REFUSED
        if goes_on and self.state.open_task and self.state.order != earlier_order:
            self._with_the_store(self._report)
        while goes_on and (task := self.state.open_task):
            self._step(task)
            goes_on = self.state.open_task is not None and self.state.progress.obstacle is None
            if goes_on:
                self._with_the_store(self._read_order)
                self._tell_progress("")
        self._with_the_store(self._report)
        self._polls.note_poll(self._every, has_failed=bool(self._troubles))
        self._polls.save(self._store)
        return list(self._troubles.values())


def try_the_store(store: Store) -> None:
    """Reach the store once after enrolment, while the operator can still log in to put a fault right."""
    if is_locked(store.pull_lock):  # it is polling already
        return
    with locked(store.pull_lock):
        if troubles := Agent(store).exchange():
            raise troubles[0]
