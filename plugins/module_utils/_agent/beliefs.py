# GNU General Public License v3.0+ (see COPYING)
"""Try what the collection believes of a board. Each trial tells what it saw, or raises what it missed."""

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


class _NotTried(Exception):
    pass


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise FleetError(otherwise, Cause.BELIEF)


def _module() -> str:
    board = detection.read_board()
    said = " ".join(detection.read_device_tree("compatible").split("\0")).strip()
    _require(board and board.dla_cores is not None and board.compute_capability, f"no known module in {said!r}")
    return f"{board and board.module}, from {said!r}"


def _release() -> str:
    l4t = detection.parse_l4t(read_text("/etc/nv_tegra_release") or "")
    _require(l4t, "/etc/nv_tegra_release names no release")
    if core := installed_packages().get("nvidia-l4t-core"):
        _require(upstream_version(core.version) == l4t, f"L4T is {l4t}, and nvidia-l4t-core {core.version}")
    _require(detection.jetpack_of(l4t), f"L4T {l4t} belongs to no JetPack that is known")
    return f"L4T {l4t} is JetPack {detection.jetpack_of(l4t)}"


def _modes() -> str:
    modes, now = {mode.id: mode.name for mode in power.read_modes()}, power.read_mode()
    _require(modes, "/etc/nvpmodel.conf lists no modes")
    _require(
        now and modes.get(now.id) == now.name, f"nvpmodel -q names none of them: {run([power.NVPMODEL, '-q']).tail()}"
    )
    return f"{now and now.name}, of {', '.join(modes.values())}"


def _mask() -> str:
    now, text = power.read_mode(), power.read_mask_file()
    expected = next((mode.gpu_mask for mode in power.read_modes() if now and mode.id == now.id), None)
    _require(text, "no file tells the GPU's power-gating mask")
    _require(parse_mask(text) in (expected, None), f"the GPU's mask is {text.strip()}, and its mode's {expected}")
    return f"{parse_mask(text) or 'not set yet'}, and its mode's is {expected}"


def _clocks() -> str:
    ranges = clocks.read_clocks()
    _require("gpu" in ranges, "the GPU has no node in /sys/class/devfreq")
    _require("cpu0" in ranges and all(all(span.values()) for span in ranges.values()), f"sysfs gives only {ranges}")
    shown = re.search(
        r"^(?:GPU|gpu-gpc-0) MinFreq=\d+ MaxFreq=(\d+)", clocks.jetson_clocks("--show").output, re.MULTILINE
    )
    _require(shown and int(shown[1]) // 10**6 == ranges["gpu"]["max_mhz"], "jetson_clocks --show and sysfs disagree")
    return f"{len(ranges) - 1} CPUs, and the GPU at up to {ranges['gpu']['max_mhz']} MHz"


def _locking() -> str:
    if clocks.are_locked() or clocks.can_restore():
        raise _NotTried("the clocks are locked, and stay so")
    before, fan = clocks.read_clocks(), systemd.is_running(clocks.FAN_SERVICE)
    clocks.lock()
    clocks.restore()
    _require(clocks.read_clocks() == before, f"the clocks were {before}, and came back as {clocks.read_clocks()}")
    _require(
        systemd.is_running(clocks.FAN_SERVICE) == fan, f"it {'stopped' if fan else 'started'} {clocks.FAN_SERVICE}"
    )
    return "jetson_clocks locks them and restores them"


def _temperatures() -> str:
    zones = sensors.temperatures()
    _require(zones, "no thermal zone can be read")
    _require(all(int(each) in _PLAUSIBLE_DEGREES for each in zones.values()), f"these are no degrees: {zones}")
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
    found, l4t = find_installation(options, packages, is_jetson=True), read_l4t(packages)
    if not found:
        raise _NotTried("TensorRT is not installed. Run provision, then this again")
    builder = builder_of(found)
    builder.require_working()
    _require(not found.warnings, " ".join(found.warnings))
    if found.packaged:
        banner = parse_banner(run([*found.command, "--help"]).output)
        _require(banner and agree(banner, found.version), f"trtexec says it is {banner}, and dpkg {found.version}")
        support.require_supported(version_tuple(found.version), l4t)
    return f"TensorRT {found.version} loads and opens the GPU"


def _trial(name: str, attempt: Callable[[], str]) -> Belief:
    try:
        return Belief(name, Finding.HELD, attempt())
    except _NotTried as why:
        return Belief(name, Finding.NOT_TRIED, str(why))
    except (FleetError, OSError) as error:
        return Belief(name, Finding.NOT_HELD, explain(error).message)


def try_beliefs(options: Options, hands_off: str | None) -> list[Belief]:
    """``hands_off`` is why nothing may be changed now, even for a moment."""

    def locking() -> str:
        if hands_off:
            raise _NotTried(hands_off)
        return _locking()

    trials = {
        "identity.module": _module,
        "identity.release": _release,
        "modes.query": _modes,
        "modes.gpu_mask": _mask,
        "clocks.read": _clocks,
        "clocks.lock": locking,
        "sensors.temperature": _temperatures,
        "sensors.power": _rails,
        "sensors.reset_reason": _reset_reason,
        "tensorrt.library": lambda: _library(options),
    }
    return [_trial(name, attempt) for name, attempt in trials.items()]
