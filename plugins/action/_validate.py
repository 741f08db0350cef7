# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..module_utils._errors import Cause, FleetError, explain
from ..plugin_utils._ansible.actions import RolloutAction
from ..plugin_utils._declaration.preparation import prepare
from ..plugin_utils._plan.records import HostRecord, Operation, Status
from ..plugin_utils._plan.validation import buildable_with


class ActionModule(RolloutAction):
    def _validate(self, record: HostRecord) -> None:
        declaration = self.declaration(Operation.VALIDATE, self.host)
        installation, warnings = buildable_with(declaration)
        if installation and declaration.tensorrt_version:
            prepare(declaration, installation)  # a conversion or a reference that fails would fail the rollout
        record.status = Status.VALID if declaration.has_models else Status.SKIPPED
        record.warnings = [*declaration.warnings, *warnings]

    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if self.ledger.has(self.host):  # its mistakes are known
            return {"status": Status.FAILED.value}
        record = self.new_record()
        try:
            self._validate(record)
        except (FleetError, OSError) as error:
            record.fail(FleetError(explain(error).message, Cause.DECLARATION))
            self.ledger.save_run(self.ledger.run().replace(has_mistakes=True))
        self.ledger.save(record)
        return {"status": record.status.value}
