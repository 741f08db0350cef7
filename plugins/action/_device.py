# GNU General Public License v3.0+ (see COPYING)
"""The action of the modules that need nothing from the controller but their options."""

from __future__ import annotations

from typing import Any

from ..module_utils._module import BUILDER_OPTIONS
from ..plugin_utils._ansible.actions import DeviceAction
from ..plugin_utils._declaration.variables import MODULE_OPTIONS

_BUILDER = {name: MODULE_OPTIONS[name] for name in BUILDER_OPTIONS}


class ActionModule(DeviceAction):
    why_no_async = None

    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if self.name.endswith("_info"):
            builder_options = {name: arguments.pop(name, None) for name in _BUILDER}
            arguments.update(self.options(builder_options, _BUILDER))
            arguments["rtx_python"] = self.rtx_python(arguments.get("rtx_python"))
        return self.module(self.name, {name: value for name, value in arguments.items() if value is not None})
