"""jetson_clocks: raises each clock's minimum to its maximum. Neither its exit status nor its errors tell the result."""

from __future__ import annotations

import os
import sys

from . import nvpmodel, state
from .bus import request
from .state import read, write
from .sysfs import CPU, EMC, FAN, active_tpcs

FAN_SERVICE = "nvfancontrol.service"
NO_GPU = "Error! GPU frequency scaling not supported!"


def _online() -> list[int]:
    return [core for core in range(state.profile().board.cores) if read(f"{CPU}/cpu{core}/online") == "1"]


def _has_gpu() -> bool:
    return bool(os.listdir("/sys/class/devfreq"))


def _locked_values() -> dict[str, str]:
    """The CPUs come first. Without a GPU node the script gets no further."""
    values = {f"{CPU}/cpu{core}/cpuidle/state{idle}/disable": "1" for core in _online() for idle in (0, 1)}
    stems = [f"{CPU}/cpu{core}/cpufreq/scaling_" for core in _online()]
    for stem in stems + [f"/sys/class/devfreq/{name}/" for name in os.listdir("/sys/class/devfreq")]:
        values[stem + "min_freq"] = read(stem + "max_freq")
    return {**values, **({f"{EMC}/mrq_rate_locked": "1"} if _has_gpu() else {})}


def _set(values: dict[str, str], complaint: str) -> None:
    for path, value in values.items():
        if "devfreq" in path and state.fault("clock-writes-fail") is not None:
            print(complaint.format(path))
            continue
        if path.endswith("min_freq"):
            value = str(min(int(value), int(read(path.replace("min_freq", "max_freq")))))
            write(path.replace("min_freq", "cur_freq"), value)
        write(path, value)


def _at_home(name: str) -> str:
    return f"{os.environ.get('HOME', '')}/.jetsonclocks_{name}.txt"


def _range(stem: str) -> str:
    return f"MinFreq={read(stem + 'min_freq')} MaxFreq={read(stem + 'max_freq')} CurrentFreq={read(stem + 'cur_freq')}"


def _show() -> None:
    profile = state.profile()
    board, soc, major = profile.board, profile.board.soc, profile.release.major
    print(f"SOC family:{soc.name}  Machine:{board.model}")
    print(f"Online CPUs: {read(CPU + '/online')}" + (f", Offline CPUs: {read(CPU + '/offline')}" * (major >= 38)))
    for core in _online() if major >= 38 else range(board.cores):
        here = f"{CPU}/cpu{core}"
        label = f"cpu{core}:".ljust(6 if major >= 36 else 0) + f" Online={read(here + '/online')}" * (major < 38)
        wfi, deep = (1 - int(read(f"{here}/cpuidle/state{idle}/disable")) for idle in (0, 1))
        clocks = _range(here + "/cpufreq/scaling_")
        print(f"{label} Governor=schedutil {clocks} IdleStates: WFI={wfi} {soc.idle}={deep} ")
    if not _has_gpu():
        return
    for name in soc.devfreq:
        print(name if len(soc.devfreq) > 1 else "GPU", _range(f"/sys/class/devfreq/{name}/"))
    if soc.name == "tegra234":
        print(f"Active GPU TPCs: {active_tpcs()}")
    locked = int(read(f"{EMC}/mrq_rate_locked"))
    low, high = soc.emc
    row = f"EMC MinFreq={high if locked and major >= 39 else low} MaxFreq={high}"
    print(f"{row} CurrentFreq={high if locked else 665600000}" + f" FreqOverride={locked}" * (major < 39))
    pwm = read(f"{FAN}/pwm1")
    control = "control=active" if major < 36 else f"Control={'disabled' if pwm == '255' else 'nvfancontrol'}"
    print(f"FAN Dynamic Speed {control} hwmon0_pwm1={pwm}")
    if major >= 38:
        print(f"FAN Dynamic Speed {control} hwmon0_pwm1_enable=1")
    conf = nvpmodel.Conf(nvpmodel.CONF)
    mode = conf.saved_mode()
    print("NVPM WARN: power mode is not set!" if mode is None else f"NV Power Mode: {conf.names[mode]}")


def _store(path: str) -> int:
    if os.path.exists(path):
        print(f"File {path} already exists. Can I overwrite it? Y/N:", flush=True)
        if not sys.stdin or sys.stdin.readline().strip() not in ("Y", "y"):
            return 1
    try:
        with open(path, "w") as file:
            file.writelines(f"{knob}:{read(knob)}\n" for knob in _locked_values())
    except OSError as error:
        raise SystemExit(f"/usr/bin/jetson_clocks: {path}: {error.strerror}") from None
    if _has_gpu():
        write(_at_home("fan"), request("show", FAN_SERVICE)["ActiveState"])
    return 0


def _restore(path: str) -> int:
    if not os.path.isfile(path):
        print(f"Error: {path} file not found !")
        return 1
    rows = [line.rpartition(":") for line in read(path).splitlines() if line.startswith("/sys/")]
    _set({knob: value for knob, _, value in rows}, "Error: Failed to restore {}")
    if os.path.exists(_at_home("fan")):
        request("start" if read(_at_home("fan")) == "active" else "stop", FAN_SERVICE)
    if state.profile().release.major == 39:  # a step that is meant for Thor
        lines = [f"cannot open {_at_home('gpu_rm')}", "/power/control: No such file or directory"]
        print(*lines, "Invalid persistence mode: 2", sep="\n", file=sys.stderr)
    return 0


def _lock(*, with_fan: bool) -> None:
    _set(_locked_values(), "Error: Failed to max GPU frequency!")
    if with_fan and _has_gpu():
        request("stop", FAN_SERVICE)
        write(f"{FAN}/pwm1", 255)
    if state.profile().board.soc.name == "tegra264":
        print("Enabled Legacy persistence mode for GPU 00000000:01:00.0.\nAll done.")


def main(args: list[str]) -> int:
    if os.geteuid():
        print("Error: Run this script(/usr/bin/jetson_clocks) as a root user")
        return 1
    action = args[0] if args else ""
    path = args[1] if len(args) > 1 else _at_home("conf")
    if action == "--restore":
        return _restore(path)
    if action == "--show":
        _show()
    elif action == "--store":
        if _store(path):
            return 1
    elif action in ("", "--fan"):
        _lock(with_fan=bool(action))
    else:
        print("Usage: jetson_clocks [--help | --show | --fan | --store [file] | --restore [file]]")
        return 0
    if not _has_gpu():
        print(NO_GPU)
    return int(not _has_gpu())
