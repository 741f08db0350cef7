# GNU General Public License v3.0+ (see COPYING)
"""The steps of an order that come before its engines: the base system, packages and power. Each is safe to repeat."""

from __future__ import annotations

import time
from typing import Callable

from .._agent import jetpack
from .._agent.packaging import Packaging
from .._board import clocks, power, sensors
from .._board.facts import read_l4t
from .._board.modes import choose_mode
from .._builders.choice import builder_of
from .._contract.order import PackageInstall, Power
from .._errors import Cause, FleetError, tolerating
from .._system.base import pending_steps
from .._system.busy import require_idle
from .._system.dpkg import installed_packages
from .._system.files import read_json, write_json
from .._system.process import run_checked
from .._tensorrt.installation import version_tuple
from .._tensorrt.versions import VersionSpec
from .context import Context


def _begin(context: Context, step: str) -> None:
    require_idle(context.options.busy_command)
    context.require_wanted()
    context.report(None, f"setting up: {step}")


def _reboot(context: Context, purpose: str, trigger: Callable[[], object], timeout: int) -> None:
    """The shutdown stops this job, and the controller resumes it. Returns only if it has rebooted for this before."""
    if not context.files:
        return
    asked_in_boot = read_json(context.files.reboots)
    has_rebooted = purpose in asked_in_boot and asked_in_boot[purpose] != sensors.boot_id()
    if has_rebooted:
        return
    require_idle(context.options.busy_command)
    context.require_window()
    write_json(context.files.reboots, {**asked_in_boot, purpose: sensors.boot_id()})
    context.report(None, f"rebooting {purpose}")
    trigger()
    time.sleep(timeout)
    raise FleetError("The board agreed to reboot, but did not. Reboot it by hand.", Cause.REBOOT_REQUIRED)


def _finish_jetpack(context: Context, l4t: str, wanted: Power | None) -> None:
    installed = read_l4t(installed_packages())
    if version_tuple(installed or "") < version_tuple(l4t):
        raise FleetError(
            f"After rollout_jetpack_tasks L4T is {installed}, not {l4t}. "
            "Check those tasks and the device's apt sources, or correct rollout_jetpack_l4t.",
            Cause.JETPACK,
        )
    context.owed_services = jetpack.services(context.store)
    if not jetpack.needs_reboot(context.store):
        return
    if not (wanted and wanted.allow_reboot):
        raise FleetError(
            "JetPack is upgraded and needs a reboot; until then its engines may not load. Reboot it, or set "
            "jetson_power_allow_reboot: true. Then run upgrade_jetpack again.",
            Cause.REBOOT_REQUIRED,
        )
    _reboot(context, "into the new JetPack", lambda: run_checked(["systemctl", "reboot"]), wanted.reboot_timeout)


def _install(context: Context, wanted: PackageInstall) -> None:
    _begin(context, "packages")
    spec = VersionSpec(wanted.version)
    packaging = Packaging(context.store, context.order.source, wanted.lock_timeout)
    packaging.install(spec, hold=wanted.hold, check_mode=False)
    installation = context.inspect().require_installation()
    builder_of(installation).require_working()
    spec.require(installation)


def _set_mode(context: Context, wanted: Power) -> None:
    mode = choose_mode(power.read_modes(), wanted.mode)
    current = power.read_mode()
    if current and current.id == mode.id:
        return
    context.require_window()
    _begin(context, "power")
    if not wanted.allow_reboot:
        power.switch_mode(mode)
        return
    with tolerating(Cause.REBOOT_REQUIRED):  # only nvpmodel knows whether it needs one
        power.switch_mode(mode)
        return
    _reboot(context, "into the new power mode", lambda: power.reboot_into(mode), wanted.reboot_timeout)
    raise FleetError("The board rebooted, but not into that mode. See `journalctl -u nvpmodel`.", Cause.POWER_MODE)


def _set_power(context: Context, wanted: Power) -> None:
    if wanted.mode:
        _set_mode(context, wanted)
    if wanted.locks_clocks:
        clocks.arrange(clocks.ClockState(locked=True, persistent=True))
    elif wanted.locks_clocks is False and clocks.has_unit():
        clocks.arrange(clocks.ClockState(locked=False, persistent=False))


def set_up(context: Context) -> None:
    order = context.order
    if order.jetpack:
        _finish_jetpack(context, order.jetpack, order.power)

    if order.base and (steps := pending_steps(**order.base)):
        _begin(context, "base")
        for step in steps:
            step.apply()

    if order.install:
        _install(context, order.install)

    if order.power:
        _set_power(context, order.power)
