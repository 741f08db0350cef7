# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..plugin_utils._remote.link import DeviceAction
from ..plugin_utils._remote.options import builder_arguments
from ..plugin_utils._versions import VersionWish


class ActionModule(DeviceAction):
    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        wish = VersionWish(arguments.get("version"))
        result = self.module("tensorrt_info", builder_arguments(self, arguments))
        if result["installed"]:
            wish.require(result["version"])
        return result
