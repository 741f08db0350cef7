"""The trtexec stand-in on devices: building, loading, arithmetic and faults."""

import json
import signal
import subprocess

import numpy as np
import onnx
import pytest
from onnxruntime.transformers.float16 import convert_float_to_float16

from tests.virtual_fleet import ENGINE_MARKER, models

PROFILE = ["--minShapes=x:2x8", "--optShapes=x:4x8", "--maxShapes=x:8x8"]
TINY = ["--onnx=/opt/tiny.onnx", "--saveEngine=/opt/tiny.engine", *PROFILE]
LOAD = ["--loadEngine=/opt/tiny.engine", "--shapes=x:2x8"]


def put(fleet, name, path, data):
    subprocess.run(fleet.command(name, ["dd", "status=none", f"of={path}"]), input=data, check=True)


def get(fleet, name, path):
    return subprocess.run(fleet.command(name, ["cat", path]), capture_output=True, check=True).stdout


def trtexec(fleet, name, *args):
    return fleet.exec(name, ["trtexec" if name == "agx" else "/usr/src/tensorrt/bin/trtexec", *args], check=False)


def outputs(fleet, name, *args):
    result = trtexec(fleet, name, *args, "--exportOutput=/tmp/out.json")
    assert result.returncode == 0, result.stderr
    return np.array(json.loads(get(fleet, name, "/tmp/out.json").replace(b"inf", b"Infinity"))[0]["values"])


@pytest.fixture(scope="module", autouse=True)
def onnx_files(booted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    models.tiny(folder / "tiny.onnx", external_data=True)
    overflowing = onnx.load(models.overflowing(folder / "overflowing.onnx"))
    onnx.save(convert_float_to_float16(overflowing, keep_io_types=True), folder / "converted.onnx")
    for name in ("nano", "nano7", "nx", "nx7", "xavier", "agx", "thor"):
        for path in folder.iterdir():
            put(booted, name, f"/opt/{path.name}", path.read_bytes())
    return folder


@pytest.mark.parametrize(
    ("name", "banner", "header", "binding"),
    [
        ("xavier", "v8502] #", b"ptrt\0\0\0\0", "Created input binding for x with dimensions 2x8"),
        ("nano", "v100300] #", b"ftrt\x0a\x03\x00\x1e", "Input binding for x with dimensions 2x8 is created."),
        ("thor", "v101303] [b9]", b"ftrt\x0a\x0d\x03\x09", "Output binding for y with dimensions 2x4 is created."),
        ("agx", "v110401] [b6]", b"ftrt\x0b\x04\x01\x06", "Input binding for x with dimensions 2x8 and type fp32 is"),
    ],
)
def test_builds_and_loads(fleet, name, banner, header, binding):
    assert f"&&&& PASSED TensorRT.trtexec [TensorRT {banner}" in trtexec(fleet, name, *TINY).stdout
    engine = get(fleet, name, "/opt/tiny.engine")
    assert engine[:4] + engine[24:28] == header and ENGINE_MARKER in engine
    assert fleet.engine_stamp(name, "/opt/tiny.engine").items() >= {"device": name, "precision": "fp32"}.items()
    loaded = trtexec(fleet, name, *LOAD).stdout
    assert binding in loaded and "Throughput: " in loaded


def test_computes_the_model_on_loaded_inputs(fleet, onnx_files):
    weight, bias = map(onnx.numpy_helper.to_array, onnx.load(onnx_files / "tiny.onnx").graph.initializer)
    x = np.linspace(-1, 1, 16, dtype=np.float32).reshape(2, 8)
    put(fleet, "nano", "/tmp/x", x.tobytes())
    trtexec(fleet, "nano", *TINY, "--fp16")
    error = np.abs(outputs(fleet, "nano", *LOAD, "--loadInputs='x':/tmp/x") - (x @ weight + bias).ravel()).max()
    assert 1e-5 < error < 1e-2
    assert "Unexpected file size" in trtexec(fleet, "nano", LOAD[0], "--shapes=x:3x8", "--loadInputs=x:/tmp/x").stderr


def test_fp16_overflows(fleet):
    model = "--onnx=/opt/overflowing.onnx"
    assert np.isfinite(outputs(fleet, "nano", model)).all()
    assert np.isinf(outputs(fleet, "nano", model, "--fp16")).all()
    held = ["--precisionConstraints=obey", "--layerPrecisions=/squared/Mul:fp32,/reduced/*:fp32"]
    assert np.isfinite(outputs(fleet, "nano", model, "--fp16", *held)).all()
    converted = ["--onnx=/opt/converted.onnx", "--saveEngine=/tmp/e", "--includeDataTransfers"]
    assert np.isinf(outputs(fleet, "agx", *converted)).all()
    assert fleet.engine_stamp("agx", "/tmp/e")["precision"] == "fp16"


def test_refuses_foreign_and_damaged_engines_only_when_it_runs_them(fleet):
    trtexec(fleet, "nano", *TINY)
    engine = get(fleet, "nano", "/opt/tiny.engine")
    cases = [("nano7", engine, "expecting library version"), ("xavier", engine, "Version tag does not match")]
    cases += [("nano", b"json" + engine, "magicTag"), ("nano", engine[:-1] + b"?", "Serialization assertion")]
    for name, data, message in cases:
        put(fleet, name, "/opt/tiny.engine", data)
        result = trtexec(fleet, name, *LOAD)
        assert result.returncode == 1 and message in result.stderr
    assert trtexec(fleet, "nano", *LOAD, "--skipInference").returncode == 0


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--onnx=/opt/overflowing.onnx", "--shapes=x:1x8"], "Static model does not take explicit shapes"),
        ([TINY[0], "--shapes=z:1x8"], "Cannot find input tensor with name"),
        ([TINY[0], *PROFILE, "--shapes=x:9x8"], "Valid range for profile 0: [2,8]..[8,8]"),
        ([*TINY, "--memPoolSize=workspace:2048MiB"], "insufficient memory on requested size"),
        ([*TINY, "--useDLACore=0"], "Cannot create DLA engine, 0 not available"),
        ([*TINY, "--staticPlugins=/opt/absent.so"], "Unable to open library: /opt/absent.so"),
        ([TINY[0], *PROFILE, "--saveEngine=/dev/full"], "Saving engine to file failed"),
        (["--onnx=/etc/hosts"], "Failed to parse onnx file"),
    ],
)
def test_fails_on_stderr(fleet, args, message):
    result = trtexec(fleet, "nano", *args)
    assert result.returncode == 1 and message in result.stderr
    assert "&&&& FAILED" in result.stdout and "[E]" not in result.stdout


