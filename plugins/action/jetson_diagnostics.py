# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.actions import DeviceAction
from ..plugin_utils._delivery.store import RemoteStore


class ActionModule(DeviceAction):
    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        options = self.options(arguments, {"root": "trt_engines_root"}, dest=str)
        store = RemoteStore(self, options["root"], 0)
        path = self.keep_archive(options.get("dest", "diagnostics"), suffix="", fetch=lambda: store.ask("diagnostics"))
        return {"changed": False, "path": path}
