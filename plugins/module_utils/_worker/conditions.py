# GNU General Public License v3.0+ (see COPYING)
"""What a job borrows: the application's services, the clocks and the power mode. Each is noted before it is taken."""

from __future__ import annotations

import contextlib
from typing import Iterator

from .._board import clocks, power, sensors
from .._contract.survey import PowerMode
from .._system import systemd
from .context import Context


def stop_services(context: Context) -> None:
    active = [name for name in context.options.stop_services if systemd.is_active(name)]
    if owed := {*active, *(context.job.after_jetpack or [])}:
        context.report(None, "stopping services")
        context.intend(services=sorted({*owed, *(context.state.pending.services or [])}))
        systemd.control("stop", active)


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
