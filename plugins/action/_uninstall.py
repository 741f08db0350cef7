# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..module_utils._errors import FleetError, explain
from ..plugin_utils._ansible.actions import RolloutAction
from ..plugin_utils._ansible.executor import Executor
from ..plugin_utils._plan.records import HostRecord, Operation, Status


class ActionModule(RolloutAction):
    def _uninstall(self, record: HostRecord) -> None:
        declared, facts = self.declaration(Operation.UNINSTALL, self.host), self.ledger.facts(record)
        facts.previous(self.host)  # a newer format must stop it before the device is changed
        record.reasons = Executor(self, declared).store.ask_once(
            "uninstall",
            check_mode=self.check_mode,
            busy_command=declared.job.options.busy_command,
            lock_timeout=declared.tensorrt_apt_lock_timeout,
        )
        record.status, record.changed = Status.UNINSTALLED, bool(record.reasons) and not self.check_mode
        if not self.check_mode:
            facts.report_uninstalled(self.host)

    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        record = self.new_record()
        try:
            self._uninstall(record)
        except (FleetError, OSError) as error:
            record.fail_to_answer(explain(error))
        self.ledger.save(record)
        steps = "\n".join(f"{self.host}: {step}" for step in record.reasons)
        return {"status": record.status.value, "changed": bool(steps), "diff": {"prepared": steps} if steps else {}}
