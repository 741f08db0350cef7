# GNU General Public License v3.0+ (see COPYING)
"""jetson_clocks. Its exit status proves nothing, so the state is read from sysfs, which needs no root."""

from __future__ import annotations

from pathlib import Path

from .._errors import Cause, FleetError
from .._system import systemd
from .._system.files import read_number, read_text
from .._system.process import run

_TOOL = "/usr/bin/jetson_clocks"
# In /run, since a reboot unlocks the clocks and so outdates the file.
_SAVED = Path("/run/edgefleet-clocks.conf")
_GPU_NODES = ("*.gpu", "*.gv11b", "*.ga10b", "*.gp10b", "gpu-gpc-*")

# Not jetson_clocks.service, which may be masked, and not after jtop.service, which makes a cycle.
UNIT = "edgefleet-clocks.service"
UNIT_TEXT = f"""\
[Unit]
Description=Lock the Jetson's clocks
After=nvpmodel.service

[Service]
Type=oneshot
RemainAfterExit=yes
Environment=HOME=/root
ExecStart=-{_TOOL} --store {_SAVED}
ExecStart={_TOOL}

[Install]
WantedBy=multi-user.target
"""


def parse_cpu_list(text: str) -> list[int]:
    spans = [span.split("-") for span in text.strip().split(",") if span]
    return [cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)]


def read_clocks() -> dict[str, dict[str, int | None]]:
    """The allowed range, in MHz, of every online CPU and of the GPU."""
    cpus = Path("/sys/devices/system/cpu")
    sources = {
        f"cpu{cpu}": (f"{cpus}/cpu{cpu}/cpufreq/scaling_", 1000)
        for cpu in parse_cpu_list(read_text(cpus / "online") or "")
    }
    for node in [node for pattern in _GPU_NODES for node in Path("/sys/class/devfreq").glob(pattern)][:1]:
        sources["gpu"] = (f"{node}/", 1_000_000)
    return {
        name: {f"{end}_mhz": (read_number(f"{start}{end}_freq") or 0) // per_mhz or None for end in ("min", "max")}
        for name, (start, per_mhz) in sources.items()
    }


def all_pinned(ranges: dict[str, dict[str, int | None]]) -> bool:
    return "gpu" in ranges and all(span["max_mhz"] and span["min_mhz"] == span["max_mhz"] for span in ranges.values())


def are_locked() -> bool:
    return all_pinned(read_clocks())


def has_unit() -> bool:
    return systemd.unit_text(UNIT) is not None


def lock_at_boot() -> bool:
    return systemd.is_installed(UNIT, UNIT_TEXT)


def can_restore() -> bool:
    return _SAVED.exists()


def lock() -> None:
    if not are_locked() and not can_restore():
        run([_TOOL, "--store", str(_SAVED)])
    done = run([_TOOL])
    if not are_locked():
        raise FleetError(
            f"jetson_clocks did not lock the clocks ({done.describe()}). Check that it runs as root; "
            "if the GPU has no node in /sys/class/devfreq, reboot the board.",
            Cause.CLOCKS,
        )


def restore() -> None:
    if not can_restore():
        raise FleetError(
            "Something else locked the clocks, so there are no saved ones to go back to. Reboot to unlock them.",
            Cause.CLOCKS,
        )
    done = run([_TOOL, "--restore", str(_SAVED)])
    if done.status:
        raise FleetError(
            f"jetson_clocks did not restore the clocks ({done.describe()}). Reboot the board.", Cause.CLOCKS
        )
    _SAVED.unlink()
