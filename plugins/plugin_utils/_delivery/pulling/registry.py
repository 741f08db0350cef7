# GNU General Public License v3.0+ (see COPYING)
"""Whom the fleet trusts: the keys that sign orders, and each device's own. The log has both, and the stores a copy."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ....module_utils._agent.pulling.enrolling import EnrolmentAnswer
from ....module_utils._contract.pull import order_path, report_path
from ..._fleet.copies import Copies
from ..._fleet.entries import Enrolled
from ..._fleet.log import Draft, Log
from ..._fleet.loop import Logs
from ..._fleet.pull_loop import learn
from .stores import RunStores


class Registry:
    def __init__(self, logs: Logs, stores: RunStores, run: str, when: str) -> None:
        self._logs = logs
        self._stores = stores
        self._run = run
        self._when = when

    def enter_keys(self) -> list[str]:
        """Returns what has changed, in words."""
        with self._logs.locked():
            draft = Draft(learn(self._logs, self._stores), self._run, self._when)
            changes = self._stores.enter_keys(draft)
            self._logs.add(draft.entries)
        return changes

    def publish_keys(self) -> None:
        """Call this only once the keys are in the log, since a list that a device has seen can never be replaced."""
        self._stores.keep_keys(self._logs.read())

    def _enter_devices(self, keys: Mapping[str, str | None]) -> Log:
        with self._logs.locked():
            draft = Draft(self._logs.read(), self._run, self._when)
            changed = {host: key for host, key in keys.items() if draft.log.device_keys.get(host) != key}
            if changed:
                self._logs.add([draft.add(Enrolled, devices=changed)])
        return draft.log

    def register(self, answers: Mapping[str, EnrolmentAnswer]) -> None:
        """Enter all the devices' keys in the log at once. Then store each device's first report and first order."""
        log = self._enter_devices({host: answer.key for host, answer in answers.items()})
        stores = self._stores
        stores.keep_entries(log, Copies(log).for_a_store(answers))
        stores.read(answers, log)
        for host, answer in answers.items():
            if answer.report and (answer.steps or stores.of(host).report(log, host).problem):
                stores.of(host).bucket.write(report_path(host), answer.report.encode())
        stores.read(answers, log)
        for host in answers:
            stores.device(host, log).look_after()

    def unregister(self, hosts: Collection[str]) -> None:
        """No report of those hosts counts any more."""
        log = self._enter_devices(dict.fromkeys(hosts))
        for host in self._stores.hosts:
            self._stores.of(host).bucket.remove([order_path(host), report_path(host)])
        self._stores.keep_entries(log, Copies(log).for_a_store([]))
