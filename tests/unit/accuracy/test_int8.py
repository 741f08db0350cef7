"""INT8 that the controller makes, and INT8 that came so."""

import shutil

import numpy as np
import onnx
import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.report import Installation
from ansible_collections.edgefleet.jetson.plugins.module_utils._engines.key import pinned
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._accuracy.rescue import fewest_in_float
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.accuracy import score_warnings
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.preparation import prepare
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._onnx.graph import describe_graph
from hypothesis import given
from hypothesis import strategies as st
from onnx import numpy_helper

from tests import tasks

LABELLED = {"samples": "labelled.npz"}


def in_int8(task, samples="calibration.npz", **more):
    return {**task, "precision": "int8", "quantize": {"samples": samples}, **more}


def shipped(project, declared, **options):
    shipment = project.ship(declared, **options)
    (model,) = shipment.order.models
    return model, shipment.files.get(model.int8.onnx) if model.int8 else None


def refusal(project, declared):
    with pytest.raises(FleetError) as raised:
        project.ship(declared)
    return raised.value.message


@pytest.mark.parametrize("opset", [11, 13, 17])
def test_the_model_has_the_form_that_every_tensorrt_takes(project, opset):
    model, path = shipped(project, in_int8(tasks.write_task(project.directory, opset=opset), check=LABELLED))

    made = onnx.load(path, format="protobuf")
    onnx.checker.check_model(made, full_check=True)
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in made.graph.initializer}
    pairs = [node for node in made.graph.node if node.op_type == "QuantizeLinear"]
    assert (model.int8.score, model.int8.float_layers, len(pairs)) == (1, [], 8)
    assert 13 <= made.opset_import[0].version <= 17
    assert all(weights[node.input[2]].dtype == np.int8 and not weights[node.input[2]].any() for node in pairs)
    assert weights["patterns"].dtype == weights["offsets"].dtype == np.float32
    assert "offsets" not in [node.input[0] for node in pairs]
    assert not describe_graph(path).obstacles


@pytest.mark.parametrize("version", ["8.5.2", "10.3.0", "11.1.0"])
def test_two_controllers_make_one_release_and_one_file_for_every_tensorrt(project, task, version, monkeypatch):
    first, _ = shipped(project, in_int8(task))
    monkeypatch.setenv("EDGEFLEET_CACHE", str(project.directory / "another"))
    second, _ = shipped(project, in_int8(task), version=version)

    assert (pinned(first), first.int8.onnx) == (pinned(second), second.int8.onnx)
    assert pinned(first) != pinned(project.model(in_int8(task, "scaled.npz")))
    assert pinned(first) == pinned(project.model(in_int8(task, check=LABELLED)))


def test_the_float_model_travels_only_for_a_fallback(project, task):
    assert project.model(task).onnx not in project.ship(in_int8(task)).files
    assert project.model(task).onnx in project.ship(in_int8(task, fallbacks=[{"precision": "fp16"}])).files


def test_layers_may_share_a_bias(project):
    text = """<ir_version: 8, opset_import: ["" : 17]> g (float[1,2] x) => (float[1,2] features)
        <float[2,2] w = {1, 0, 0, 1}, float[2] b = {0, 0}> { b0 = Gemm(x, w, b) features = Gemm(b0, w, b) }"""
    project.write("shared.onnx", onnx.parser.parse_model(text).SerializeToString())
    project.arrays("x.npz", x=np.random.default_rng(0).normal(size=(40, 2)))

    assert shipped(project, in_int8({"name": "m", "onnx": "shared.onnx"}, "x.npz"))[0].int8.score > 0.99


def test_it_is_made_once(project, task, monkeypatch):
    first, _ = shipped(project, in_int8(task))
    monkeypatch.setattr("onnxruntime.quantization.quantize_static", None)
    monkeypatch.setattr("onnxruntime.InferenceSession", None)

    assert shipped(project, in_int8(task))[0] == first


