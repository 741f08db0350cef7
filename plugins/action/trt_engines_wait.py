# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.actions import DeviceAction
from ..plugin_utils._ansible.own_play import conclude
from ..plugin_utils._declaration.values import boolean, integer
from ..plugin_utils._declaration.variables import MODULE_OPTIONS
from ..plugin_utils._delivery.store import RemoteStore

_STAND_FOR = {name: MODULE_OPTIONS[name] for name in ("root", "reconnect_timeout")}


class ActionModule(DeviceAction):
    why_no_async = "It must outlive a reset of the device. Run it later in the play instead."

    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        options = self.options(arguments, _STAND_FOR, job=integer(0, 2**32), return_engines=boolean)
        if not options.get("job") or self.check_mode:
            return {"changed": False}
        outcome = RemoteStore(self, options["root"], options["reconnect_timeout"]).follow(options["job"])
        result = conclude(self, outcome, changed=True)
        if not options.get("return_engines", True):
            del result["engines"]
        return result
