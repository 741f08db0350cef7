"""A Jetson's /sys, as plain files."""

from __future__ import annotations

import os

from . import state
from .state import write

CPU = "/sys/devices/system/cpu"
EMC = "/sys/kernel/debug/bpmp/debug/clk/emc"
INA3221 = "/sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon1"
SECOND_INA3221 = "/sys/bus/i2c/drivers/ina3221/1-0041/hwmon/hwmon3"
OVER_CURRENT = "/sys/devices/platform/soctherm-oc-event/hwmon/hwmon2"
DEVFREQ_TO_COME = "/sys/class/.devfreq"  # until the GPU's driver has loaded
FAN = "/sys/devices/platform/pwm-fan/hwmon/hwmon0"


def _write_all(directory: str, **values: object) -> None:
    for name, value in values.items():
        write(f"{directory}/{name}", value)


def populate(reset_reason: str) -> None:
    profile = state.profile()
    board, soc = profile.board, profile.board.soc
    tree = "/sys/firmware/devicetree/base"
    write(f"{tree}/model", board.model, end="\0")
    write(f"{tree}/compatible", f"nvidia,{board.carrier}\0nvidia,{board.part}\0nvidia,{soc.name}", end="\0")
    write(f"{tree}/serial-number", f"14210000{state.read(state.STATE + '/port')}", end="\0")

    _write_all(CPU, present=f"0-{board.cores - 1}", possible=f"0-{board.cores - 1}")
    for core in range(board.cores):
        write(f"{CPU}/cpu{core}/online", 1)
        _write_all(
            f"{CPU}/cpu{core}/cpufreq",
            scaling_governor="schedutil",
            scaling_min_freq=soc.cpu_min,
            scaling_cur_freq=soc.cpu_min,
            scaling_max_freq=board.cpu_max,
            cpuinfo_max_freq=board.cpu_max,
        )
        for idle in (0, 1):
            write(f"{CPU}/cpu{core}/cpuidle/state{idle}/disable", 0)
    os.makedirs("/sys/class/devfreq")
    for name in soc.devfreq if state.fault("no-gpu-devfreq") is None else []:
        _write_all(f"/sys/class/devfreq/{name}", min_freq=soc.gpu_min, cur_freq=soc.gpu_min, max_freq=board.gpu_max)
    write(f"{EMC}/mrq_rate_locked", 0)
    os.chmod("/sys/kernel/debug", 0o700)
    if soc.name == "tegra234":
        write(f"{soc.gpu_dir}/fbp_pg_mask", 0 if board.cores == 12 else 2)
    if soc.pmc:
        _write_all(soc.pmc, reset_reason=reset_reason, reset_level="L0" if reset_reason == "SYS_RESET_N" else "L1")

    _write_all(FAN, name="pwmfan", pwm1=60)
    _write_all(INA3221, name="ina3221", in7_label="sum of shunt voltages", in7_input=1400)
    _write_all(OVER_CURRENT, name="soctherm_oc", oc1_event_cnt=0, oc2_event_cnt=0, oc3_event_cnt=0)
    for directory in ("/sys/class/hwmon", "/sys/class/thermal", "/sys/fs/pstore"):
        os.makedirs(directory)
    monitors = [FAN, INA3221, OVER_CURRENT]
    if board.rails[3:]:
        _write_all(SECOND_INA3221, name="ina3221")
        monitors.append(SECOND_INA3221)
    for directory in monitors:
        os.symlink(directory.replace("/sys", "../..", 1), f"/sys/class/hwmon/{os.path.basename(directory)}")
    for index, zone in enumerate(soc.zones):
        write(f"/sys/devices/virtual/thermal/thermal_zone{index}/type", zone)
        os.symlink(f"../../devices/virtual/thermal/thermal_zone{index}", f"/sys/class/thermal/thermal_zone{index}")
    if "WDT" in reset_reason:
        write("/sys/fs/pstore/console-ramoops-0", "[    0.000000] Booting Linux on physical CPU 0x0000000000")
    update_sensors()


def update_sensors() -> None:
    board = state.profile().board
    hot, busy = state.fault("hot") is not None, state.fault("gpu-busy") is not None
    for index, zone in enumerate(board.soc.zones):
        path = f"/sys/class/thermal/thermal_zone{index}/temp"
        if zone.startswith("cv"):
            # A powered-down zone answers a read with EAGAIN. A directory is the nearest plain thing: it fails too.
            os.makedirs(path, exist_ok=True)
        else:
            write(path, (101000 if hot else 49000) - (0 if zone.startswith("tj") else 125 * (index + 1)))
    if board.soc.gpu_dir:
        write(f"{board.soc.gpu_dir}/load", 987 if busy else 0)
    for index, (rail, milliamps) in enumerate(zip(board.rails, (1000, 120, 280, 0, 100, 0), strict=False)):
        monitor, channel = INA3221 if index < 3 else SECOND_INA3221, index % 3 + 1
        write(f"{monitor}/in{channel}_label", rail)
        write(f"{monitor}/in{channel}_input", 5072)
        write(f"{monitor}/curr{channel}_input", milliamps + (1200 if busy and index < 2 else 0))


def gpu_mask() -> int:
    return int(state.read(state.profile().board.soc.mask_file).rpartition("=")[2])


def active_tpcs() -> int:
    soc = state.profile().board.soc
    if soc.mask_prefix:
        return 6 if gpu_mask() == 17353 else int(soc.tpcs)
    return int(soc.tpcs - bin(gpu_mask()).count("1"))
