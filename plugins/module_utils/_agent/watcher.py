# GNU General Public License v3.0+ (see COPYING)
"""Start the process that watches a probation. It ends with the verdict."""

from __future__ import annotations

import contextlib

from .._errors import FleetError
from .._store.contents import StoreContents
from .._store.layout import Store
from .._system.detached import detach
from .._system.files import is_locked
from .boot_unit import worker_command

# The kernel may kill the watcher when an application leaks memory.
PROPERTIES = ("Restart=on-failure", "RestartSec=5", "OOMPolicy=continue")


def start(store: Store, job: int) -> None:
    """The new watcher waits for an earlier one to end."""
    detach(worker_command(store, "probation", str(job)), f"trt-engines-probation-{job}", PROPERTIES, store.watcher_log)


def keep_going(store: Store) -> None:
    """Start the watcher again if a probation is open and has none, as after a boot."""
    terms = StoreContents(store).open_probation
    if terms and not is_locked(store.watcher_lock):
        with contextlib.suppress(FleetError, OSError):
            start(store, terms.probation.job)
