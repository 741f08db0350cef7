# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..module_utils._errors import Cause, FleetError
from ..plugin_utils._ansible.actions import RolloutAction
from ..plugin_utils._declaration.sources import Sources
from ..plugin_utils._plan import rollout
from ..plugin_utils._plan.records import HostRecord
from ..plugin_utils._delivery.store import LARGE_BYTES


class ActionModule(RolloutAction):
    def _hold_if_files_changed(self, record: HostRecord, records: list[HostRecord]) -> None:
        try:
            Sources(self.ledger.turn(record.name).declaration.pins).require_unchanged()
        except FleetError as error:
            for each in (each for each in rollout.waiting(records) if each.device_class == record.device_class):
                each.hold(error.message)
                self.ledger.save(each)

    def _has_much_to_get(self, record: HostRecord) -> bool:
        turn = self.ledger.turn(record.name)
        return bool(turn.plan.installation and (record.bytes_to_send > LARGE_BYTES or turn.downloads()))

    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        records, policy, batch = self.ledger.records(), self.ledger.run().policy, self.task_vars["ansible_play_batch"]
        if rollout.halt_reason(records, policy):
            return {"halted": True}
        candidates = [each.name for each in rollout.canary_candidates(records, policy)]
        number = 0 if arguments.get("canaries") else 1 + max(each.wave or 0 for each in records)
        wave = [each for each in records if each.name in batch] if number else rollout.next_canaries(records, policy)
        ahead = [each.name for each in rollout.wave_after(number, records, policy) if self._has_much_to_get(each)]
        for record in wave:
            self._hold_if_files_changed(record, records)
        wave = rollout.waiting(wave)
        for record in wave:
            # A turn that ends in a way that no task can record is so a failure all the same.
            record.wave = number
            record.fail(FleetError("Its turn did not finish. See the tasks above.", Cause.UNFINISHED))
            self.ledger.save(record)
        tasks = "main.yml" if any(each.has_hooks for each in wave) else "plain.yml"
        return {
            "halted": False,
            "hosts": [each.name for each in wave],
            "tasks": tasks,
            "candidates": candidates,
            "ahead": ahead,
        }
