# GNU General Public License v3.0+ (see COPYING)
"""Drop from a store the files that no order names, and that no host keeps or should run."""

from __future__ import annotations

from collections.abc import Collection

from ....module_utils._contract.pull import blob_path, order_path, report_path
from ..._fleet.log import Log
from .mailbox import Mailbox
from .order_store import OrderStore


def _wanted_by(mailbox: Mailbox) -> set[str]:
    digests: set[str] = set()
    if mailbox.report:  # the files of the releases that the device keeps, conversions and references too
        digests.update(mailbox.report.snapshot.survey.files)
    if mailbox.task:
        digests.update(mailbox.task.files)
    if mailbox.open_task:
        digests.update(delta.file for delta in mailbox.open_task.deltas.values())
    return digests


def _is_being_written(name: str) -> bool:
    return name.partition("/")[2].startswith(".")


def unwanted_files(store: OrderStore, log: Log, needed: Collection[str]) -> dict[str, int]:
    """The files to drop, with their sizes. ``needed`` are the digests of the models that a host may have to build."""
    hosts = log.device_keys.keys()  # of every inventory that shares the log
    store.read_reports(log, hosts)
    store.read_orders(log, hosts)
    digests = set(needed)
    for host in hosts:
        digests |= _wanted_by(Mailbox(store.order(log, host), store.report(log, host)))
    wanted = {*map(blob_path, digests), *map(order_path, hosts), *map(report_path, hosts)}
    listed = {**store.blobs, **store.bucket.listing("orders"), **store.bucket.listing("reports")}
    complete = {name for name in listed if not _is_being_written(name)}
    return {name: listed[name].size for name in sorted(complete - wanted)}
