# GNU General Public License v3.0+ (see COPYING)
"""Follow the fleet's numbered lists of keys, from one that is trusted to the newest."""

from __future__ import annotations

from typing import Callable, Iterator

from .._contract.pull import MAX_KEY_LIST_BYTES, Document, KeyList, keys_path
from .._errors import FleetError
from .signatures import unseal


def later_key_lists(trusted: KeyList, read: Callable[[str, int], bytes | None]) -> Iterator[tuple[KeyList, bytes]]:
    """Each later list with its document, until one is missing or the list before does not vouch for it."""
    while document := read(keys_path(trusted.number + 1), MAX_KEY_LIST_BYTES):
        try:
            successor = KeyList.from_json(unseal(document, Document.KEYS, trusted.keys))
        except (FleetError, TypeError):
            return
        if successor.fleet != trusted.fleet or successor.number != trusted.number + 1 or not successor.keys:
            return
        trusted = successor
        yield successor, document
