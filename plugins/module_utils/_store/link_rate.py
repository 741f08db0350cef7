# GNU General Public License v3.0+ (see COPYING)
"""How fast the last large transfer was. The controller sends no delta where that would take longer than the file."""

from __future__ import annotations

import contextlib

from .._errors import FleetError
from .._system.files import MIB, read_json, write_json
from .layout import Store

# A transfer below both limits may have waited whole in the buffers on the way, so it says nothing of the link.
_TELLING_BYTES = 16 * MIB
_TELLING_SECONDS = 1


def note_transfer(store: Store, count: int, seconds: float) -> None:
    """``count`` is in bytes."""
    if count >= _TELLING_BYTES or (count > 0 and seconds >= _TELLING_SECONDS):
        with contextlib.suppress(OSError):
            write_json(store.link, {"rate": count / seconds})


def link_rate(store: Store) -> float | None:
    with contextlib.suppress(FleetError, LookupError, TypeError, ValueError):
        return float(read_json(store.link)["rate"])
    return None
