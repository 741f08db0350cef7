"""The board's parsers, on synthetic text."""

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._board import detection, modes, sensors
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.report import PowerMode
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._system import dpkg
from ansible_collections.edgefleet.jetson.plugins.module_utils._tensorrt.header import read_header

CONF = """# < POWER_MODEL ID=id_num NAME=mode_name >
<PARAM TYPE=FILE NAME=TPC_POWER_GATING >
TPC_PG_MASK /sys/devices/gpu.0/tpc_pg_mask
< POWER_MODEL ID=0 NAME=MAXN >
TPC_POWER_GATING TPC_PG_MASK 0
<POWER_MODEL ID=7 NAME=MODE_15W>
# TPC_POWER_GATING TPC_PG_MASK 1
TPC_POWER_GATING TPC_PG_MASK 248
< PM_CONFIG DEFAULT=7 >
"""


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ("nvidia,p3768-0000+p3767-0003-super nvidia,tegra234", ("orin-nano-8gb", "8.7", 0, True)),
        ("acme,carrier nvidia,p3767-0000 nvidia,tegra234", ("orin-nx-16gb", "8.7", 2, False)),
        ("nvidia,p3509-0000+p3668-0001 nvidia,tegra194", ("xavier-nx", "7.2", 2, False)),
        ("nvidia,p3737-0000+p3701-0008 nvidia,tegra234", ("agx-orin-industrial", "8.7", 2, False)),
        ("nvidia,p1000-0000+p9999-0001 nvidia,tegra999", ("p9999-0001", None, None, False)),
        ("raspberrypi,5-model-b brcm,bcm2712", None),
    ],
)
def test_module(entries, expected):
    board = detection.parse_compatible(entries.replace(" ", "\0") + "\0")
    assert (board and (board.module, board.compute_capability, board.dla_cores, board.super_config)) == expected


def test_release():
    assert detection.parse_l4t("# R36 (release), REVISION: 4.3, GCID: 1, BOARD: generic\n") == "36.4.3"
    assert [detection.jetpack_of(each) for each in ("36.4.3", "38.2.2", "99.1.0", None)] == ["6.2", "7.0", None, None]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_modes(ending):
    assert modes.parse_modes(CONF.replace("\n", ending)) == [PowerMode(0, "MAXN", "0"), PowerMode(7, "MODE_15W", "248")]
    answer = "NVPM WARN: no fan\nNV Power Mode: 25W\nNVPM ERROR: denied: 13\n1\nNVPM ERROR: denied: 13\n"
    assert modes.parse_query(answer.replace("\n", ending)) == PowerMode(1, "25W")
    assert modes.parse_query("NVPM WARN: power mode is not set!" + ending) is None


@pytest.mark.parametrize(("wish", "number"), [("maxn", 0), ("15w", 7), (0, 0), ("7", 7), (["MAXN_SUPER", "15W"], 7)])
def test_choice_of_mode(wish, number):
    assert modes.choose_mode(modes.parse_modes(CONF), wish).id == number


@pytest.mark.parametrize(("wish", "told"), [("MAXN_SUPER", r"it has MAXN, MODE_15W.*reflash"), (True, "not True")])
def test_no_such_mode(wish, told):
    with pytest.raises(FleetError, match=told):
        modes.choose_mode(modes.parse_modes(CONF), wish)


def test_only_installed_packages_count():
    rows = "hi  libnvinfer10:arm64 10.3.0.30-1+cuda12.5\nrc  libnvinfer8 8.6.2.3-1\nun  libnvinfer7 \ntensorrt 10.3-1\n"
    assert dpkg.parse_packages(rows) == {"libnvinfer10": ("10.3.0.30-1+cuda12.5", True), "tensorrt": ("10.3-1", False)}
    assert dpkg.upstream_version("1:10.3.0.30-1+cuda12.5") == "10.3.0.30"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"ftrt" + bytes(20) + bytes([10, 3, 0, 30]), ("trtexec", "10.3.0.30", 0)),
        (b"\2\0\0\0{}vtrt" + bytes(20) + bytes([1, 7, 1, 116]), ("rtx", "1.7.1.116", 6)),
        (b"ptrt" + bytes(40), ("trtexec", None, 0)),
        (b"ftrt", ("trtexec", None, 0)),
        (b"\x08\x08\x12\x07pytorch", None),
        (b"", None),
    ],
)
def test_engine_header(tmp_path, content, expected):
    (tmp_path / "file").write_bytes(content)
    assert read_header(tmp_path / "file") == expected


@pytest.mark.parametrize(
    ("rails", "total"),
    [
        ({"VDD_IN": 5000, "VDD_CPU_GPU_CV": 600, "VDD_SOC": 1400}, 5000),
        ({"VDD_GPU_SOC": 2400, "VDD_CPU_CV": 400, "VIN_SYS_5V0": 4000, "NC": 5, "VDDQ_VDD2_1V8AO": 500}, 6800),
        ({"GPU": 1, "CPU": 2, "SOC": 4, "CV": 8, "VDDRQ": 16, "SYS5V": 32}, 63),
        ({}, None),
    ],
)
def test_a_modules_power_counts_no_rail_twice(rails, total):
    assert sensors.module_milliwatts(rails) == total
