# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..plugin_utils._fleet.engines import follow
from ..plugin_utils._remote.link import DeviceAction
from ..plugin_utils._remote.options import module_options


class ActionModule(DeviceAction):
    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        # Before 2.19, a template that gives null gives an empty string.
        given = {**arguments, "job": arguments.get("job") or None}
        options = module_options(given, "root", "reconnect_timeout", job={"type": "int"})
        if options["job"] is None or self.check_mode:
            return {"changed": False}
        return follow(self, options["root"], options["job"], options["reconnect_timeout"])
