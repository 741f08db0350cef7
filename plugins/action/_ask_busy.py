# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.actions import RolloutAction


class ActionModule(RolloutAction):
    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        _, turn, executor = self.resume()
        executor.store.ask("idle", command=turn.declaration.job.options.busy_command)
        return {}
