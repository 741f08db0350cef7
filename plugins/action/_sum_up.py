# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

import os
from typing import Any

from ansible.utils.display import Display

from ..module_utils._errors import Cause
from ..plugin_utils._ansible.actions import RolloutAction
from ..plugin_utils._ansible.internals import setting
from ..plugin_utils._plan import rollout, summary
from ..plugin_utils._plan.records import Operation, Status

_NO_ROLLOUT = (Operation.DOCTOR, Operation.VALIDATE)


class ActionModule(RolloutAction):
    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        run, records, facts = self.ledger.run(), self.ledger.records(), self.ledger.facts
        self.ledger.transfers.end()
        writes_facts = not (run.check_mode or run.has_mistakes or run.operation in _NO_ROLLOUT)
        held = rollout.held(records, run.policy) if writes_facts else {}
        for record in records:
            if record.name in held:
                record.hold(held[record.name])
                self.ledger.save(record)
            if record.status == Status.HELD or record.cause == Cause.UNFINISHED:
                facts(record).report(record, None)
        result = summary.run_result(records, run)
        Display().display("\n".join(result["summary"]), color=setting("COLOR_OK" if result["ok"] else "COLOR_ERROR"))
        artifacts: dict[str, Any] = {"edgefleet_result": result}
        # ansible-runner, and so AWX, sets this variable. Nobody else need pay for carrying every host's facts.
        if writes_facts and ("AWX_ISOLATED_DATA_DIR" in os.environ or setting("SHOW_CUSTOM_STATS")):
            known = [each for each in records if each.status != Status.SKIPPED and each.cause != Cause.NEWER_FORMAT]
            artifacts["edgefleet_facts"] = {each.name: facts(each).previous(each.name) for each in known}
        return {"ansible_stats": {"data": artifacts, "per_host": False, "aggregate": False}}
