# GNU General Public License v3.0+ (see COPYING)
"""A probation on disk. Its terms and its verdict are in the state. Its tally changes often, and has its own file."""

from __future__ import annotations

import contextlib

from .._contract.health import Probation
from .._engines.tally import WAITED_OUT_SECONDS, Tally
from .._errors import FleetError
from .._system.files import read_json, write_json
from .contents import StoreContents
from .layout import Store


def read_tally(store: Store, job: int) -> Tally:
    """If the tally is lost, the probation begins anew."""
    with contextlib.suppress(FleetError, TypeError, ValueError):
        tally = Tally.from_json(read_json(store.tally))
        if tally.job == job:
            return tally
    return Tally(job)


def keep_tally(store: Store, tally: Tally) -> None:
    with contextlib.suppress(OSError):  # a full disk must not end the watch
        write_json(store.tally, tally.to_json())


def last_probation(store: Store, contents: StoreContents) -> Probation | None:
    terms = contents.state.probation
    if terms is None or (terms.probation.is_open and not contents.open_probation):
        return None
    return terms.probation.replace(served=int(read_tally(store, terms.probation.job).served))


def verdict_is_near(store: Store, job: int) -> bool:
    """Whether the switch of that job has a probation that is worth waiting for."""
    contents = StoreContents(store)
    terms = contents.open_probation
    if terms is None or terms.probation.job != job or terms.probation.failure:
        return False
    seconds = terms.probation.seconds
    is_stalled = read_tally(store, job).is_stalled(seconds, contents.options.health_timeout)
    return seconds <= WAITED_OUT_SECONDS and not is_stalled
