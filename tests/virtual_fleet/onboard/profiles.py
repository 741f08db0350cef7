"""The boards and releases that a device can be.

Names, ids, versions and masks follow published outputs. Clock caps are close.
"""

from __future__ import annotations

from types import SimpleNamespace as Row

# A mode is: name, online cores, CPU cap in kHz, GPU cap in Hz (-1 is uncapped), power-gating mask. Its id is its place.
NANO_MODES = [
    ("15W", 6, 1497600, 612000000, 240),
    ("25W", 6, 1344000, 918000000, 240),
    ("MAXN_SUPER", 6, -1, -1, 240),
    ("7W", 4, 960000, 408000000, 252),
]
NX_MODES = [
    ("MAXN_SUPER", 6, -1, -1, 240),
    ("10W", 4, 1190400, 612000000, 252),
    ("15W", 4, 1420800, 612000000, 252),
    ("20W", 6, 1497600, 408000000, 240),
    ("40W", 6, 1984000, 1173000000, 240),
]
AGX_MODES = [
    ("MAXN", 12, -1, -1, 0),
    ("MODE_15W", 4, 1113600, 408000000, 248),
    ("MODE_30W", 8, 1728000, 612000000, 240),
    ("MODE_50W", 12, 1497600, 816000000, 0),
]
XAVIER_MODES = [
    ("MODE_15W_2CORE", 2, 1907200, 1109250000, 1),
    ("MODE_15W_4CORE", 4, 1420800, 1109250000, 1),
    ("MODE_15W_6CORE", 6, 1420800, 1109250000, 1),
    ("MODE_10W_2CORE", 2, 1497600, 803250000, 1),
    ("MODE_10W_4CORE", 4, 1190400, 803250000, 1),
    ("MODE_10W_DESKTOP", 4, 1907200, 510000000, 1),
    ("MODE_20W_2CORE", 2, 1907200, 1109250000, 1),
    ("MODE_20W_4CORE", 4, 1420800, 1109250000, 1),
    ("MODE_20W_6CORE", 6, 1420800, 1109250000, 1),
]
THOR_MODES = [
    ("MAXN", 14, -1, -1, 512),
    ("120W", 14, 2601000, 1386000000, 512),
    ("90W", 12, 2601000, 1530000000, 17353),
    ("70W", 12, 1998000, 1530000000, 17353),
]

# fmt: off
# The names of a software reboot and of the CPU's watchdog.
RESETS = {"reboot": "MAINSWRST", "watchdog": "BCCPLEXWDT"}
ORIN = Row(
    name="tegra234", gpu="Orin", capability="8.7", tpcs=8, cpu="CPU_A78", idle="c7", cpu_min=729600,
    gpu_min=306000000, emc=(204000000, 3199000000), devfreq=["17000000.gpu"], gpu_dir="/sys/devices/platform/gpu.0",
    mask_file="/sys/devices/platform/gpu.0/tpc_pg_mask", pmc="/sys/devices/platform/bus@0/c360000.pmc",
    resets=RESETS, mask_prefix="",
    zones=[f"{zone}-thermal" for zone in ("cpu", "gpu", "cv0", "cv1", "cv2", "soc0", "soc1", "soc2", "tj")],
)
XAVIER = Row(
    name="tegra194", gpu="Xavier", capability="7.2", tpcs=4, cpu="CPU_DENVER", idle="c6", cpu_min=1190400,
    gpu_min=114750000, emc=(204000000, 1866000000), devfreq=["17000000.gv11b"], gpu_dir="/sys/devices/gpu.0",
    mask_file="/sys/devices/gpu.0/tpc_pg_mask", pmc="/sys/devices/platform/c360000.pmc",
    resets=RESETS, mask_prefix="",
    zones=["CPU-therm", "GPU-therm", "AUX-therm", "AO-therm", "PMIC-Die"],
)
THOR = Row(
    name="tegra264", gpu="NVIDIA Thor", capability="11.0", tpcs=10, cpu="CPU_AE", idle="cc7", cpu_min=972000,
    gpu_min=315000000, emc=(665600000, 4266000000), devfreq=["gpu-gpc-0", "gpu-nvd-0"], gpu_dir=None,
    mask_file="/opt/nvidia/l4t-gpusetup/gpu_pg_mask", pmc=None,
    resets={"reboot": "SW_MAIN", "watchdog": "BCCPLEX_WDT_POR"}, mask_prefix="gpu_pg_mask_param=",
    zones=[f"{zone}-thermal" for zone in ("tj", "gpu", "cpu", "soc012", "soc345")],
)

