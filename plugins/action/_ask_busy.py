# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..module_utils._errors import Cause, FleetError
from ..plugin_utils._ansible.actions import RolloutAction


class ActionModule(RolloutAction):
    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        _, turn, executor = self.resume()
        in_rounds = self.ledger.run().in_rounds
        try:
            (executor.store.ask_once if in_rounds else executor.store.ask)(
                "idle", command=turn.declaration.job.options.busy_command
            )
        except FleetError as error:
            # Nothing was done to it yet, so it can wait for a later round.
            raise (
                FleetError(error.message, Cause.OFFLINE) if in_rounds and error.cause == Cause.UNREACHABLE else error
            ) from None
        return {}
