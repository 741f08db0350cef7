# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

import contextlib
import time
from typing import Any

from ..module_utils._errors import FleetError
from ..plugin_utils._declaration.values import command
from ..plugin_utils._remote.link import DeviceAction, LinkLost, ModuleDied
from ..plugin_utils._remote.options import module_options


class ActionModule(DeviceAction):
    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        options = module_options(
            arguments,
            "busy_command",
            mode={"type": "raw", "required": True},
            allow_reboot={"type": "bool", "default": False},
            reboot_timeout={"type": "int", "default": 600},
        )
        try:
            return self.module("nvpmodel", {"mode": options["mode"]})
        except FleetError as error:
            if error.cause != "reboot_required" or not options["allow_reboot"]:
                raise
        if self._connection.transport == "local":
            raise FleetError(
                "That mode needs a reboot, which would end this run. Run nvpmodel by hand.", "reboot_required"
            )
        return self._reboot(options)

    def _board(self) -> dict[str, Any]:
        return dict(self.module("jetson_facts", {})["ansible_facts"]["jetson"])

    def _reboot(self, options: dict[str, Any]) -> dict[str, Any]:
        before, deadline = self._board(), time.monotonic() + options["reboot_timeout"]
        self.progress(None, "rebooting into the new power mode")
        with contextlib.suppress(LinkLost, ModuleDied):  # the board may go down before it can answer
            self.module(
                "nvpmodel",
                {"mode": options["mode"], "allow_reboot": True, "busy_command": command(options["busy_command"])},
            )
        while self.patiently(self._board, max(1, round(deadline - time.monotonic())))["boot_id"] == before["boot_id"]:
            if time.monotonic() > deadline:
                raise FleetError("nvpmodel agreed to reboot, but the board did not. Reboot it by hand.", "power_mode")
            time.sleep(1)
        try:
            result = self.module("nvpmodel", {"mode": options["mode"]})
        except FleetError as error:
            if error.cause != "reboot_required":
                raise
            raise FleetError(
                "The board rebooted, but not into that mode. See `journalctl -u nvpmodel`.", "power_mode"
            ) from None
        diff = {"before": before["power_mode"] or {}, "after": result["mode"]}
        return {**result, "changed": True, "rebooted": True, "previous_mode": before["power_mode"], "diff": diff}