SMALL_RAILS = ["VDD_IN", "VDD_CPU_GPU_CV", "VDD_SOC"]
ORIN_NANO = Row(
    soc=ORIN, model="NVIDIA Jetson Orin Nano Engineering Reference Developer Kit Super", part="p3767-0005",
    carrier="p3768-0000+p3767-0005-super", conf="p3767_0003_super", config="jetson-orin-nano-devkit-super",
    ram_mib=7619, cores=6, cpu_max=1728000, gpu_max=1020000000, default_mode=1, rails=SMALL_RAILS,
)
ORIN_NX = Row(
    soc=ORIN, model="NVIDIA Jetson Orin NX Engineering Reference Developer Kit Super", part="p3767-0001",
    carrier="p3768-0000+p3767-0001-super", conf="p3767_0001_super", config="jetson-orin-nano-devkit-super",
    ram_mib=7619, cores=6, cpu_max=1984000, gpu_max=1173000000, default_mode=4, rails=SMALL_RAILS,
)
AGX_ORIN = Row(
    soc=ORIN, model="NVIDIA Jetson AGX Orin Developer Kit", part="p3701-0005",
    carrier="p3737-0000+p3701-0005", conf="p3701_0000", config="jetson-agx-orin-devkit",
    ram_mib=62840, cores=12, cpu_max=2201600, gpu_max=1300500000, default_mode=2,
    rails=["VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0", "NC", "VDDQ_VDD2_1V8AO", "NC"],
)
XAVIER_NX = Row(
    soc=XAVIER, model="NVIDIA Jetson Xavier NX Developer Kit", part="p3668-0000",
    carrier="p3509-0000+p3668-0000", conf="t194_p3668", config="jetson-xavier-nx-devkit",
    ram_mib=6854, cores=6, cpu_max=1907200, gpu_max=1109250000, default_mode=5, rails=SMALL_RAILS,
)
AGX_THOR = Row(
    soc=THOR, model="NVIDIA Jetson AGX Thor Developer Kit", part="p3834-0008",
    carrier="p4071-0000+p3834-0008", conf="p3834_0008", config="jetson-agx-thor-devkit",
    ram_mib=125772, cores=14, cpu_max=2601000, gpu_max=1575000000, default_mode=1,
    rails=["VDD_GPU", "VDD_CPU_SOC_MSS", "VIN_SYS_5V0"],
)

