# GNU General Public License v3.0+ (see COPYING)
"""What a job borrows: the GPU, the services, the clocks and the power mode. What outlasts a reset is noted first."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Collection, Iterator

from .._board import clocks, power, sensors
from .._contract.report import PowerMode
from .._system import systemd
from .._system.files import is_locked, locked
from .context import Context

GPU_LOCK = Path("/run/edgefleet-build.lock")


def take_the_gpu(context: Context, until_settled: contextlib.ExitStack) -> bool:
    """The stores of one device build in turn, or each would spoil the other's timings. Returns whether it waited."""
    if not os.access(GPU_LOCK.parent, os.W_OK):
        return False
    must_wait = is_locked(GPU_LOCK)
    if must_wait:
        context.report(None, "waiting for the build of another store")
    until_settled.enter_context(locked(GPU_LOCK))
    return must_wait


def owe_services(context: Context, names: Collection[str]) -> None:
    """Note services for whoever settles the store to start."""
    if names:
        already_owed = context.state.pending.services or []
        context.intend(services=sorted({*names, *already_owed}))


def stop_services(context: Context) -> None:
    running = [name for name in context.options.stop_services if systemd.is_running(name)]
    owed = {*running, *systemd.running_dependents(running), *context.owed_services}
    if owed:
        context.require_window()
        context.report(None, "stopping services")
        owe_services(context, owed)
        systemd.control("stop", running)


def stop_services_to_switch(context: Context) -> None:
    """A service that the live engines have crashed gets a new start with the next engines."""
    owe_services(context, [name for name in context.options.stop_services if systemd.unit(name).is_down])
    stop_services(context)


def start_services(context: Context, *, wait: bool = True) -> None:
    systemd.control("start", context.state.pending.services or [], wait=wait and not context.at_boot)
    context.intend(services=None)


def lock_clocks(context: Context) -> None:
    if context.options.lock_clocks and not clocks.are_locked():
        context.intend(clocks=sensors.boot_id())
        clocks.lock()


def restore_clocks(context: Context) -> None:
    if context.state.pending.clocks == sensors.boot_id() and clocks.can_restore():
        clocks.restore()
    context.intend(clocks=None)


def restore_power_mode(context: Context) -> None:
    if mode := context.state.pending.power_mode:
        power.switch_mode(mode)
        context.intend(power_mode=None)


@contextlib.contextmanager
def power_mode(context: Context, mode: PowerMode | None) -> Iterator[None]:
    mode_before = power.read_mode() if mode else None
    try:
        if mode and mode_before:
            context.intend(power_mode=mode_before)
            power.switch_mode(mode)
        yield
    finally:
        restore_power_mode(context)
