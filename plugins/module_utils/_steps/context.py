# GNU General Public License v3.0+ (see COPYING)
"""What every step of a job shares."""

from __future__ import annotations

from .._agent.inspection import Inspection
from .._board import sensors
from .._contract.history import Reason
from .._contract.order import Order
from .._errors import Cause, FleetError
from .._store.blobs import Blobs
from .._store.clock import known_time, read_clock
from .._store.contents import StoreContents
from .._store.jobs import JobFiles
from .._store.journal import Journal
from .._store.layout import Store
from .._system.digests import DigestCache


class Context:
    def __init__(self, store: Store, order: Order, files: JobFiles | None = None, *, at_boot: bool = False) -> None:
        self.store = store
        self.order = order
        self.options = order.options
        self.files = files
        self.number = files.number if files else 0
        # At boot the user's services wait for us, so we must not wait for them.
        self.at_boot = at_boot
        self.contents = StoreContents(store)
        self.state = self.contents.state
        self.intend = self.contents.intend
        self.journal = Journal(store)
        self.digests = DigestCache(store.digests, trusted=not order.options.deep_check)
        self.blobs = Blobs(store, self.digests)
        self.warnings: list[str] = []
        self.owed_services: list[str] = []  # they ran before an upgrade of JetPack, and may since have died

    def inspect(self) -> Inspection:
        return Inspection(self.store, self.order, self.digests, self.contents)

    def report(self, model: str | None, phase: str) -> None:
        if self.files:
            self.files.report(model, phase, sensors.uptime())

    def require_wanted(self) -> None:
        if self.files and self.files.revocation.exists():
            raise FleetError("Its release was rolled back while this job ran, so nothing went live.", Cause.REPLACED)

    @property
    def is_in_window(self) -> bool:
        """A device that does not know the time does not guess."""
        if self.order.window_closes is None or self.order.goes_back:
            return True
        now = known_time(self.store)
        return now is not None and now < self.order.window_closes

    def require_window(self) -> None:
        if not self.is_in_window:
            raise FleetError("Its window closed before it could switch. It goes on in the next one.", Cause.WINDOW)

    def require_leave_to_build(self) -> None:
        """A build that keeps the application from its work ends with the window."""
        self.require_wanted()
        if self.state.pending.services or self.state.pending.packages:
            self.require_window()

    def note_switch(self, reason: Reason) -> None:
        self.contents.note_switch(reason, read_clock(self.store), self.order.run)

    def warn(self, *warnings: str) -> None:
        self.warnings += [warning for warning in warnings if warning not in self.warnings]
