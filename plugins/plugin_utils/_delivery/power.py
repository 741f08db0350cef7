# GNU General Public License v3.0+ (see COPYING)
"""Reboots, and a power mode that may need one."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from ...module_utils._errors import Cause, FleetError, tolerating
from .link import GOING_DOWN, Link


def reboot(link: Link, purpose: str, trigger: Callable[[], object], timeout: int) -> dict[str, Any]:
    """Returns once the board is back, with the facts that it had before."""

    def board() -> dict[str, Any]:
        return dict(link.module("jetson_facts", {})["ansible_facts"]["jetson"])

    if link.is_local:
        raise FleetError(
            f"It needs a reboot {purpose}, which would end this run. Do that by hand.", Cause.REBOOT_REQUIRED
        )
    before = board()
    deadline = time.monotonic() + timeout
    link.progress(None, f"rebooting {purpose}")
    with tolerating(*GOING_DOWN):  # the board may go down before it can answer
        trigger()
    while True:
        seconds_left = max(1, round(deadline - time.monotonic()))
        if link.with_reconnect(board, seconds_left)["boot_id"] != before["boot_id"]:
            return before
        if time.monotonic() > deadline:
            raise FleetError("The board agreed to reboot, but did not. Reboot it by hand.", Cause.REBOOT_REQUIRED)
        time.sleep(1)


def _reboot_into(link: Link, mode: list[str], timeout: int, busy_command: list[str]) -> dict[str, Any]:
    arguments = {"mode": mode, "allow_reboot": True, "busy_command": busy_command}
    before = reboot(link, "into the new power mode", lambda: link.module("nvpmodel", arguments), timeout)
    result = _switch(link, mode)
    if not result:
        raise FleetError("The board rebooted, but not into that mode. See `journalctl -u nvpmodel`.", Cause.POWER_MODE)
    diff = {"before": before["power_mode"] or {}, "after": result["mode"]}
    return {**result, "changed": True, "rebooted": True, "previous_mode": before["power_mode"], "diff": diff}


def _switch(link: Link, mode: list[str]) -> dict[str, Any] | None:
    """Returns the result of the nvpmodel module, or None if the mode needs a reboot."""
    with tolerating(Cause.REBOOT_REQUIRED):
        return link.module("nvpmodel", {"mode": mode})
    return None


def set_power_mode(
    link: Link, *, mode: list[str], allow_reboot: bool, reboot_timeout: int, busy_command: list[str]
) -> dict[str, Any]:
    """Returns the result of the nvpmodel module."""
    if not allow_reboot:
        return link.module("nvpmodel", {"mode": mode})
    return _switch(link, mode) or _reboot_into(link, mode, reboot_timeout, busy_command)
