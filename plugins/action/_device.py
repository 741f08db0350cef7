# GNU General Public License v3.0+ (see COPYING)
"""For the modules that need nothing of the controller but its connection defaults and its reading of options."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._remote.link import DeviceAction
from ..plugin_utils._remote.options import builder_arguments


class ActionModule(DeviceAction):
    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        module = self._task.resolved_action
        return self.module(module, builder_arguments(self, arguments) if module.endswith("_info") else arguments)
