# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..module_utils._errors import Cause, FleetError, tolerating
from ..plugin_utils._ansible.actions import RolloutAction


class ActionModule(RolloutAction):
    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        _, turn, executor = self.resume()
        command = turn.declaration.job.options.busy_command
        if not self.ledger.run().in_rounds:
            executor.store.ask("idle", command=command)
            return {}
        with tolerating(Cause.UNREACHABLE):
            executor.store.ask_once("idle", command=command)
            return {}
        raise FleetError("It went away before its turn, and nothing was done to it.", Cause.OFFLINE)
