"""Every command line that can be emitted, against the parser stand-in and the table of flags."""

import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.edgefleet.jetson.plugins.filter import trtexec_args as filter_module
from ansible_collections.edgefleet.jetson.plugins.filter.trtexec_args import trtexec_args
from ansible_collections.edgefleet.jetson.plugins.module_utils._builders.choice import builder_of
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Model
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.report import Installation
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.settings import BuildSettings
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._tensorrt.arguments import (
    BuildCommand,
    BuildFiles,
    Inference,
    ModelTraits,
    run_arguments,
)

from tests.unit.parsers.shared import needs_shared, table
from tests.virtual_fleet.onboard.trtexec.options import Options

RELEASES = ["8.2", "8.5", "8.6", "10.3", "10.7", "10.13", "10.16", "11.0", "11.1"]
EIGHT, ELEVEN = RELEASES[:3], RELEASES[-2:]
RANGE = {"x:0": {"min": "1x8", "opt": [2, 8], "max": "4x8"}}
# Options, the releases that refuse them, and the name in the refusal.
CASES = [
    ({"precision": "fp16", "shapes": RANGE, "workspace_mib": 512}, [], ""),
    ({"precision": "int8", "allow_fp16": True}, [], ""),
    ({"precision": "int8", "calibration_cache": "c"}, ELEVEN, "calibration_cache"),
    ({"precision": "bf16"}, EIGHT + ELEVEN, "(?i)bf16"),
    ({"precision": "model"}, EIGHT, "precision: model"),
    ({"precision": "fp16", "strongly_typed": True}, EIGHT, "strongly_typed"),
    ({"profiles": [RANGE, {"x:0": "9x8"}]}, EIGHT, "profiles"),
    ({"shapes": {"n": "scalar"}}, EIGHT, "scalar"),
    ({"optimization_level": 5, "max_aux_streams": 0, "tf32": False, "sparsity": "force"}, [], ""),
    ({"precision": "fp16", "layer_precisions": {"/a:b": "fp32"}}, ["8.2"], "layer_precisions"),
    ({"precision": "fp16", "layer_precisions": "/a/*:fp32"}, EIGHT, "layer_precisions"),
    ({"precision": "int8", "layer_precisions": {"a": "fp32"}}, ["8.2", *ELEVEN], "layer_precisions"),
    ({"precision": "fp16", "dla_core": 1}, ["10.13", "10.16", *ELEVEN], "dla_core"),
    ({"input_formats": "fp16:chw16+hwc8", "output_formats": ["chw"]}, ELEVEN, "input_formats"),
    ({"output_formats": "int64:chw"}, EIGHT + ELEVEN, "output_formats"),
    ({"tactic_sources": "-cudnn,-JIT_CONVOLUTIONS"}, [], ""),
    ({"tactic_sources": "+CUBLAS"}, ELEVEN, "tactic_sources"),
    ({"plugins": ["a.so"], "device_plugins": ["/b.so"], "profiling_verbosity": "detailed"}, [], ""),
]


@pytest.fixture(autouse=True)
def warnings(monkeypatch):
    told = []
    monkeypatch.setattr(filter_module.Display(), "warning", told.append)
    return told


def parsed(arguments, release):
    return Options(arguments, tuple(map(int, release.split("."))))


def build(release, **options):
    return parsed(trtexec_args({"name": "m", "onnx": "m.onnx", **options}, release), release)


def run(release):
    inference = Inference({"x:0": [2, 8]}, int(release not in EIGHT), False, {"x:0": "in.bin"}, "out.json")
    return run_arguments("m.engine", release, inference, plugins=["a.so"], dla_core=0)


@pytest.mark.parametrize("release", RELEASES)
def test_accepted_or_refused_by_name(release):
    for options, refusing, name in CASES:
        if release in refusing:
            with pytest.raises(AnsibleFilterError, match=name):
                build(release, **options)
        else:
            assert build(release, **options).skips_inference, options


