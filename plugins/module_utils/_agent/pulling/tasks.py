# GNU General Public License v3.0+ (see COPYING)
"""Carry out the task of an accepted order, one step at a time. Each step is safe to repeat after a loss of power."""

from __future__ import annotations

from typing import Callable

from ..._contract.order import Order
from ..._contract.pull import ChosenUpgrade, Task, TaskKind, TaskProgress
from ..._contract.release import SHORT
from ..._contract.report import JobState, Outcome
from ..._errors import Cause, FleetError, tolerating
from ..._store.blobs import Blobs
from ..._store.jobs import JobFiles
from ..._store.layout import Store
from ..._store.orders import last_receipt, require_next
from ..._store.room import RESERVE_BYTES, make_room
from ..._system.busy import require_idle
from ..._system.digests import DigestCache
from ..._system.files import locked, make_directory, read_blocks, remove, write_file
from ..._tensorrt.versions import VersionSpec
from .. import launch
from ..packaging import Packaging
from ..survey import answer_survey
from . import updating
from .places import Place

_WITHDRAWN = FleetError("Its order was withdrawn before it had begun.", Cause.REPLACED)
_PACKAGE_CAUSES = (Cause.APT, Cause.APT_SOURCE, Cause.NEEDS_CONTROLLER)


class TaskRunner:
    def __init__(
        self, store: Store, task: Task, place: Place | None, seconds: float, tell: Callable[[str], None]
    ) -> None:
        """No step waits longer than ``seconds`` for a job. ``tell`` is called as long as the task makes progress."""
        self._store = store
        self._task = task
        self._order = task.order
        self._place = place
        self._seconds = seconds
        self._tell = tell
        self._digests = DigestCache(store.digests)
        self._blobs = Blobs(store, self._digests)

    def _own_job(self) -> JobFiles | None:
        receipt = last_receipt(self._store)
        if receipt and receipt.number == self._order.number and receipt.identity == self._order.digest()[:SHORT]:
            return JobFiles(self._store, receipt.job)
        return None

    def _require_next(self) -> None:
        receipt = last_receipt(self._store)
        if receipt and receipt.number >= self._order.number:
            message = "It refused an order that is older than its own: another has come over SSH since. Run again."
            raise FleetError(message, Cause.CHANGED_MEANWHILE)
        require_next(self._store, self._order)

    def _revoke_what_is_replaced(self) -> None:
        """A job for another release would only switch to what is no longer wanted."""
        receipt = last_receipt(self._store)
        if receipt is None:
            return
        release = self._order.release
        if self._task.is_withdrawn or (release and receipt.release != release.digest):
            with locked(self._store.submit_lock):
                launch.revoke(self._store, receipt.name)

    def _patch(self, place: Place, digest: str) -> bool:
        """Returns whether the file could be made from a delta."""
        delta = self._task.deltas.get(digest)
        if delta is None or not self._blobs.has(delta.base):
            return False
        with tolerating(Cause.REFUSED):
            if not self._blobs.has(delta.file):
                place.fetch(self._blobs, delta.file, delta.size, self._tell)
            return self._blobs.patch(digest, self._task.files[digest], delta)
        return False

    def _fetch(self, digests: list[str]) -> bool:
        """Returns whether any of the files was lacking."""
        lacking = self._blobs.lacking({digest: self._task.files[digest] for digest in digests})
        for digest, offset in lacking.items():
            if self._place is None:
                raise FleetError("Its order has files that only the stick has. Bring that again.", Cause.STORE)
            self._tell(f"fetching {digest[:SHORT]}")
            # If a part of the file is here already, its delta has failed before.
            if offset or not self._patch(self._place, digest):
                self._place.fetch(self._blobs, digest, self._task.files[digest], self._tell)
        self._digests.save()
        return bool(lacking)

    def _update_the_agent(self) -> None:
        """Going back is urgent, and is left to the code that is known to work."""
        if self._task.agent != self._digests.digest(self._store.agent) and not self._order.goes_back:
            self._fetch([self._task.agent])
            updating.try_and_install(self._store, self._blobs.path(self._task.agent))
            raise updating.NewAgent

    def _require_as_compiled_for(self) -> None:
        """Make the checks that the controller makes by a survey before it pushes an order."""
        report = answer_survey(
            root=str(self._store.root), order=self._order.to_json(), read_only=True, ask_health=False
        )
        version = report.tensorrt.version if report.tensorrt else None
        if version != self._task.tensorrt and not (self._order.goes_back or self._order.upgrade):
            raise FleetError("Its TensorRT has changed since its last report. Run again.", Cause.CHANGED_MEANWHILE)
        if report.blockers:
            raise report.blockers[0]

    def _submit(self) -> None:
        self._require_as_compiled_for()
        require_idle(self._order.options.busy_command)
        worker = self._digests.digest(self._store.agent)
        if not self._blobs.has(worker):
            write_file(make_directory(self._store.files) / worker, read_blocks(self._store.agent), 0o600)
        with locked(self._store.submit_lock):
            launch.submit(self._store, self._blobs, self._order, worker)

    def _follow(self, job: JobFiles) -> Outcome | None:
        if not (job.is_finished() or self._store.worker_runs()):
            if job.revocation.exists() or not job.request.exists():
                return Outcome(FleetError("Its job was ended before it had finished.", Cause.REPLACED))
            launch.end_if_interrupted_too_often(job)
        progress = launch.watch(self._store, job, seen=None, seconds=self._seconds, resume=True)
        return progress.result.replace(survey=None) if progress.state == JobState.FINISHED else None

    def _choose_packages(self, order: Order) -> ChosenUpgrade | None:
        if order.upgrade is None:
            return None
        packaging = Packaging(self._store, order.source, order.upgrade.lock_timeout)
        self._tell("fetching packages")
        upgrade = order.upgrade.replace(version=packaging.choose(VersionSpec(order.upgrade.version)))
        return ChosenUpgrade(order.upgrade.version, upgrade, packaging.prefetch_while_serving(upgrade))

    def _ended(self, progress: TaskProgress, outcome: Outcome) -> TaskProgress:
        """The chosen TensorRT is forgotten once it is installed, or its packages have failed."""
        if self._order.upgrade and (outcome.failure is None or outcome.failure.cause in _PACKAGE_CAUSES):
            return progress.replace(outcome=outcome, chosen=None)
        return progress.replace(outcome=outcome)

    def step(self, progress: TaskProgress) -> TaskProgress:
        """The order in the store is read again between two steps. Raises FleetError if the task cannot go on."""
        if job := self._own_job():
            if self._task.is_withdrawn:
                self._revoke_what_is_replaced()
            outcome = self._follow(job)
            if outcome is None:
                return progress
            # A turn over SSH may have left this mark, and a host that pulls runs no tasks that could end that turn.
            remove(self._store.turn)
            return self._ended(progress, outcome)

        self._require_next()
        if self._task.kind == TaskKind.JOB:
            self._revoke_what_is_replaced()
        if self._task.is_withdrawn:
            raise _WITHDRAWN
        if self._store.worker_runs():  # as that job ends, it prunes the files that it does not know
            launch.await_worker(self._store, self._seconds)
            return progress
        if self._order.goes_back:
            make_room(self._store, RESERVE_BYTES)
        self._update_the_agent()
        if self._fetch([digest for digest in self._task.files if digest != self._task.agent]):
            return progress
        if self._task.kind == TaskKind.JOB:
            self._submit()
            return progress
        if self._task.kind == TaskKind.PACKAGES:
            progress = progress.replace(chosen=self._choose_packages(self._order))
        return progress.replace(outcome=Outcome())
