# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..plugin_utils._declaration.host import read_declaration
from ..plugin_utils._fleet.engines import HostEngines, follow
from ..plugin_utils._remote.link import DeviceAction
from ..plugin_utils._remote.options import module_options
from ..plugin_utils._variables import MODULE_OPTIONS, validated


class ActionModule(DeviceAction):
    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        options = module_options(arguments, *MODULE_OPTIONS, wait={"type": "bool", "default": True})
        declaration = read_declaration(
            validated({variable: options[name] for name, variable in MODULE_OPTIONS.items()})
        )
        result = HostEngines(self, declaration).start()
        if options["wait"] and result["job"] is not None:
            result.update(follow(self, declaration.root, result["job"], options["reconnect_timeout"]))
        return result
