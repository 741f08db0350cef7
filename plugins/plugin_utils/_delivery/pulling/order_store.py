# GNU General Public License v3.0+ (see COPYING)
"""One store, as the controller reads and writes it. Nothing in it counts until its signature is checked."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import field
from pathlib import Path
from typing import Any, TypeVar

from ....module_utils._contract.codec import Record, digest_value
from ....module_utils._contract.pull import (
    MAX_KEY_LIST_BYTES,
    MAX_ORDER_BYTES,
    MAX_REPORT_BYTES,
    Document,
    KeyList,
    PullOrder,
    blob_path,
    keys_path,
    order_path,
    report_path,
)
from ....module_utils._engines.snapshot import PullReport
from ....module_utils._errors import Cause, FleetError
from ....module_utils._system.key_lists import later_key_lists
from ....module_utils._system.signatures import MALFORMED, content_of, unseal
from ..._addresses import Listed
from ..._fleet.entries import Entry, Keys, decode_entry
from ..._fleet.log import Log
from .bucket import Bucket
from .keys import Signer
from .strictness import conforms
from .verified import ExpectedSigner, Verified, VerifiedDocument

R = TypeVar("R", bound=Record)
_LOG = "log"
_MAX_LOG_BYTES = 256 << 20
_FEW = 20  # up to this many files are looked at one by one, and not by listing their folder


class _LogCopy(Record):
    fleet: str
    entries: dict[str, Any] = field(default_factory=dict)  # by name


def _decode_strictly(kind: type[R], content: Mapping[str, Any]) -> R:
    try:
        record = kind.from_json(content)
        if conforms(record, kind):
            return record
    except MALFORMED:
        pass
    raise FleetError("it is damaged", Cause.REFUSED)


def _require_for(document: PullOrder | PullReport, fleet: str, host: str) -> None:
    if document.fleet != fleet or document.device != host:
        raise FleetError("it is of another device or fleet", Cause.REFUSED)


def _require_known_format(known: VerifiedDocument, name: str) -> None:
    if known.problem and known.problem.startswith("it has format"):
        message = f"The store's {name} was left untouched: {known.problem}. Upgrade edgefleet.jetson."
        raise FleetError(message, Cause.NEWER_FORMAT)


def key_list_of(log: Log) -> KeyList:
    if log.keys is None:
        raise FleetError(
            "No device is enrolled in this project's release log. Run `edgefleet enroll`, or pull the project.",
            Cause.NOT_ENROLLED,
        )
    return log.keys.key_list


class OrderStore:
    def __init__(self, address: str, signer: Signer, directory: Path, clock: Callable[[], float]) -> None:
        """What has been verified is remembered in ``directory``."""
        self.bucket = Bucket(address)
        self.signer = signer
        self.clock = clock
        self._verified = Verified(self.bucket, directory / f"{digest_value(address)[:32]}.sqlite", clock)
        self._uploaded: set[str] = set()

    def _refresh(self, folder: str, expected: Mapping[str, ExpectedSigner]) -> None:
        if len(expected) > _FEW:
            self._verified.refresh(expected, self.bucket.listing(folder))
        else:
            self._verified.refresh(expected, {name: self.bucket.look_at(name) for name in expected})

    # The log.

    def _log_copy(self, signers: list[str]) -> _LogCopy | None:
        def number_of(document: bytes) -> int:
            _decode_strictly(_LogCopy, unseal(document, Document.LOG, signers))
            return 0  # the copy has no number: each run adds what it lacks

        trust = digest_value(signers)
        self._refresh("", {_LOG: ExpectedSigner(trust, _MAX_LOG_BYTES, number_of)})
        known = self._verified.known(_LOG, trust)
        _require_known_format(known, _LOG)
        if known.problem or not known.document:
            return None
        return _LogCopy.from_json(content_of(known.document))

    def _signers(self, log: Log) -> list[str]:
        """With no log, as on a runner that keeps no files, the operator's own key is all that can be trusted."""
        if log.keys is None:
            return [self.signer.public_key] if self.signer.is_at_hand else []
        newest = log.keys.key_list
        for key_list, _ in later_key_lists(log.keys.key_list, self.bucket.read):
            newest = key_list
        return newest.keys

    def require_no_other_fleet(self, log: Log) -> None:
        first_list = self.bucket.read(keys_path(1), MAX_KEY_LIST_BYTES) or b""
        try:
            fleet = json.loads(first_list.partition(b"\n")[0])["fleet"]
        except MALFORMED:
            return
        if log.keys is None or fleet != log.keys.key_list.fleet:
            raise FleetError(
                f"The store {self.bucket.address} serves a fleet that this project's release log does not know. "
                "Pull the project with its log, or give edgefleet_store a place of its own.",
                Cause.LOG_BEHIND,
            )

    def unknown_entries(self, log: Log) -> list[Entry]:
        copy = self._log_copy(self._signers(log))
        if copy is None or (log.keys and copy.fleet != log.keys.key_list.fleet):
            return []
        where = f"The copy of the release log in {self.bucket.address}"
        return [decode_entry(name, entry, where) for name, entry in sorted(copy.entries.items()) if not log.has(name)]

    def keep_keys(self, log: Log) -> None:
        """A device that has slept needs every list."""
        documents = {entry.key_list.number: entry.document.encode() for entry in log.all(Keys)}
        for number, document in documents.items():
            if self.bucket.read(keys_path(number), MAX_KEY_LIST_BYTES) != document:
                self.bucket.write(keys_path(number), document)

    def keep_entries(self, log: Log, names: Collection[str]) -> None:
        """Add those entries to the store's copy of the log. None is dropped: other runs' hosts may need it."""
        keys = key_list_of(log)
        copy = self._log_copy(keys.keys)
        kept = copy.entries if copy and copy.fleet == keys.fleet else {}
        if not kept.keys() >= set(names):
            entries = kept | {name: log.entry(name).content for name in names}
            document = self.signer.seal(_LogCopy(keys.fleet, entries), Document.LOG, keys)
            self._verified.write(_LOG, document, digest_value(keys.keys), 0)

    # Orders and reports.

    def _order_trust(self, log: Log, host: str) -> str:
        return digest_value([key_list_of(log).keys, log.device_keys[host]])

    def _expected_order(self, log: Log, host: str) -> ExpectedSigner:
        keys = key_list_of(log)
        device_key = log.device_keys[host]

        def number_of(document: bytes) -> int:
            order = _decode_strictly(PullOrder, unseal(document, Document.ORDER, keys.keys))
            _require_for(order, keys.fleet, host)
            if order.device_key != device_key:
                raise FleetError("it is for a device that had this name before", Cause.REFUSED)
            return order.number

        return ExpectedSigner(self._order_trust(log, host), MAX_ORDER_BYTES, number_of)

    def _expected_report(self, log: Log, host: str) -> ExpectedSigner:
        fleet = key_list_of(log).fleet
        device_key = log.device_keys[host]

        def number_of(document: bytes) -> int:
            report = _decode_strictly(PullReport, unseal(document, Document.REPORT, [device_key]))
            _require_for(report, fleet, host)
            return report.number

        return ExpectedSigner(device_key, MAX_REPORT_BYTES, number_of)

    def read_orders(self, log: Log, hosts: Collection[str]) -> None:
        self._refresh("orders", {order_path(host): self._expected_order(log, host) for host in hosts})

    def read_reports(self, log: Log, hosts: Collection[str]) -> None:
        self._refresh("reports", {report_path(host): self._expected_report(log, host) for host in hosts})

    def order(self, log: Log, host: str) -> VerifiedDocument:
        """The host's order as read_orders last found it. The store is not asked."""
        known = self._verified.known(order_path(host), self._order_trust(log, host))
        _require_known_format(known, order_path(host))
        return known

    def report(self, log: Log, host: str) -> VerifiedDocument:
        return self._verified.known(report_path(host), log.device_keys[host])

    def write_order(self, log: Log, order: PullOrder) -> None:
        document = self.signer.seal(order, Document.ORDER, key_list_of(log))
        if len(document) > MAX_ORDER_BYTES:
            message = f"Its order would be larger than {MAX_ORDER_BYTES >> 20} MiB, the limit. Give it fewer models."
            raise FleetError(message, Cause.DECLARATION)
        self._verified.write(order_path(order.device), document, self._order_trust(log, order.device), order.number)

    # Files.

    @functools.cached_property
    def blobs(self) -> dict[str, Listed]:
        return self.bucket.listing("blobs")

    def has_file(self, digest: str, size: int) -> bool:
        listed = self.blobs.get(blob_path(digest))
        return digest in self._uploaded or (listed is not None and listed.size == size)

    def keep_file(self, digest: str, path: Path, *, is_suspect: bool) -> None:
        """A file that ``is_suspect`` is uploaded again, once in a run, though the store has it."""
        is_there = self.has_file(digest, path.stat().st_size)
        if not is_there or (is_suspect and digest not in self._uploaded):
            self.bucket.upload(blob_path(digest), path)
            self._uploaded.add(digest)
