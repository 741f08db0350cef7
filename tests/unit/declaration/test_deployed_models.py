"""Shape tensors, indices, shared dimensions, memory pools, calibration caches and layer_precisions: auto."""

import codecs

import numpy as np
import onnx
import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._engines.key import build_digest, check_digest
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError

from tests import networks
from tests.unit.declaration.project import DYNAMIC, STATIC, trtexec

CACHE = "TRT-100300-EntropyCalibration2\nx: 3c010204\n"
INT8 = {**STATIC, "precision": "int8", "calibration_cache": "m.cache"}


def flags(model, version="10.3.0"):
    return trtexec(version).describe(model, model.variants()[0])[0]


def test_a_shape_tensors_values_go_in_shapes(project):
    declared = networks.write(project.directory, "resized")
    assert "--optShapes=size:16x24" in flags(project.model(declared))
    assert "input size is a shape tensor: its 2 values must be declared" in project.mistakes(
        {**declared, "shapes": None}
    )
    assert "and shapes gives it 1" in project.mistakes({**declared, "shapes": {"size": 2}})


def test_given_values_of_a_shape_tensor_must_lie_in_its_range(project):
    declared = networks.write(project.directory, "resized", check={"inputs": "in.npz"})
    project.arrays("in.npz", image=np.ones((1, 3, 32, 32)), size=[5, 7])
    reference = project.ship(declared).order.models[0].reference
    assert (reference.shapes, reference.outputs["y"].shape) == ({"size": [5, 7]}, [1, 4, 5, 7])
    project.arrays("in.npz", image=np.ones((1, 3, 32, 32)), size=[5, 700])
    assert "size 5x700 lies outside the declared shapes" in project.mistakes(declared)


def test_indices_know_their_table_and_a_mask_is_none(project):
    inputs = project.model(networks.write(project.directory, "tokens")).inputs
    assert {each.name: each.choices for each in inputs} == {"ids": 100, "types": 2, "mask": None}


def test_a_shared_dimension_has_one_size(project):
    declared = networks.write(project.directory, "tokens")
    shapes = {**declared["shapes"], "mask": {"min": "1x1", "opt": "2x16", "max": "4x64"}}
    told = "shapes: max: the inputs share the dimension tokens, but it is 32 in ids and 32 in types and 64 in mask"
    assert told in project.mistakes({**declared, "shapes": shapes})
    project.arrays("in.npz", ids=[[1, 2]], types=[[0, 0]], mask=[[1]])
    assert "check.inputs: the inputs share" in project.mistakes({**declared, "check": {"inputs": "in.npz"}})


def test_memory_pools(project):
    pools = {"DLA_SRAM": "0.5", "dla_global_dram": 512}
    declared = {**STATIC, "precision": "fp16", "dla_core": 0, "workspace_mib": 64, "memory_pools_mib": pools}
    model = project.model({**declared, "fallbacks": [{"precision": "fp32"}]})
    assert "--memPoolSize=workspace:64,dlaSRAM:0.5,dlaGlobalDRAM:512" in flags(model)
    assert model.fallbacks[0].memory_pools_mib == {}
    assert "Did you mean dla_sram?" in project.mistakes({**declared, "memory_pools_mib": {"dlaSRAM": 1}})
    assert "with no unit" in project.mistakes({**declared, "memory_pools_mib": {"dla_sram": "1MiB"}})


def test_quantization_in_a_function_counts(project):
    assert "--int8" in flags(
        project.model(networks.write(project.directory, "quantized_in_function", precision="int8"))
    )


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (b"", "is empty"),
        (b"\x89HDF\r\n\x1a\n\0\xff", "is no calibration cache"),
        (CACHE.encode("utf-16"), "is no calibration cache: one is UTF-8"),
        (CACHE.replace("EntropyCalibration2", "MinMaxCalibration").encode(), "was made with MinMaxCalibration"),
        (CACHE.replace("Calibration2", "Calibration").encode(), "trtexec reads only EntropyCalibration2"),
        (CACHE.replace("x:", "input:0:").encode(), "names no tensor of this ONNX (it has 'input:0')"),
        (CACHE.splitlines()[0].encode(), "it has no scales"),
    ],
)
def test_a_calibration_cache_that_trtexec_cannot_use(project, content, told):
    project.write("m.cache", content)
    assert told in project.mistakes(INT8)
    assert project.model({**INT8, "precision": "fp16"}).calibration_cache is None


def test_a_calibration_cache_as_an_editor_saves_it(project):
    project.write("m.cache", codecs.BOM_UTF8 + CACHE.replace("\n", "\r\n").encode())
    assert project.model(INT8).calibration_cache


@pytest.mark.parametrize("what", ["opset", "IR version"])
def test_what_is_newer_than_onnxruntime_is_named(project, what):
    model = onnx.load(project.directory / "static.onnx")
    if what == "opset":
        model.opset_import[0].version = 99
    else:
        model.ir_version = 99
    project.write("static.onnx", model.SerializeToString())
    with pytest.raises(FleetError, match=f"the ONNX's {what} is newer than onnxruntime .* Upgrade onnxruntime"):
        project.ship({**STATIC, "check": True})
    assert f"{what} is newer" in project.ship(STATIC).order.models[0].reference.not_compared["y"]


def test_a_plugin_model_runs_on_given_inputs_and_may_have_a_latency_limit(project):
    project.arrays("in.npz", image=np.ones((1, 3, 32, 32)))
    declared = networks.write(project.directory, "plugin", check={"inputs": "in.npz", "outputs": []})
    assert list(project.ship(declared).order.models[0].reference.inputs) == ["image"]
    assert len(project.ship({**declared, "check": {"max_latency_ms": 5}}).order.models[0].reference.not_compared) == 4


def test_auto_names_the_layers_to_trtexec_and_may_be_a_default(project):
    declared = networks.write(project.directory, "scores_lost", fallbacks=[{"precision": "fp32"}])
    defaults = {"trt_engines_defaults": {"layer_precisions": "auto"}}
    (model,) = project.ship(declared, version="8.5.2", **defaults).order.models
    assert "--layerPrecisions=ratio:fp32,square:fp32" in flags(model, "8.5.2")
    assert model.variants()[1].to_json() == {}
    assert build_digest(project.model(STATIC, **defaults)) == build_digest(project.model(STATIC))
    with pytest.raises(FleetError, match=r"they need 8\.5"):
        flags(model, "8.2.1")


def test_only_a_declared_check_of_release_0_1_is_run_again(project):
    released = {None: "44136fa355b3678a", False: "b1b2634564aeb78c", True: "fd562ccdc3e4479a"}
    same = {check: check_digest(project.model({**DYNAMIC, "check": check})) == key for check, key in released.items()}
    assert same == {None: True, False: True, True: False}
