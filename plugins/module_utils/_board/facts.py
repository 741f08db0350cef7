# GNU General Public License v3.0+ (see COPYING)
"""Everything that `jetson_facts` tells."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Mapping

from .._system.dpkg import Package, upstream_version
from .._system.files import MIB, free_bytes, read_text
from .._tensorrt.installation import packaged_version, trtexec_path
from . import clocks, power, sensors
from .detection import Board, jetpack_of, parse_l4t, read_board, read_device_tree


def _cuda(packages: Mapping[str, Package]) -> str | None:
    """CUDA's version, from the runtime's package: TensorRT's own +cuda suffix names what it was built with."""
    suffixes = [name.split("-")[2:] for name in packages if name.startswith("cuda-cudart-")]
    versions = [tuple(map(int, parts)) for parts in suffixes if all(part.isdecimal() for part in parts)]
    return ".".join(map(str, max(versions))) if versions else None


def read_l4t(packages: Mapping[str, Package]) -> str | None:
    if l4t := parse_l4t(read_text("/etc/nv_tegra_release") or ""):
        return l4t
    core = packages.get("nvidia-l4t-core")
    return upstream_version(core.version) if core else None


def gather(packages: Mapping[str, Package], disk: Path = Path("/")) -> dict[str, Any]:
    board = read_board()
    l4t = read_l4t(packages)
    current_mode = power.read_mode() if board else None
    ranges = clocks.read_clocks() if board else {}
    return {
        "is_jetson": board is not None,
        **(board._asdict() if board else dict.fromkeys(Board._fields)),
        "model": read_device_tree("model").strip("\0\n ") or None,
        "l4t": l4t,
        "jetpack": jetpack_of(l4t),
        "cuda": _cuda(packages),
        "tensorrt": {"version": packaged_version(packages), "trtexec": trtexec_path()},
        "power_mode": {"id": current_mode.id, "name": current_mode.name} if current_mode else None,
        "power_modes": [mode.to_json(defaults=True) for mode in power.read_modes()],
        "gpu_mask": power.read_gpu_mask(),
        "clocks": ranges,
        "clocks_locked": clocks.all_pinned(ranges) if board else None,
        "clocks_locked_at_boot": clocks.are_locked_at_boot(),
        "memory": sensors.memory(),
        "disk": {"path": str(disk), "free_mib": free_bytes(disk) // MIB},
        "temperatures": sensors.temperatures(),
        "boot_id": sensors.boot_id(),
    }
