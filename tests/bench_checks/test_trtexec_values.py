"""The stand-in is as awkward as trtexec in how values go in and come out."""

import numpy as np
import pytest

from tests import networks
from tests.bench_checks.test_trtexec import get, put, trtexec

LOAD = "--loadEngine=/opt/kind.engine"


@pytest.fixture
def build(fleet, tmp_path):
    def run(device, name, *flags):
        networks.write(tmp_path, name)
        put(fleet, device, "/opt/kind.onnx", (tmp_path / f"{name}.onnx").read_bytes())
        only = "--buildOnly" if device == "xavier" else "--skipInference"
        return trtexec(fleet, device, "--onnx=/opt/kind.onnx", "--saveEngine=/opt/kind.engine", only, *flags)

    return run


def exported(fleet, device, *flags):
    assert trtexec(fleet, device, LOAD, "--exportOutput=/tmp/kind.json", *flags).returncode == 0
    return get(fleet, device, "/tmp/kind.json")


@pytest.mark.parametrize(("device", "values"), [("nano", b"[  ]"), ("nano7", b"[ Final shape is 1x")])
def test_an_output_whose_shape_depends_on_the_data(fleet, build, device, values):
    build(device, "nms")
    assert b'"dimensions" : "1x-1x4"\n  , "values" : ' + values in exported(fleet, device)


@pytest.mark.parametrize(("device", "is_raw"), [("nano", True), ("nano7", False)])
def test_uint8_is_printed_as_bytes_before_10_16(fleet, build, device, is_raw):
    build(device, "segments")
    assert (b"\x00, \x01" in exported(fleet, device)) == is_raw


def test_indices_that_are_not_loaded_are_random(fleet, build):
    shapes = "--shapes=ids:1x64,types:1x64,mask:1x64"
    assert build("nano", "tokens", shapes).returncode == 0
    assert "Error occurred during inference" in trtexec(fleet, "nano", LOAD, shapes).stderr


def test_an_input_of_twice_the_size_passes_and_a_raw_dump_is_the_buffer(fleet, build):
    build("nano", "tied")
    for count, status in ((3, 1), (2, 0)):
        put(fleet, "nano", "/tmp/x.bin", np.full(count, -1, "<f").tobytes())
        command = ["env", "-C", "/tmp", "/usr/src/tensorrt/bin/trtexec", LOAD, "--loadInputs=x:/tmp/x.bin"]
        assert fleet.exec("nano", [*command, "--dumpRawBindingsToFile"], check=False).returncode == status
    assert get(fleet, "nano", "/tmp/label.output.1.int64.raw") == bytes(8)


def test_a_shape_tensor_that_is_left_out_is_fixed_at_one(fleet, build):
    result = build("nano", "resized")
    assert result.returncode == 0
    assert "Automatically overriding shape to: 1x1" in result.stdout + result.stderr
    assert b'"dimensions" : "1x4x1x1"' in exported(fleet, "nano")
