# GNU General Public License v3.0+ (see COPYING)
"""Room to go back in, on a disk that is full: that is when a rollback is needed."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

from .._system.files import MIB, entries, free_bytes, remove, write_file
from .layout import Store

RESERVE_BYTES = MIB


def keep_reserve(store: Store) -> None:
    if not store.reserve.exists() and free_bytes(store.root) > 4 * RESERVE_BYTES:
        with contextlib.suppress(OSError):
            write_file(store.reserve, [os.urandom(RESERVE_BYTES)], 0o600)  # zeros may take no room


class _Expendability(NamedTuple):
    """The file that ranks highest is given up first."""

    is_partial: bool
    size: int


def _expendability(path: Path) -> _Expendability:
    return _Expendability(is_partial=path.suffix == ".part", size=path.stat().st_size)


def make_room(store: Store, needed: int) -> None:
    """Give up what can be had again, the cheapest first, until so many bytes are free."""
    received = sorted(entries(store.files), key=_expendability, reverse=True)
    # The worker's own blob is a second name of it, and frees nothing.
    models = [path for path in received if path.stat().st_nlink == 1]
    for path in (store.reserve, *entries(store.logs), *entries(store.timing), *models):
        if free_bytes(store.root) >= needed:
            return
        remove(path)
