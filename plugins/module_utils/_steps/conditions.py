# GNU General Public License v3.0+ (see COPYING)
"""What a job borrows: the GPU, the services, the clocks and the power mode. What a reset leaves is noted first."""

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


def take_the_gpu(context: Context, held: contextlib.ExitStack) -> bool:
    """The stores of one device build in turn, or each would spoil the other's timings. Returns whether it waited."""
    if not os.access(GPU_LOCK.parent, os.W_OK):
        return False
    if waits := is_locked(GPU_LOCK):
        context.report(None, "waiting for the build of another store")
    held.enter_context(locked(GPU_LOCK))
    return waits


def owe_services(context: Context, names: Collection[str]) -> None:
    """Whoever settles the store starts them."""
    if names:
        context.intend(services=sorted({*names, *(context.state.pending.services or [])}))


def stop_services(context: Context) -> None:
    running = [name for name in context.options.stop_services if systemd.is_running(name)]
    if owed := {*running, *systemd.running_dependents(running), *context.owed_services}:
        context.require_window()
        context.report(None, "stopping services")
        owe_services(context, owed)
        systemd.control("stop", running)


def stop_services_to_switch(context: Context) -> None:
    """One that the live engines have crashed gets a new start with the next."""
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
    running = power.read_mode() if mode else None
    try:
        if mode and running:
            context.intend(power_mode=running)
            power.switch_mode(mode)
        yield
    finally:
        restore_power_mode(context)