def test_without_check_samples_a_part_is_held_out(project, task):
    model, _ = shipped(project, in_int8(task, check=False))

    assert (model.scoring.count, model.scoring.is_labelled, model.int8.score) == (50, False, 1)


def test_another_precision_leaves_quantize_unused(project, task):
    model, _ = shipped(project, in_int8(task, precision="fp16"))

    assert model.int8 is model.scoring is None
    assert pinned(model) == pinned(project.model({**task, "precision": "fp16"}))


def test_the_one_layer_that_loses_is_left_in_float_and_named(project):
    model, path = shipped(project, in_int8(tasks.write_task(project.directory, outlier=2000), check=LABELLED))

    assert (model.int8.float_layers, model.int8.score) == (["second"], 1)
    assert "1 of 4 layers stay in float (second)" in score_warnings(model)[0]
    (second,) = (node for node in onnx.load(path, format="protobuf").graph.node if node.name == "second")
    assert list(second.input) == ["stretched", "shrink"]


def test_wrongly_scaled_samples_are_refused_as_the_likely_cause(project, task):
    told = refusal(project, in_int8(task, "scaled.npz", check=LABELLED))

    assert "leaving up to half of its 4 layers in float is not enough" in told
    assert "The likely cause: image runs from 0 to 255 in quantize.samples, and from 0 to 1 in check.samples" in told
    assert "The worst samples: sample " in told


def test_check_inputs_show_that_the_held_out_samples_are_wrong_too(project, task):
    project.arrays("one.npz", image=tasks.samples(1)["image"])

    assert "in check.inputs" in refusal(project, in_int8(task, "scaled.npz", check={"inputs": "one.npz"}))


def test_held_out_samples_on_which_the_model_says_the_same_prove_nothing(project, task):
    project.arrays("dark.npz", image=tasks.samples(100)["image"] / 255)

    assert "the float model says the same on 100% of 50 samples" in refusal(project, in_int8(task, "dark.npz"))


def test_nor_do_images_of_noise(project):
    text = """<ir_version: 8, opset_import: ["" : 17]> g (float[1,3,64,64] x) => (float[1,1,64,64] features)
        <float[1,3,1,1] w = {1, -1, 1}> { features = Conv(x, w) }"""
    project.write("dense.onnx", onnx.parser.parse_model(text).SerializeToString())
    noise = np.random.default_rng(0).normal(size=(20, 3, 64, 64))
    project.arrays("noise.npz", x=noise)
    project.arrays("smooth.npz", x=noise.cumsum(3))
    model = {"name": "m", "onnx": "dense.onnx"}

    assert "they are noise" in refusal(project, in_int8(model, "noise.npz"))
    assert shipped(project, in_int8(model, "smooth.npz"))[0].int8.score > 0.99


def test_with_a_fallback_a_refusal_is_a_warning(project, task):
    model, path = shipped(project, in_int8(task, "scaled.npz", check=LABELLED, fallbacks=[{"precision": "fp16"}]))

    assert path is None
    assert model.as_built(model.fallbacks[0]).onnx == model.onnx
    assert "only a fallback can be built: in INT8 it scores" in score_warnings(model)[0]


@given(
    st.integers(1, 16).flatmap(lambda count: st.tuples(st.just(count), st.sets(st.integers(0, count - 1), min_size=1)))
)
def test_the_search_keeps_just_the_layers_that_are_needed(case):
    count, needed = case

    kept = fewest_in_float(list(range(count)), lambda layers: needed <= layers)

    assert kept == (sorted(needed) if 2 * len(needed) <= count else None)


@pytest.fixture
def came_quantized(project, task):
    """Gives the declaration of a Q/DQ model that was calibrated on those samples."""

    def make(samples):
        _, path = shipped(project, in_int8(task, samples, check={**LABELLED, "max_drop": 1}))
        shutil.copyfile(path, project.directory / "qdq.onnx")
        return {**task, "onnx": "qdq.onnx", "precision": "int8"}

    return make


