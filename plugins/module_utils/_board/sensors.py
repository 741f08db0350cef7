# GNU General Public License v3.0+ (see COPYING)
"""Memory, heat, power, load, and what the board knows of its boot."""

from __future__ import annotations

import re
import time
from pathlib import Path
from typing import Mapping

from .._system.files import read_number, read_text
from .._system.process import run

_MEMORY = {"MemTotal": "total_mib", "MemAvailable": "available_mib", "SwapTotal": "swap_mib"}
_GPU_LOAD = ("/sys/devices/platform/gpu.0/load", "/sys/devices/gpu.0/load")
_INPUT_RAIL = "VDD_IN"
_RAILS_NOT_ADDED = ("NC", "VDDQ_VDD2_1V8AO")  # not connected, and a part of VIN_SYS_5V0
_ZONE_IS_OFF = -200_000


def boot_id() -> str:
    return (read_text("/proc/sys/kernel/random/boot_id") or "").strip()


def uptime() -> float:
    return round(time.monotonic(), 2)


def seconds_since_boot() -> float:
    """Unlike ``uptime``, this clock goes on while the board is suspended."""
    return round(time.clock_gettime(time.CLOCK_BOOTTIME), 2)


def memory() -> dict[str, int]:
    rows = dict(re.findall(r"^(\w+):\s+(\d+)", read_text("/proc/meminfo") or "", re.MULTILINE))
    return {name: int(rows.get(row, 0)) // 1024 for row, name in _MEMORY.items()}


def temperatures(root: Path = Path("/sys/class/thermal")) -> dict[str, float]:
    """Degrees by zone, without the zones that are off and the PMIC, which reports a constant."""
    zones = {}
    for zone in sorted(root.glob("thermal_zone*")):
        name = re.sub(r"[-_]therm(al)?$", "", (read_text(zone / "type") or "").strip().lower())
        value = read_number(zone / "temp")
        if name and value is not None and value > _ZONE_IS_OFF and not name.startswith("pmic"):
            zones[name] = value / 1000
    return zones


def _monitors(name: str) -> list[Path]:
    return [node for node in Path("/sys/class/hwmon").glob("*") if (read_text(node / "name") or "").strip() == name]


def rail_milliwatts() -> dict[str, int]:
    rails = {}
    labels = [label for node in _monitors("ina3221") for label in node.glob("in[1-3]_label")]
    for label in labels:
        channel = label.name[len("in") : -len("_label")]
        millivolts = read_number(label.with_name(f"in{channel}_input"))
        milliamps = read_number(label.with_name(f"curr{channel}_input"))
        if millivolts is not None and milliamps is not None:
            name = (read_text(label) or channel).strip()
            rails[name] = millivolts * milliamps // 1000
    return rails


def module_milliwatts(rails: Mapping[str, int]) -> int | None:
    """An AGX has no rail for its whole input, so there the rails are added up."""
    if _INPUT_RAIL in rails:
        return rails[_INPUT_RAIL]
    return sum(milliwatts for name, milliwatts in rails.items() if name not in _RAILS_NOT_ADDED) or None


def over_current_events() -> int | None:
    counts = [read_number(path) or 0 for node in _monitors("soctherm_oc") for path in node.glob("oc*_event_cnt")]
    return sum(counts) if counts else None


def gpu_load_percent() -> int | None:
    return next((load // 10 for load in map(read_number, _GPU_LOAD) if load is not None), None)


def parse_reset_source(dmesg: str) -> str | None:
    match = re.search(r"PMC reset source: (\w+)", dmesg)
    return match[1] if match else None


def reset_reason() -> str | None:
    """Why the board last started, in the words of its power management controller."""
    platform = Path("/sys/devices/platform")
    paths = [*platform.glob("*pmc*/reset_reason"), *platform.glob("bus@*/*pmc*/reset_reason")]
    if paths:
        return (read_text(paths[0]) or "").strip() or None
    return parse_reset_source(run(["dmesg"]).output)
