# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..module_utils._errors import Cause, FleetError
from ..plugin_utils._ansible.actions import DeviceAction
from ..plugin_utils._delivery.power import set_power_mode

_STAND_FOR = {
    "mode": "jetson_power_mode",
    "allow_reboot": "jetson_power_allow_reboot",
    "reboot_timeout": "jetson_power_reboot_timeout",
    "busy_command": "rollout_busy_command",
}


class ActionModule(DeviceAction):
    why_no_async = None

    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        options = self.options(arguments, _STAND_FOR)
        if "mode" not in options:
            raise FleetError("nvpmodel needs mode. Give a name, such as MAXN.", Cause.DECLARATION)
        if self.is_async and options["allow_reboot"]:
            raise FleetError("async does not outlive a reboot. Remove it, or allow_reboot.", Cause.USAGE)
        options.setdefault("busy_command", [])
        return set_power_mode(self, **options)
