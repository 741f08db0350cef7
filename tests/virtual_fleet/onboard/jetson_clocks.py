"""jetson_clocks: raises each clock's minimum to its maximum. There is no way back but --restore or a reboot."""

from __future__ import annotations

import os
import sys

from . import nvpmodel, state
from .state import read, write
from .sysfs import CPU, EMC, FAN, active_tpcs


def _online() -> list[int]:
    return [core for core in range(state.profile().board.cores) if read(f"{CPU}/cpu{core}/online") == "1"]


def _locked_values() -> dict[str, str]:
    values = {f"{EMC}/mrq_rate_locked": "1"}
    stems = [f"{CPU}/cpu{core}/cpufreq/scaling_" for core in _online()]
    for stem in stems + [f"/sys/class/devfreq/{name}/" for name in state.profile().board.soc.devfreq]:
        values[stem + "min_freq"] = read(stem + "max_freq")
    values.update({f"{CPU}/cpu{core}/cpuidle/state{idle}/disable": "1" for core in _online() for idle in (0, 1)})
    return values


def _set(values: dict[str, str]) -> None:
    for path, value in values.items():
        if path.endswith("min_freq"):
            value = str(min(int(value), int(read(path.replace("min_freq", "max_freq")))))
            write(path.replace("min_freq", "cur_freq"), value)
        write(path, value)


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
    return 0


def main(args: list[str]) -> int:
    if os.geteuid():
        print("Error: Run this script(/usr/bin/jetson_clocks) as a root user")
        return 1
    action = args[0] if args else ""
    path = args[1] if len(args) > 1 else os.environ.get("HOME", "") + "/.jetsonclocks_conf.txt"
    if action == "--show":
        _show()
    elif action == "--store":
        return _store(path)
    elif action == "--restore":
        if not os.path.isfile(path):
            print(f"Error: {path} file not found !")
            return 1
        _set(dict(line.rsplit(":", 1) for line in read(path).splitlines() if line.startswith("/sys/") and ":" in line))
    elif action in ("", "--fan"):
        _set({**_locked_values(), **({f"{FAN}/pwm1": "255"} if action else {})})
        if state.profile().board.soc.name == "tegra264":
            print("Enabled Legacy persistence mode for GPU 00000000:01:00.0.\nAll done.")
    else:
        print("Usage: jetson_clocks [--help | --show | --fan | --store [file] | --restore [file]]")
        return int(action != "--help")
    return 0
