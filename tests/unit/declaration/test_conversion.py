"""FP16 for the builders that have no flag for it."""

import numpy as np
import onnx
import onnxruntime
import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._onnx import conversion
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._onnx.runtime import check_feeds
from onnx import TensorProto, numpy_helper

from tests import networks
from tests.unit.declaration.project import STATIC
from tests.unit.parsers.shared import SHARED, each_row
from tests.virtual_fleet import models

FP16 = {**STATIC, "precision": "fp16"}
WRONG_IN_FP16 = {"scores_lost", "lost_in_function", "padded", "norm"}
CONVERTIBLE = sorted(networks.NETWORKS.keys() - WRONG_IN_FP16 - {"half_silent", "plugin", "unknown", "large"})


def converted(project, shipment, index=0):
    """The converted ONNX, laid out as on a device."""
    (entry,) = shipment.order.models[index].converted.values()
    for name, digest in {"model.onnx": entry.onnx, **entry.external_data}.items():
        project.write(f"device{index}/{name}", shipment.files[digest].read_bytes())
    return project.directory / f"device{index}/model.onnx"


def convert(project, name, **options):
    shipment = project.ship(networks.write(project.directory, name, **options), version="11.0")
    return converted(project, shipment), shipment.order.models[0]


def half_nodes(path):
    graph = onnx.shape_inference.infer_shapes(onnx.load(path), strict_mode=True).graph
    half = {each.name for each in graph.value_info if each.type.tensor_type.elem_type == TensorProto.FLOAT16}
    return [node for node in graph.node if node.op_type != "Cast" and node.output[0] in half]


def parse_errors(path):
    rtx = pytest.importorskip("tests.virtual_fleet.onboard.trtexec.rtx", reason="TensorRT-RTX is not installed")
    return rtx.parse(str(path))[0]


def test_only_a_release_without_the_flag_gets_a_conversion(project):
    assert project.ship(FP16, version="10.16.2").order.models[0].converted == {}
    graph = onnx.load(converted(project, project.ship(FP16, version="11.0"))).graph
    ends = [(each.name, each.type.tensor_type.elem_type) for each in (*graph.input, *graph.output)]
    assert ends == [("x", TensorProto.FLOAT), ("y", TensorProto.FLOAT)]
    assert {each.data_type for each in graph.initializer} == {TensorProto.FLOAT16}


def test_named_layers_stay_fp32(project):
    path = converted(project, project.ship({**FP16, "layer_precisions": {"/y/Add": "fp32"}}, version="11.0"))
    assert [node.name for node in half_nodes(path)] == ["/product/MatMul"]


@pytest.mark.parametrize("name", CONVERTIBLE)
def test_each_kind_stays_valid_and_parses(project, name):
    path, model = convert(project, name)
    onnx.checker.check_model(path, full_check=True)
    assert [entry.warnings for entry in model.converted.values()] == [[]]
    assert parse_errors(path) == []


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("halved", ["Mul", "ReduceSum"]),
        ("scaled", ["Conv", "Resize"]),
        ("tiny_factor", ["Conv", "Mul"]),
        ("tokens", ["Gather", "Gather", "Add"]),
        ("quantized_in_function", []),
    ],
)
def test_sizes_scales_and_quantized_layers_keep_their_precision(project, name, kinds):
    assert [node.op_type for node in half_nodes(convert(project, name)[0])] == kinds


def test_a_branch_is_converted_too(project):
    (branching,) = (node for node in onnx.load(convert(project, "branching")[0]).graph.node if node.op_type == "If")
    assert [each.g.initializer[0].data_type for each in branching.attribute] == [TensorProto.FLOAT16] * 2


def test_an_overflow_is_refused_before_it_travels_unless_a_device_can_fall_back(project):
    with pytest.raises(
        FleetError, match=r"got 0\. These layers underflow or overflow FP16 .*: square, ratio\. Set"
    ) as raised:
        convert(project, "scores_lost")
    assert raised.value.cause == "check_failed"
    assert convert(project, "scores_lost", fallbacks=[{"precision": "fp32"}])[1].overflowing == ["square", "ratio"]
    (entry,) = convert(project, "scores_lost", check=False)[1].converted.values()
    assert "converted to FP16, the model gives wrong answers" in entry.warnings[0]


@pytest.mark.parametrize("layers", ["auto", {"call": "fp32"}])
def test_layers_in_a_function_can_be_kept(project, layers):
    path, _ = convert(project, "lost_in_function", layer_precisions=layers)
    assert [node.name for node in half_nodes(path) if node.name.startswith(("square", "ratio"))] == []


def test_a_faulty_conversion_never_travels(project, monkeypatch):
    def spoil(network, *_):
        network.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.ones((8, 4), kind), "weight"))
        return set()

    monkeypatch.setattr(conversion, "convert_to_fp16", spoil)
    for kind, cause in ((np.float16, "fp16_conversion"), (np.float32, "check_failed")):  # noqa: B007
        with pytest.raises(FleetError) as raised:
            project.ship({**FP16, "check": True}, version="11.0")
        assert raised.value.cause == cause


def test_a_plugin_gets_what_it_got_and_the_conversion_is_called_untried(project):
    path, model = convert(project, "plugin", check=None)
    assert "was not run against the original" in next(iter(model.converted.values())).warnings[0]
    assert list(onnx.load(path).graph.node[-1].input) == ["box_rows", "score_rows"]
    assert parse_errors(path) == []


def test_models_with_one_graph_keep_their_own_external_weights(project):
    paths = [models.backbone(project.directory / f"{seed}/m.onnx", seed, external_data=True) for seed in (0, 1)]
    common = {"precision": "fp16", "check": True, "shapes": {"image": "1x3x16x16"}}
    shipment = project.ship(*({"name": p.parent.name, "onnx": str(p), **common} for p in paths), version="11.0")
    assert len({model.onnx for model in shipment.order.models}) == 1
    for index, (path, model) in enumerate(zip(paths, shipment.order.models, strict=True)):
        expected, got = (
            onnxruntime.InferenceSession(each).run(None, check_feeds(model, None))[0]
            for each in (path, converted(project, shipment, index))
        )
        reference = np.fromfile(shipment.files[model.reference.outputs["descriptors"].file], "<f")
        assert np.allclose(reference, expected.ravel(), atol=1e-5)
        assert np.allclose(got, expected, atol=0.05)


REAL_SHAPES = {
    "xfeat_dynamic.onnx": {"input": "1x3x64x64"},
    "yunet_n_dynamic.onnx": {"input": "1x3x64x64"},
    "basic_pitch_nmp.onnx": {"serving_default_input_2:0": "1x43844x1"},
    "qdq_relu.onnx": {"input": "1x10"},
    "lighterglue_L3.onnx": {"kpts0": "1x9x2", "kpts1": "1x9x2", "desc0": "1x9x64", "desc1": "1x9x64"},
}


@each_row("models/index.tsv")
def test_real_models_convert_and_parse(project, row):
    declared = {**FP16, "onnx": str(SHARED / "models" / row["file"]), "shapes": REAL_SHAPES.get(row["file"])}
    assert parse_errors(converted(project, project.ship({**declared, "check": False}, version="11.0"))) == []
