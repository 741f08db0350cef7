# GNU General Public License v3.0+ (see COPYING)
"""What a device remembers of the fleet: the last order that it took, and a copy of the log's newest entries."""

from __future__ import annotations

from typing import Any, Collection, Mapping

from .._contract.order import Order, Receipt
from .._contract.release import SHORT
from .._errors import Cause, FleetError
from .layout import Store


def last_receipt(store: Store) -> Receipt | None:
    return store.with_spare(store.receipt, Receipt.from_json).content


def keep_receipt(store: Store, receipt: Receipt) -> None:
    """The kept number never falls: a late copy of an old order would let in the orders that replaced that one."""
    file = store.with_spare(store.receipt, Receipt.from_json)
    last_number = file.content.number if file.content else 0
    file.write(receipt.replace(number=max(receipt.number, last_number)))


def require_next(store: Store, order: Order) -> None:
    """An order replaces only one that its author has seen."""
    last = last_receipt(store)
    if last and last.name not in order.replaces and last.identity != order.digest()[:SHORT]:
        raise FleetError(
            "Another run has given this device an order meanwhile, so this one was refused. "
            "Look at `edgefleet log`, then run again if you still want it.",
            Cause.CHANGED_MEANWHILE,
        )


def log_entries(store: Store) -> dict[str, Any]:
    """The entries by name. The device only keeps them for controllers, and reads none of them."""
    return store.with_spare(store.log_copy, dict).content or {}


def keep_log_entries(store: Store, add: Mapping[str, Any], drop: Collection[str]) -> None:
    kept = log_entries(store)
    wanted = {name: entry for name, entry in {**kept, **add}.items() if name not in drop}
    if wanted != kept:
        store.with_spare(store.log_copy, dict, 0o600).write(wanted)
