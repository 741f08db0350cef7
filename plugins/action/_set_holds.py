# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.actions import RolloutAction


class ActionModule(RolloutAction):
    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        _, turn, executor = self.resume()
        declared, timeout = turn.declaration, turn.declaration.tensorrt_apt_lock_timeout
        if arguments.get("released"):
            executor.store.ask("begin_jetpack", services=declared.job.options.stop_services, lock_timeout=timeout)
        else:
            executor.store.ask("hold", hold=declared.tensorrt_hold, lock_timeout=timeout)
        return {"changed": True}