@needs_shared
@pytest.mark.parametrize("release", RELEASES)
def test_every_flag_has_an_effect_in_that_release(release):
    working = {
        row["flag"] for row in table("reference/trtexec-flags.tsv") if row[release] in ("accepted", "deprecated")
    }
    lines = [
        trtexec_args({"onnx": "m.onnx", **each}, release) for each, refusing, _ in CASES if release not in refusing
    ]
    lines += [run(release), run_arguments("e", release, Inference({}, timed=True))]
    lines += [BuildCommand(BuildSettings(), release, BuildFiles("m", "e", timing_cache="t"), ModelTraits()).arguments]
    assert {word.partition("=")[0] for line in lines for word in line} <= working


@pytest.mark.parametrize("release", RELEASES)
def test_a_build_means_what_was_declared(release, warnings):
    read = build(release, precision="fp16", shapes=RANGE, workspace_mib=512)
    assert (read.pools, read.profiles) == ({"workspace": 512}, [{"x:0": [[1, 8], [2, 8], [4, 8]]}])
    converted = release in ELEVEN
    assert (read.get("--onnx"), read.precisions) == (("m.fp16.onnx", []) if converted else ("m.onnx", ["fp16"]))
    assert len(warnings) == converted


@pytest.mark.parametrize("release", RELEASES)
def test_a_run_infers_with_transfers(release):
    read = parsed(run(release), release)
    assert (read.shapes, read.transfers, read.skips_inference) == ({"x:0": [2, 8]}, True, False)
    assert parsed(run_arguments("e", release, Inference({}, timed=True)), release).percentiles == [95]


def test_several_profiles():
    read = build("10.3", profiles=[RANGE, {"x:0": "9x8"}])
    assert read.profiles == [{"x:0": [[1, 8], [2, 8], [4, 8]]}, {"x:0": [[9, 8]] * 3}]


@pytest.mark.parametrize(
    ("release", "memory", "flag"),
    [("10.3.0", 3600, "workspace:900"), ("10.3.0", 64000, "workspace:2048"), ("10.0.1", None, "workspace:2048")],
)
def test_default_workspace(release, memory, flag):
    assert f"--memPoolSize={flag}" in trtexec_args({"onnx": "m.onnx"}, release, memory_mib=memory)


@pytest.mark.parametrize(
    ("release", "options", "told"),
    [
        ("8.5", {"optimization_level": 5}, "optimization_level is left out"),
        ("8.5", {"max_aux_streams": 0}, "max_aux_streams is left out"),
        ("11.0", {"tactic_sources": "-CUDNN"}, "-CUDNN is left out"),
        ("10.3", {"compute_capabilities": 8.9}, "compute_capabilities is left out"),
        ("10.3", {"precision": "int8"}, "Q/DQ"),
    ],
)
def test_hints_are_warnings(release, options, told, warnings):
    build(release, **options)
    assert [told in warning for warning in warnings] == [True]


@pytest.mark.parametrize(
    ("release", "formats"),
    [("8.5", "fp32:chw,int32:chw,fp32:chw"), ("10.3", "fp32:chw,int64:chw,fp32:chw"), ("11.0", "chw,chw,chw")],
)
def test_a_bare_format_takes_the_type_that_the_tensor_has_in_that_release(release, formats):
    traits = ModelTraits(False, ["fp32", "int64", "fp64"])
    command = BuildCommand(BuildSettings(input_formats=["chw"]), release, BuildFiles("m", "e"), traits)
    assert parsed(command.arguments, release).get("--inputIOFormats") == formats


@pytest.mark.parametrize(("release", "told"), [("8.0.1", "older than 8.2"), (10.1, "quotes"), ("new", "not a Tensor")])
def test_bad_release(release, told):
    with pytest.raises(AnsibleFilterError, match=told):
        trtexec_args({"onnx": "m.onnx"}, release)


def test_rtx_refuses_behaviour_and_warns_of_hints():
    builder = builder_of(Installation("rtx", "1.7", []))
    with pytest.raises(FleetError, match="dla_core, calibration_cache"):
        builder.describe(Model("m", "0", calibration_cache="1"), BuildSettings(precision="int8", dla_core=0))
    _, told = builder.describe(Model("m", "0"), BuildSettings(tactic_sources=["-CUDNN"]))
    assert told == ["tactic_sources is left out: the rtx builder does not have it"]
