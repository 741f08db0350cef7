# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..module_utils._errors import FleetError, explain
from ..plugin_utils._ansible.actions import RolloutAction


class ActionModule(RolloutAction):
    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """A host that fails here was never out of service, so it holds nobody."""
        if not self.ledger.record(self.host).has_work:
            return {"changed": False}
        record, turn, executor = self.resume()
        if not turn.plan.needs_staging:
            return {"changed": False}
        try:
            turn = executor.stage_upgrade()
            record.warnings += turn.plan.warnings
        except (FleetError, OSError) as error:
            record.fail(explain(error))
            self.ledger.facts(record).report(record, None)
        self.ledger.save(record, turn)
        return {"changed": not record.failure}
