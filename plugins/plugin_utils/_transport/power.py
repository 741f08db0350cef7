# GNU General Public License v3.0+ (see COPYING)
"""Set a power mode, through the reboot that it may need."""

from __future__ import annotations

import time
from typing import Any

from ...module_utils._errors import Cause, FleetError, tolerating
from .link import GOING_DOWN, Link


def _reboot(link: Link, mode: list[str], timeout: int, busy_command: list[str]) -> dict[str, Any]:
    def board() -> dict[str, Any]:
        return dict(link.module("jetson_facts", {})["ansible_facts"]["jetson"])

    if link.is_local:
        raise FleetError(
            "That mode needs a reboot, which would end this run. Run nvpmodel by hand.", Cause.REBOOT_REQUIRED
        )
    before, deadline = board(), time.monotonic() + timeout
    link.progress(None, "rebooting into the new power mode")
    with tolerating(*GOING_DOWN):  # the board may go down before it can answer
        link.module("nvpmodel", {"mode": mode, "allow_reboot": True, "busy_command": busy_command})
    while link.with_reconnect(board, max(1, round(deadline - time.monotonic())))["boot_id"] == before["boot_id"]:
        if time.monotonic() > deadline:
            raise FleetError("nvpmodel agreed to reboot, but the board did not. Reboot it by hand.", Cause.POWER_MODE)
        time.sleep(1)
    if not (result := _switch(link, mode)):
        raise FleetError("The board rebooted, but not into that mode. See `journalctl -u nvpmodel`.", Cause.POWER_MODE)
    diff = {"before": before["power_mode"] or {}, "after": result["mode"]}
    return {**result, "changed": True, "rebooted": True, "previous_mode": before["power_mode"], "diff": diff}


def _switch(link: Link, mode: list[str]) -> dict[str, Any] | None:
    """None if that needs a reboot."""
    with tolerating(Cause.REBOOT_REQUIRED):
        return link.module("nvpmodel", {"mode": mode})
    return None


def set_power_mode(
    link: Link, *, mode: list[str], allow_reboot: bool, reboot_timeout: int, busy_command: list[str]
) -> dict[str, Any]:
    """The result of the nvpmodel module."""
    if not allow_reboot:
        return link.module("nvpmodel", {"mode": mode})
    return _switch(link, mode) or _reboot(link, mode, reboot_timeout, busy_command)