# `offers` is the TensorRT in the release's own apt suite, the stock one first. `elsewhere` is what other routes have,
# and `successor` a later suite that an owner may point apt at. `next_l4t` is what `apt upgrade` would bring.
# `jetpack` is the version of nvidia-jetpack, where a full install has it.
PLAIN: dict[str, object] = {"elsewhere": [], "successor": None, "jetpack": None, "pins_tensorrt": True}
JP5_1 = Row(
    l4t="35.5.0", major=35, gcid=35550185, date="Tue Feb 20 04:46:31 UTC 2024", stamp="20240219203809",
    next_l4t="35.5.1", kernel="5.10.192", ubuntu=("20.04", "focal"), cuda="11.4.298", offers=["8.5.2-1+cuda11.4"],
    **PLAIN,
)
JP6_2 = Row(
    l4t="36.4.3", major=36, gcid=38968081, date="Wed Jan  8 01:49:37 UTC 2025", stamp="20250107174145",
    next_l4t="36.4.7", kernel="5.15.148", ubuntu=("22.04", "jammy"), cuda="12.6.68", offers=["10.3.0.30-1+cuda12.5"],
    **{**PLAIN, "elsewhere": ["10.7.0.23-1+cuda12.6"], "jetpack": "6.2+b77"},
)
JP6_0 = Row(
    l4t="36.3.0", major=36, gcid=36191598, date="Mon May  6 17:34:21 UTC 2024", stamp="20240506102626",
    next_l4t="36.3.1", kernel="5.15.136", ubuntu=("22.04", "jammy"), cuda="12.2.140", offers=["8.6.2.3-1+cuda12.2"],
    **{**PLAIN, "successor": JP6_2, "jetpack": "6.0+b106", "pins_tensorrt": False},
)
JP7_1 = Row(
    l4t="38.4.0", major=38, gcid=43443517, date="Wed Dec 31 00:15:19 UTC 2025", stamp="20251230160601",
    next_l4t="38.4.1", kernel="6.8.12", ubuntu=("24.04", "noble"), cuda="13.0.48", offers=["10.13.3.9-1+cuda13.0"],
    **PLAIN,
)
JP7_2 = Row(
    l4t="39.2.1", major=39, gcid=46758480, date="Fri Aug  7 05:54:22 AM UTC 2026", stamp="20260806224157",
    next_l4t="39.2.2", kernel="6.8.12", ubuntu=("24.04", "noble"), cuda="13.2.75",
    offers=["10.16.2.10-1+cuda13.2", "11.4.1.6-1+cuda13.2"], **{**PLAIN, "elsewhere": ["11.5.0.1-1+cuda13.2"]},
)
JP7_2_2 = Row(**{**vars(JP7_2), "l4t": "39.2.2", "next_l4t": "39.2.3", "offers": JP7_2.offers[::-1]})

PROFILES = {
    "orin-nano-jp6.2": Row(board=ORIN_NANO, release=JP6_2, modes=NANO_MODES, dla=0, tensorrt="10.3"),
    "orin-nano-jp7.2": Row(board=ORIN_NANO, release=JP7_2, modes=NANO_MODES[:3], dla=0, tensorrt="10.16"),
    "orin-nx-jp6.0": Row(board=ORIN_NX, release=JP6_0, modes=NX_MODES, dla=1, tensorrt="8.6"),
    "orin-nx-jp6.2": Row(board=ORIN_NX, release=JP6_2, modes=NX_MODES, dla=1, tensorrt="10.3"),
    "orin-nx-jp7.2": Row(board=ORIN_NX, release=JP7_2, modes=NX_MODES, dla=0, tensorrt="10.16"),
    "xavier-nx-jp5.1": Row(board=XAVIER_NX, release=JP5_1, modes=XAVIER_MODES, dla=2, tensorrt="8.5"),
    "xavier-nx-jp5.1-fresh": Row(board=XAVIER_NX, release=JP5_1, modes=XAVIER_MODES, dla=2, tensorrt=None),
    "agx-orin-jp6.2-fresh": Row(board=AGX_ORIN, release=JP6_2, modes=AGX_MODES, dla=2, tensorrt=None),
    "agx-orin-jp7.2.2": Row(board=AGX_ORIN, release=JP7_2_2, modes=AGX_MODES, dla=2, tensorrt="11.4"),
    "thor-jp7.1": Row(board=AGX_THOR, release=JP7_1, modes=THOR_MODES, dla=0, tensorrt="10.13"),
}
# fmt: on


def needed_libraries(tensorrt: tuple[int, ...]) -> dict[str, tuple[int, int]]:
    """What libnvinfer is linked against, each with the oldest CUDA or L4T release of it that will do."""
    if tensorrt >= (10, 13):
        return {}
    cuda, l4t = (
        ((12, 6), (36, 4)) if tensorrt >= (10,) else ((12, 2), (36, 2)) if tensorrt >= (8, 6) else ((11, 4), (35, 1))
    )
    return {"libnvdla_compiler.so": l4t, "libcudla.so.1": cuda}


def has_prefix(version: str, prefix: str) -> bool:
    """Whether 10.3.0.30-1+cuda12.5 is a 10.3, by whole components: 10.16 is no 10.1."""
    return version == prefix or version.startswith((prefix + ".", prefix + "-"))
