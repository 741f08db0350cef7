# GNU General Public License v3.0+ (see COPYING)
"""jetson_clocks. Neither its exit status nor its errors prove anything, so the state is read from sysfs."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from .._errors import Cause, FleetError, tolerating
from .._system import systemd
from .._system.files import read_number, read_text
from .._system.process import Completed, run

_TOOL = "/usr/bin/jetson_clocks"
# In /run, since a reboot unlocks the clocks and so outdates the file.
_SAVED = Path("/run/edgefleet-clocks.conf")
# --store notes in $HOME whether the fan's service runs, and --restore stops it if it did not. So we keep a home of
# our own, and our note can reach nobody else's --restore.
_HOME = "/run"
_FAN_NOTE = Path(_HOME, ".jetsonclocks_fan.txt")
FAN_SERVICE = "nvfancontrol.service"
GPU_DRIVER_SERVICE = "nv-load-display-modules.service"  # from JetPack 7.2 on, despite its name
_GPU_NODES = ("*.gpu", "*.gv11b", "*.ga10b", "*.gp10b", "gpu-gpc-*")
_KHZ_PER_MHZ = 1000
_HZ_PER_MHZ = 1_000_000

# Not jetson_clocks.service, which may be masked, and not after jtop.service, which makes a cycle.
# Without a GPU node --show fails, before the others could lock the CPUs alone.
UNIT = "edgefleet-clocks.service"
UNIT_TEXT = f"""\
[Unit]
Description=Lock the Jetson's clocks
After=nvpmodel.service {FAN_SERVICE} {GPU_DRIVER_SERVICE}

[Service]
Type=oneshot
RemainAfterExit=yes
Environment=HOME={_HOME}
ExecStartPre={_TOOL} --show
ExecStart=-{_TOOL} --store {_SAVED}
ExecStart={_TOOL}

[Install]
WantedBy=multi-user.target
"""


def parse_cpu_list(text: str) -> list[int]:
    spans = [span.split("-") for span in text.strip().split(",") if span]
    return [cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)]


def _read_range(stem: str, units_per_mhz: int) -> dict[str, int | None]:
    lowest = read_number(f"{stem}min_freq") or 0
    highest = read_number(f"{stem}max_freq") or 0
    return {"min_mhz": lowest // units_per_mhz or None, "max_mhz": highest // units_per_mhz or None}


def read_clocks() -> dict[str, dict[str, int | None]]:
    """The allowed range, in MHz, of every online CPU and of the GPU."""
    cpus = Path("/sys/devices/system/cpu")
    online = parse_cpu_list(read_text(cpus / "online") or "")
    ranges = {f"cpu{cpu}": _read_range(f"{cpus}/cpu{cpu}/cpufreq/scaling_", _KHZ_PER_MHZ) for cpu in online}
    gpu_nodes = [node for pattern in _GPU_NODES for node in Path("/sys/class/devfreq").glob(pattern)]
    if gpu_nodes:
        ranges["gpu"] = _read_range(f"{gpu_nodes[0]}/", _HZ_PER_MHZ)
    return ranges


def all_pinned(ranges: dict[str, dict[str, int | None]]) -> bool:
    return "gpu" in ranges and all(span["max_mhz"] and span["min_mhz"] == span["max_mhz"] for span in ranges.values())


def are_locked() -> bool:
    return all_pinned(read_clocks())


def has_unit() -> bool:
    return systemd.unit_text(UNIT) is not None


def are_locked_at_boot() -> bool:
    return has_unit() and systemd.is_enabled(UNIT)


def unit_is_outdated() -> bool:
    return systemd.unit_text(UNIT) not in (None, UNIT_TEXT)


def can_restore() -> bool:
    return _SAVED.exists()


def jetson_clocks(*arguments: str) -> Completed:
    return run([_TOOL, *arguments], env={"HOME": _HOME})


def _not_locked(done: Completed) -> FleetError:
    return FleetError(
        f"jetson_clocks did not lock the clocks ({done.describe()}). Check that it runs as root; "
        "if the GPU has no node in /sys/class/devfreq, reboot the board.",
        Cause.CLOCKS,
    )


def lock() -> None:
    """Lock all the clocks, or leave none locked."""
    if not are_locked() and not can_restore():
        done = jetson_clocks("--store", str(_SAVED))
        if done.status:
            _SAVED.unlink(missing_ok=True)  # the file lists only the CPUs
            raise _not_locked(done)
    done = jetson_clocks()
    if not are_locked():
        with tolerating(Cause.CLOCKS):
            restore()
        raise _not_locked(done)


def _still_locked() -> list[str]:
    """The files of the minimum frequencies that are at their maximum now, but were below it when they were saved."""
    stuck = []
    for stem, saved_minimum in re.findall(r"^(/\S+)min_freq:(\d+)\s*$", read_text(_SAVED) or "", re.MULTILINE):
        minimum = read_number(f"{stem}min_freq")
        maximum = read_number(f"{stem}max_freq")
        if maximum and int(saved_minimum) < maximum and minimum == maximum:
            stuck.append(f"{stem}min_freq")
    return stuck


def restore() -> None:
    if not can_restore():
        raise FleetError(
            "Something else locked the clocks, so there are no saved ones to go back to. Reboot to unlock them.",
            Cause.CLOCKS,
        )
    _FAN_NOTE.unlink(missing_ok=True)
    fan_ran = systemd.is_running(FAN_SERVICE)
    done = jetson_clocks("--restore", str(_SAVED))
    if fan_ran and not systemd.is_running(FAN_SERVICE):  # later versions of the script may keep their note elsewhere
        systemd.control("start", [FAN_SERVICE])
    if stuck := _still_locked():
        raise FleetError(
            f"jetson_clocks did not restore {stuck[0]} ({done.describe()}). Reboot the board.", Cause.CLOCKS
        )
    _SAVED.unlink()


class ClockState(NamedTuple):
    locked: bool
    persistent: bool


def arrange(wanted: ClockState, *, check_mode: bool = False) -> ClockState:
    """Bring the clocks into the wanted state, and return the state that they had."""
    # Saved clocks mean that some may be locked, though not all are.
    before = ClockState(
        locked=are_locked() or (can_restore() and not wanted.locked),
        persistent=systemd.is_installed(UNIT, UNIT_TEXT) if wanted.persistent else has_unit(),
    )
    if check_mode:
        return before
    if not wanted.persistent:
        systemd.uninstall(UNIT)
    if wanted.locked and not before.locked:
        lock()
    elif before.locked and not wanted.locked:
        restore()
    if wanted.persistent:
        systemd.install(UNIT, UNIT_TEXT)
    return before
