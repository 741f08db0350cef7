# GNU General Public License v3.0+ (see COPYING)
"""The unit that runs the worker at boot: to undo what a reset left half done and, if asked, to repair."""

from __future__ import annotations

import re
import sys

from .._board import clocks
from .._contract.codec import digest_value
from .._contract.order import Options, Order
from .._store.layout import Store
from .._system import systemd


def worker_command(store: Store, *arguments: str) -> list[str]:
    return [sys.executable, "-I", str(store.worker), *arguments, str(store.root)]


def unit_name(store: Store) -> str:
    root = str(store.root)
    if root == "/var/lib/trt-engines":
        return "trt-engines.service"
    return f"trt-engines-{digest_value(root)[:8]}.service"


def _after(options: Options) -> list[str]:
    units = ["nvpmodel.service", clocks.GPU_DRIVER_SERVICE, clocks.UNIT]
    if len(options.trtexec) > 1:  # it runs in a container
        units.append("docker.service")
    return units


def _applications(store: Store, options: Options) -> dict[str, bool]:
    """The application's units, and whether each can wait for ours.

    One that ours waits for cannot: that would make a cycle, and systemd would drop a unit.
    """
    names = {
        re.sub(r"\.(service|socket|timer|path)$", "", name)
        for name in (*options.stop_services, *options.restart_services)
    }
    units = sorted(name if name.endswith(".target") else f"{name}.service" for name in names)
    earlier = {*_after(options), clocks.FAN_SERVICE, "basic.target", "sysinit.target"}
    return {unit: not systemd.precedes(unit, earlier, ignoring=unit_name(store)) for unit in units}


def unit_text(store: Store, options: Options) -> str:
    before = [unit for unit, can_wait in _applications(store, options).items() if can_wait]
    return f"""\
[Unit]
Description=Settle and repair TensorRT engines
RequiresMountsFor={store.root}
After={" ".join(_after(options))}
Before={" ".join(before)}

[Service]
Type=oneshot
RemainAfterExit=yes
OOMPolicy=continue
ExecStart={systemd.command_line(worker_command(store, "boot"))}

[Install]
WantedBy=multi-user.target
"""


def is_outdated(store: Store, stored: Options, options: Options) -> bool:
    if not options.self_repair:
        return stored.self_repair
    return stored != options.without_one_run_options() or not systemd.is_installed(
        unit_name(store), unit_text(store, options)
    )


def arrange(store: Store, order: Order, *, publishes: bool) -> list[str]:
    """A device gets the unit only if there can be something to do at boot. Returns warnings."""
    options = order.options
    if not systemd.is_usable():
        return []
    may_need_undoing = options.stop_services or options.health_command or options.build_power_mode or order.upgrade
    has_probation = options.probation or (options.probation is None and options.restart_services)
    if options.self_repair or options.metrics_file or may_need_undoing or publishes or has_probation:
        systemd.install(unit_name(store), unit_text(store, options))
    elif not order.partial:
        systemd.uninstall(unit_name(store))
    early = [unit for unit, can_wait in _applications(store, options).items() if not can_wait]
    return [f"{unit} starts too early in a boot to wait for the engines' repair" for unit in early]