def test_a_failed_build_truncates_the_engine_from_10_13(fleet):
    for name, kept in (("nano", b"old"), ("thor", b"")):
        put(fleet, name, "/opt/tiny.engine", b"old")
        fleet.fault(name, "build-fails")
        result = trtexec(fleet, name, *TINY)
        assert (result.returncode, "FAILED" in result.stdout) == (1, bool(kept))
        assert get(fleet, name, "/opt/tiny.engine") == kept


def test_timing_cache(fleet):
    build = [*TINY, "--timingCacheFile=/tmp/cache"]
    assert "Could not read cache" in trtexec(fleet, "nano", *build).stderr
    assert "bytes of timing cache from" in trtexec(fleet, "nano", *build).stdout
    put(fleet, "thor", "/tmp/cache", get(fleet, "nano", "/tmp/cache"))
    result = trtexec(fleet, "thor", *build)
    assert result.returncode == 0 and "Timing cache header mismatch" in result.stderr
    put(fleet, "xavier", "/tmp/cache", b"noise")
    assert trtexec(fleet, "xavier", *build).returncode == 1


def test_a_weak_module_resets_then_asserts_then_builds_fp32(fleet, eventually):
    fleet.fault("nx7", "weak-module=0.1")
    boots = fleet.boots("nx7")
    trtexec(fleet, "nx7", *TINY, "--fp16")
    eventually(lambda: fleet.boots("nx7") > boots)
    assert "PMC reset source: BCCPLEXWDT" in fleet.exec("nx7", ["dmesg"]).stdout
    assert fleet.calls("nx7", "trtexec")[-1]["end"] is None
    assert "KTM assertion failure" in trtexec(fleet, "nx7", *TINY, "--fp16", "--builderOptimizationLevel=0").stderr
    assert trtexec(fleet, "nx7", *TINY, "--builderOptimizationLevel=0").returncode == 0


def test_the_workspace_can_be_too_large_or_too_small(fleet):
    fleet.fault("nx", "oom-kill=512")
    fleet.fault("nx", "needs-workspace=256")
    statuses = [trtexec(fleet, "nx", *TINY, f"--memPoolSize=workspace:{mib}").returncode for mib in (1024, 128, 512)]
    assert statuses == [-signal.SIGKILL, 1, 0]


def test_a_device_that_dies_in_a_build_stays_off_once(fleet):
    fleet.fault("nano7", "dies-in-build=0.1")
    assert trtexec(fleet, "nano7", *TINY).returncode
    with pytest.raises(Exception, match="is off"):
        fleet.exec("nano7", ["true"])
    fleet.on("nano7")
    assert trtexec(fleet, "nano7", *TINY).returncode == 0
