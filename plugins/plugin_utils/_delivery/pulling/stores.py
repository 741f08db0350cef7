# GNU General Public License v3.0+ (see COPYING)
"""The stores of one run's hosts. Hosts that are served by stick may have another than those that poll a bucket."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from ....module_utils._contract.pull import Document
from ....module_utils._errors import Cause, FleetError
from ..._fleet.entries import Entry, Keys
from ..._fleet.log import Draft, Log
from .device import PulledDevice, PullSettings
from .keys import Signer, next_key_list, tell_key
from .order_store import OrderStore

NOT_ENROLLED = FleetError(
    "It has edgefleet_pull, and this project's release log does not know its key. Run `edgefleet enroll` for it, "
    "or pull the project with its log.",
    Cause.NOT_ENROLLED,
)


class RunStores:
    def __init__(self, settings: Mapping[str, PullSettings], directory: Path, clock: Callable[[], float]) -> None:
        """``directory`` is where each store remembers what it has verified."""
        self._settings = settings
        self._directory = directory
        self._clock = clock

    @property
    def hosts(self) -> Collection[str]:
        return self._settings.keys()

    def _address_of(self, host: str) -> str:
        return str(self._settings[host].target.declaration.edgefleet_store)

    @functools.cached_property
    def by_address(self) -> dict[str, OrderStore]:
        declared = {self._address_of(host): settings.target.declaration for host, settings in self._settings.items()}
        return {
            address: OrderStore(address, Signer(declaration.edgefleet_signing_key), self._directory, self._clock)
            for address, declaration in declared.items()
        }

    def of(self, host: str) -> OrderStore:
        return self.by_address[self._address_of(host)]

    def unknown_entries(self, log: Log) -> list[Entry]:
        return [entry for store in self.by_address.values() for entry in store.unknown_entries(log)]

    def keep_entries(self, log: Log, names: Collection[str]) -> None:
        for store in self.by_address.values():
            store.keep_entries(log, names)

    def enter_keys(self, draft: Draft) -> list[str]:
        """Enter a new key list, if edgefleet_public_keys has changed or there is none. Returns the changes in words."""
        log = draft.log
        any_host = next(iter(self._settings))
        for store in self.by_address.values():
            store.require_no_other_fleet(log)
        declared_keys = self._declared_keys()
        signer = self.of(any_host).signer
        wanted = next_key_list(log, declared_keys, signer)
        if wanted is None:
            return []
        before = log.keys.key_list if log.keys else None
        document = signer.seal(wanted, Document.KEYS, trusted=before or wanted)
        draft.add(Keys, key_list=wanted, document=document.decode())
        old_keys = set(before.keys) if before else set()
        new_keys = set(wanted.keys)
        added = [f"The fleet trusts {tell_key(key)}." for key in sorted(new_keys - old_keys)]
        withdrawn = [f"The fleet no longer trusts {tell_key(key)}." for key in sorted(old_keys - new_keys)]
        return added + withdrawn

    def _declared_keys(self) -> tuple[str, ...]:
        declarations = [settings.target.declaration for settings in self._settings.values()]
        lists = {tuple(sorted(declared.edgefleet_public_keys)) for declared in declarations}
        if len(lists) > 1:
            raise FleetError("edgefleet_public_keys differs between hosts. Set it once, for all.", Cause.SIGNING_KEY)
        return lists.pop()

    def keep_keys(self, log: Log) -> None:
        for store in self.by_address.values():
            store.keep_keys(log)

    def read(self, hosts: Collection[str], log: Log) -> None:
        for address, store in self.by_address.items():
            its_hosts = [host for host in hosts if self._address_of(host) == address and host in log.device_keys]
            store.read_reports(log, its_hosts)
            store.read_orders(log, its_hosts)  # last: no report can then be of an order that is newer

    def device(self, host: str, log: Log) -> PulledDevice:
        if host not in log.device_keys:
            raise NOT_ENROLLED
        return PulledDevice(self.of(host), log, host, self._settings[host])
