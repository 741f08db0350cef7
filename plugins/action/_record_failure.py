# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..module_utils._errors import Cause, FleetError
from ..plugin_utils._ansible.actions import RolloutAction


class ActionModule(RolloutAction):
    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        record, cause = self.ledger.record(self.host), arguments["cause"]
        message = str(arguments["message"]) if cause else f"{arguments['task']}: {arguments['message']}"
        if record.cause in (None, Cause.UNFINISHED, cause):
            record.fail(FleetError(message, cause or Cause.TASK))
        else:
            record.warnings.append(message)  # the first failure is the news
        self.ledger.facts(record).report(record, None)
        self.ledger.save(record)
        return {"status": record.status.value}
