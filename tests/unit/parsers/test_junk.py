"""Whatever a tool prints, a parser gives a result or a FleetError."""

import json

from ansible_collections.edgefleet.jetson.plugins.module_utils._board import detection, modes
from ansible_collections.edgefleet.jetson.plugins.module_utils._system import dpkg
from ansible_collections.edgefleet.jetson.plugins.module_utils._tensorrt.report import read_report
from hypothesis import given, settings
from hypothesis import strategies as st

quick = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def mixed(*words):
    pieces = st.sampled_from([*words, "\n", "\r\n", " ", "1", "1e999", "9" * 5000]) | st.text(max_size=4)
    return st.lists(pieces, max_size=25).map("".join)


@quick
@given(
    mixed(
        *("[E] ", "[W] ", "&&&& PASSED", "&&&& FAILED", "SMs: ", "Throughput: ", " qps", "[TensorRT v100300]"),
        *("Static dimension mismatch", "Set dimensions are [1,", "Invalid Node - ", 'name: "', "\x1b["),
    ),
    st.none() | st.integers(-15, 255),
)
def test_log(text, status):
    report = read_report(text, status)
    assert (report.passed is False) == bool(report.cause) == bool(report.advice)
    assert json.loads(json.dumps(vars(report), allow_nan=False)) == vars(report)


@quick
@given(mixed("< POWER_MODEL ID=", " NAME=", ">", "A TPC_PG_MASK ", "NV Power Mode: "))
def test_modes(text):
    assert all(mode.id >= 0 and mode.name for mode in filter(None, [*modes.parse_modes(text), modes.parse_query(text)]))


@quick
@given(mixed("nvidia,tegra234", "+p3767", "-0005", ",p", "\0", "R36 (release), REVISION: "))
def test_identity(text):
    board = detection.parse_compatible(text)
    assert board is None or (board.module and board.soc in text)
    assert detection.jetpack_of(detection.parse_l4t(text)) in (None, *detection._JETPACK.values())


@quick
@given(mixed("ii ", "rc ", "libnvinfer10", ":arm64", "10.3-1"))
def test_packages(text):
    assert all(name in text and each.version[0].isdigit() for name, each in dpkg.parse_packages(text).items())
