"""Real output of boards and of trtexec reads as its index says."""

import re

from ansible_collections.edgefleet.jetson.plugins.module_utils._board import detection, modes, sensors
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.report import PowerMode
from ansible_collections.edgefleet.jetson.plugins.module_utils._system import apt, dpkg
from ansible_collections.edgefleet.jetson.plugins.module_utils._tensorrt.installation import packaged_version
from ansible_collections.edgefleet.jetson.plugins.module_utils._tensorrt.report import read_report

from tests.unit.parsers.shared import SHARED, each_row

JETSON = "captures/jetson/index.tsv"
FIGURES = {
    "build_s": "build_seconds",
    "engine_mib": "engine_mib",
    "loaded_engine_mib": "loaded_engine_mib",
    "qps": "throughput_qps",
    "gpu_mean_ms": "gpu_mean_ms",
}
# The index leaves this figure out, though the log states it.
UNINDEXED = {"pass/unknown-unknown-api-cross-device-warning.log": {"loaded_engine_mib": "5"}}


def capture(row):
    text = (SHARED / "captures/jetson" / row["file"]).read_text()
    return text, dict(re.findall(r"(\w+)=([^\s;]+)", row["reading"]))


@each_row(JETSON, "device-tree/")
def test_device_tree(row):
    text, said = capture(row)
    board = detection.parse_compatible(text.strip().replace(" ", "\0") + "\0")
    expected = (said["module"], said["soc"], "super" in said) if said else None
    assert (board and (board.part_number, board.soc, board.super_config)) == expected


@each_row(JETSON, "nv-tegra-release/")
def test_release(row):
    text, said = capture(row)
    assert detection.parse_l4t(text) == said["l4t"]
    assert detection.jetpack_of(said["l4t"]) == row["jetpack"]


@each_row(JETSON, "nvpmodel-q/")
def test_current_mode(row):
    text, said = capture(row)
    assert modes.parse_query(text) == PowerMode(int(said["mode_id"]), said["mode_name"])


@each_row(JETSON, "nvpmodel-conf/")
def test_listed_modes(row):
    text, said = capture(row)
    found = modes.parse_modes(re.sub(r"(?m)^\d+:", "", text))
    assert ",".join(f"{mode.id}:{mode.name}" for mode in found) == said["modes"]
    assert {mode.gpu_mask for mode in found} == {None}


@each_row(JETSON, "nvpmodel-m/")
def test_reboot_prompt(row):
    text, said = capture(row)
    assert modes.asks_for_reboot(text) == ("reboot_required" in said)


@each_row(JETSON, "dpkg/")
def test_packages(row):
    text, said = capture(row)
    packages = dpkg.parse_packages(text)
    assert (packaged_version(packages) or "absent") == said.get("tensorrt", "absent")
    if "l4t" in said:
        core = packages.get("nvidia-l4t-core") or packages["nvidia-l4t-cuda"]
        assert dpkg.upstream_version(core.version) == said["l4t"]


@each_row(JETSON, "apt/agx-orin-jp6.2.1-cache-show")
def test_offers(row):
    assert list(apt.parse_offers(capture(row)[0])) == re.findall(r"[\d.]+\+b\d+", row["reading"])


@each_row(JETSON, "thermal/")
def test_temperatures(row, tmp_path):
    text, said = capture(row)
    for number, line in enumerate(text.splitlines()):
        zone = tmp_path / f"thermal_zone{number}"
        zone.mkdir()
        for name, content in zip(("type", "temp"), line.split(" "), strict=True):
            (zone / name).write_text(content + "\n")
    found = sensors.temperatures(tmp_path)
    assert found["tj"] == float(said["tj"])
    assert set(found) == {"cpu", "gpu", "soc0", "soc1", "soc2", "tj"}


@each_row(JETSON, "errors/")
def test_errors(row):
    text, said = capture(row)
    cause = "out_of_memory" if "out_of_memory" in said else None if said else "gpu_unavailable"
    assert (sensors.parse_reset_source(text), read_report(text).cause) == (said.get("reset_reason"), cause)


@each_row("captures/trtexec/index.tsv")
def test_trtexec_log(row):
    row = {**row, **UNINDEXED.get(row["file"], {})}
    text = (SHARED / "captures/trtexec" / row["file"]).read_text(errors="replace")
    report = read_report(text)
    assert report.passed is (False if row["cause"] else True if row["result"] == "PASSED" else None)
    assert report.cause == (row["cause"] or None)
    assert not row["warning"] or row["warning"] in report.warnings
    assert report.version is None or report.version.startswith(row["trt_version"])
    for column, field in FIGURES.items():
        assert getattr(report, field) == (float(row[column]) if row[column] else None), column
    assert read_report(text.replace("\n", "\r\n")) == report
