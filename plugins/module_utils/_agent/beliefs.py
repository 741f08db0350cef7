# GNU General Public License v3.0+ (see COPYING)
"""Try what the collection believes of a board. Each trial returns what it saw, or raises what it missed."""

from __future__ import annotations

import re
from typing import Callable

from .._board import clocks, detection, power, sensors
from .._board.facts import read_l4t
from .._board.modes import parse_mask
from .._builders.choice import builder_of
from .._contract.belief import Belief, Finding
from .._contract.order import Options
from .._engines.attempt import ORDINARY_RESETS
from .._errors import Cause, FleetError, explain
from .._system import systemd
from .._system.dpkg import installed_packages, upstream_version
from .._system.files import read_text
from .._system.process import run
from .._tensorrt import support
from .._tensorrt.installation import agree, find_installation, parse_banner, version_tuple

_PLAUSIBLE_DEGREES = range(-40, 126)
_OTHER_RESETS = re.compile(r"WDT|THERM|^VMON_|^SENSOR$|^AOTAG$")
_GPU_MAX_HERTZ = re.compile(r"^(?:GPU|gpu-gpc-0) MinFreq=\d+ MaxFreq=(\d+)", re.MULTILINE)


class _NotTried(Exception):
    pass


def _disproved(message: str) -> FleetError:
    return FleetError(message, Cause.BELIEF)


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise _disproved(otherwise)


def _module() -> str:
    board = detection.read_board()
    compatible = detection.read_device_tree("compatible").replace("\0", " ").strip()
    if not (board and board.dla_cores is not None and board.compute_capability):
        raise _disproved(f"no known module in {compatible!r}")
    return f"{board.module}, from {compatible!r}"


def _l4t_release() -> str:
    l4t = detection.parse_l4t(read_text("/etc/nv_tegra_release") or "")
    _require(l4t, "/etc/nv_tegra_release names no release")
    if core := installed_packages().get("nvidia-l4t-core"):
        _require(upstream_version(core.version) == l4t, f"L4T is {l4t}, and nvidia-l4t-core {core.version}")
    jetpack = detection.jetpack_of(l4t)
    _require(jetpack, f"L4T {l4t} belongs to no JetPack that is known")
    return f"L4T {l4t} is JetPack {jetpack}"


def _modes() -> str:
    names = {mode.id: mode.name for mode in power.read_modes()}
    current = power.read_mode()
    _require(names, "/etc/nvpmodel.conf lists no modes")
    query = run([power.NVPMODEL, "-q"])
    if not current or names.get(current.id) != current.name:
        raise _disproved(f"nvpmodel -q names none of them: {query.tail()}")
    return f"{current.name}, of {', '.join(names.values())}"


def _gpu_mask() -> str:
    current = power.read_mode()
    text = power.read_mask_file()
    expected = next((mode.gpu_mask for mode in power.read_modes() if current and mode.id == current.id), None)
    _require(text, "no file tells the GPU's power-gating mask")
    mask = parse_mask(text)
    _require(mask in (expected, None), f"the GPU's mask is {text.strip()}, and its mode's {expected}")
    shown = mask or "not set yet"
    return f"{shown}, and its mode's is {expected}"


def _clocks() -> str:
    ranges = clocks.read_clocks()
    _require("gpu" in ranges, "the GPU has no node in /sys/class/devfreq")
    are_complete = all(all(span.values()) for span in ranges.values())
    _require("cpu0" in ranges and are_complete, f"sysfs gives only {ranges}")
    gpu_mhz = ranges["gpu"]["max_mhz"]
    shown = _GPU_MAX_HERTZ.search(clocks.jetson_clocks("--show").output)
    _require(shown and int(shown[1]) // 10**6 == gpu_mhz, "jetson_clocks --show and sysfs disagree")
    return f"{len(ranges) - 1} CPUs, and the GPU at up to {gpu_mhz} MHz"


def _locking(hands_off: str | None) -> str:
    if hands_off:
        raise _NotTried(hands_off)
    if clocks.are_locked() or clocks.can_restore():
        raise _NotTried("the clocks are locked, and stay so")
    before = clocks.read_clocks()
    fan_ran = systemd.is_running(clocks.FAN_SERVICE)
    clocks.lock()
    clocks.restore()
    after = clocks.read_clocks()
    _require(after == before, f"the clocks were {before}, and came back as {after}")
    if systemd.is_running(clocks.FAN_SERVICE) != fan_ran:
        verb = "stopped" if fan_ran else "started"
        raise _disproved(f"it {verb} {clocks.FAN_SERVICE}")
    return "jetson_clocks locks them and restores them"


def _temperatures() -> str:
    zones = sensors.temperatures()
    _require(zones, "no thermal zone can be read")
    _require(all(int(degrees) in _PLAUSIBLE_DEGREES for degrees in zones.values()), f"these are no degrees: {zones}")
    return f"{len(zones)} zones, the hottest at {max(zones.values()):.0f} C"


def _rails() -> str:
    rails = sensors.rail_milliwatts()
    _require(any(rails.values()), "no INA3221 tells any power")
    return ", ".join(f"{name} {milliwatts} mW" for name, milliwatts in rails.items())


def _reset_reason() -> str:
    reason = sensors.reset_reason()
    _require(reason, "neither sysfs nor dmesg tells why it last started")
    _require(reason in ORDINARY_RESETS or _OTHER_RESETS.search(reason or ""), f"{reason} is no reason that is known")
    return f"it last started for {reason}"


def _library(options: Options) -> str:
    packages = installed_packages()
    tensorrt = find_installation(options, packages, is_jetson=True)
    l4t = read_l4t(packages)
    if not tensorrt:
        raise _NotTried("TensorRT is not installed. Run provision, then this again")
    builder_of(tensorrt).require_working()
    _require(not tensorrt.warnings, " ".join(tensorrt.warnings))
    if tensorrt.packaged:
        banner = parse_banner(run([*tensorrt.command, "--help"]).output)
        _require(
            banner and agree(banner, tensorrt.version), f"trtexec says it is {banner}, and dpkg {tensorrt.version}"
        )
        support.require_supported(version_tuple(tensorrt.version), l4t)
    return f"TensorRT {tensorrt.version} loads and opens the GPU"


def _trial(name: str, attempt: Callable[[], str]) -> Belief:
    try:
        return Belief(name, Finding.HELD, attempt())
    except _NotTried as why:
        return Belief(name, Finding.NOT_TRIED, str(why))
    except (FleetError, OSError) as error:
        return Belief(name, Finding.NOT_HELD, explain(error).message)


def try_beliefs(options: Options, hands_off: str | None) -> list[Belief]:
    """``hands_off`` is why nothing may be changed now, even for a moment."""
    trials = {
        "identity.module": _module,
        "identity.release": _l4t_release,
        "modes.query": _modes,
        "modes.gpu_mask": _gpu_mask,
        "clocks.read": _clocks,
        "clocks.lock": lambda: _locking(hands_off),
        "sensors.temperature": _temperatures,
        "sensors.power": _rails,
        "sensors.reset_reason": _reset_reason,
        "tensorrt.library": lambda: _library(options),
    }
    return [_trial(name, attempt) for name, attempt in trials.items()]
