# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..module_utils._contract.report import Outcome
from ..plugin_utils._ansible.actions import RolloutAction
from ..plugin_utils._plan.changes import reach_of


class ActionModule(RolloutAction):
    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        record, turn, executor = self.resume()
        outcome = executor.store.follow(record.job) if record.job else Outcome(survey=turn.survey)
        if outcome.survey:
            record.reach = reach_of(turn.declaration, outcome.survey, record.reach)
        result = self.conclude(record, outcome, changed=True)
        self.ledger.save(record)
        # The summary tells the rest, for all hosts together.
        return {
            "status": record.status.value,
            **{name: result[name] for name in result.keys() & {"failed", "msg", "cause"}},
        }