@pytest.mark.parametrize(
    ("check", "told"),
    [
        ({"samples": "calibration.npz", "reference": "task.onnx"}, "more than check.max_drop (0.02) below the float"),
        ({**LABELLED, "reference": "task.onnx"}, "below the float model's 1.000"),
        ({"inputs": "batch.npz", "reference": "task.onnx"}, "on 16 samples (top1, agreement with the float model)"),
        (LABELLED, "no better than guessing"),
    ],
)
def test_a_model_that_came_faithfully_bad_is_refused_and_a_good_one_passes(project, came_quantized, check, told):
    project.arrays("batch.npz", image=tasks.samples(16)["image"])

    assert told in refusal(project, {**came_quantized("scaled.npz"), "check": check})
    assert shipped(project, {**came_quantized("calibration.npz"), "check": check})[0].scoring.score == 1


@pytest.mark.parametrize(
    ("more", "told"),
    [
        ({"check": True}, "Give check.samples with labels, or check.samples and the float model as check.reference"),
        ({"check": {"reference": "task.onnx"}}, "a score needs check.samples"),
        ({"check": {**LABELLED, "reference": "qdq.onnx"}}, "is quantized itself"),
        ({"check": {"samples": "calibration.npz"}}, "nothing to hold it against"),
        ({"quantize": {"samples": "calibration.npz"}}, "has Q/DQ nodes already"),
        ({"quantize": True}, "needs samples to calibrate on"),
    ],
)
def test_what_a_quantized_model_lacks_is_asked_for(project, came_quantized, more, told):
    assert told in refusal(project, {**came_quantized("calibration.npz"), **more})


def test_an_engine_that_is_live_with_check_true_stands_in_no_other_models_way(project, came_quantized):
    declaration = project.declare({**came_quantized("calibration.npz"), "check": True})

    assert prepare(declaration, Installation("trtexec", "10.3.0", []), built=["task"]).order.models[0].quantized


def qdq(project, constants, operand="x"):
    text = f"""<ir_version: 8, opset_import: ["" : 17]> g (float[1,2] x) => (float[1,2] y) <{constants}> {{
        [q] steps = QuantizeLinear({operand}, scale, zero)
        back = DequantizeLinear(steps, scale, zero)
        y = Add(x, back) }}"""
    project.write("qdq.onnx", onnx.parser.parse_model(text).SerializeToString())
    return {"name": "m", "onnx": "qdq.onnx", "precision": "int8"}


@pytest.mark.parametrize(
    ("constants", "told"),
    [
        ("float scale = {0.1}, int8 zero = {-128}", "node q (QuantizeLinear) has a zero point that is not 0"),
        ("float scale = {0.1}, uint8 zero = {0}", "has a zero point in uint8"),
        ("float scale = {0.1}, int32 zero = {0}", "takes int32, as a quantized bias is"),
        ("float scale = {0}, int8 zero = {0}", "has a scale that is not above 0"),
        ("float[2] scale = {0.1, 0.2}, int8[2] zero = {0, 0}", "a scale for each channel of an activation"),
    ],
)
def test_q_dq_that_tensorrt_refuses_is_a_mistake(project, constants, told):
    assert told in project.mistakes(qdq(project, constants))


def test_weights_may_have_a_scale_for_each_channel_and_the_dla_may_be_told_to_take_uint8(project):
    weights = "float[1,2] w = {1, 2}, float[2] scale = {0.1, 0.2}, int8[2] zero = {0, 0}"
    assert project.model(qdq(project, weights, "w")).quantized

    unsigned = qdq(project, "float scale = {0.1}, uint8 zero = {128}")
    assert project.model({**unsigned, "dla_core": 0, "extra_args": ["--uint8AsymmetricQuantizationDLA"]}).quantized
