"""FP16 conversions and references."""

import numpy as np
import onnx
import onnxruntime
import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._engines.tensors import seeded_tensor
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._tensorrt.report import read_report
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration import preparation
from onnx import TensorProto, helper

from tests.unit.declaration.project import DYNAMIC, STATIC
from tests.unit.parsers.shared import SHARED, each_row
from tests.virtual_fleet import models

FP16 = {**STATIC, "precision": "fp16"}


def converted(project, shipment, index=0):
    """The converted ONNX, laid out as on a device."""
    (entry,) = shipment.job.models[index].converted.values()
    for name, digest in {"model.onnx": entry["onnx"], **entry["external_data"]}.items():
        project.write(f"device{index}/{name}", shipment.files[digest].read_bytes())
    return project.directory / f"device{index}/model.onnx"


def infer(path, **feeds):
    return onnxruntime.InferenceSession(path).run(None, feeds)


def reference(shipment, name, index=0):
    return np.fromfile(shipment.files[shipment.job.models[index].reference["outputs"][name]["file"]], "<d")


def noise(*shape, name="x", seed=0):
    return np.frombuffer(b"".join(seeded_tensor(name, "fp32", int(np.prod(shape)), seed)), "<f").reshape(shape)


def test_only_a_release_without_the_flag_gets_a_conversion(project):
    assert project.ship(FP16, version="10.16.2").job.models[0].converted == {}
    graph = onnx.load(converted(project, project.ship(FP16, version="11.0"))).graph
    ends = [(each.name, each.type.tensor_type.elem_type) for each in (*graph.input, *graph.output)]
    assert ends == [("x", TensorProto.FLOAT), ("y", TensorProto.FLOAT)]
    assert {each.data_type for each in graph.initializer} == {TensorProto.FLOAT16}


def test_named_layers_stay_fp32(project):
    path = converted(project, project.ship({**FP16, "layer_precisions": {"/y/Add": "fp32"}}, version="11.0"))
    types = {each.name: each.data_type for each in onnx.load(path).graph.initializer}
    assert types == {"weight": TensorProto.FLOAT16, "bias": TensorProto.FLOAT}


def test_work_is_done_once_and_again_if_the_cache_is_damaged(project, monkeypatch):
    declared = {**FP16, "check": True}
    first = project.ship(declared, version="11.0")
    with monkeypatch.context() as patch:
        patch.setattr(preparation, "convert_to_fp16", None)
        patch.setattr(preparation, "compute_reference", None)
        assert project.ship(declared, version="11.0") == first
    intact = converted(project, first).read_bytes()
    for path in (project.directory.parent / "cache/files").iterdir():
        path.write_bytes(b"damaged")
    assert converted(project, project.ship(declared, version="11.0")).read_bytes() == intact


def test_models_with_one_graph_keep_their_own_external_weights(project):
    paths = [models.backbone(project.directory / f"{seed}/m.onnx", seed, external_data=True) for seed in (0, 1)]
    common = {"precision": "fp16", "check": True, "shapes": {"image": "1x3x16x16"}}
    shipment = project.ship(*({"name": p.parent.name, "onnx": str(p), **common} for p in paths), version="11.0")
    assert len({model.onnx for model in shipment.job.models}) == 1
    image = noise(1, 3, 16, 16, name="image")
    for index, path in enumerate(paths):
        expected = infer(path, image=image)[0]
        assert np.allclose(reference(shipment, "descriptors", index), expected.ravel(), atol=1e-5)
        assert np.allclose(infer(converted(project, shipment, index), image=image)[0], expected, atol=0.05)


def test_a_seeded_reference_is_at_opt(project):
    shipment = project.ship({**DYNAMIC, "check": {"seed": 7}})
    assert np.allclose(
        reference(shipment, "y"), infer(project.directory / "dynamic.onnx", x=noise(2, 8, seed=7))[0].ravel()
    )
    assert shipment.job.models[0].reference["inputs"] == {}


def test_given_inputs_choose_their_profile(project):
    project.arrays("in.npz", x=np.ones((9, 8)))
    declared = {**DYNAMIC, "check": {"inputs": "in.npz"}}
    assert "x 9x8 lies outside the declared shapes" in project.mistakes(declared)
    shipment = project.ship({**declared, "shapes": None, "profiles": [{"x": "1x8"}, {"x": "9x8"}]})
    found = shipment.job.models[0].reference
    assert (found["profile"], found["shapes"]) == (1, {"x": [9, 8]})
    assert shipment.files[found["inputs"]["x"]["file"]].read_bytes() == np.ones((9, 8), "<f").tobytes()


def test_integer_and_data_dependent_outputs_need_real_inputs(project):
    nodes = [
        helper.make_node("ArgMax", ["x"], ["index"], axis=1),
        helper.make_node("GatherElements", ["x", "index"], ["best"], axis=1),
        helper.make_node("Log", ["x"], ["log"]),
    ]
    outputs = {"index": TensorProto.INT64, "best": TensorProto.FLOAT, "log": TensorProto.FLOAT}
    project.graph("static.onnx", {"x": [1, 3]}, nodes, outputs)
    project.arrays("in.npz", x=[[0.0, 5.0, 1.0]])
    assert project.model({**STATIC, "check": True}).check.outputs == ["log"]
    assert "Give check.inputs" in project.mistakes({**STATIC, "check": {"outputs": "best"}})
    shipment = project.ship({**STATIC, "check": {"inputs": "in.npz"}})
    assert [reference(shipment, name).tolist() for name in ("index", "best")] == [[1], [5]]
    assert shipment.job.models[0].reference["non_finite"] == ["log"]


def test_a_selection_inside_a_branch_is_data_dependent_too(project):
    result = helper.make_tensor_value_info("found", TensorProto.FLOAT, None)
    branch = helper.make_graph([helper.make_node("Unique", ["x"], ["found"])], "branch", [], [result])
    project.graph("static.onnx", {"x": [3]}, [helper.make_node("If", ["x"], ["y"], then_branch=branch)])
    assert "every output is an integer or data-dependent" in project.mistakes({**STATIC, "check": True})


def test_a_model_that_needs_a_plugin_has_no_reference(project):
    project.graph("static.onnx", {"x": [3]}, [helper.make_node("OnlyInTensorRT", ["x"], ["y"])])
    assert project.ship(STATIC).job.models[0].reference == {"non_finite": []}
    with pytest.raises(FleetError, match=r"m: onnxruntime cannot compute(?s:.*)set check.outputs to \[\]"):
        project.ship({**STATIC, "check": True})


REAL_SHAPES = {
    "xfeat_dynamic.onnx": {"input": "1x3x64x64"},
    "yunet_n_dynamic.onnx": {"input": "1x3x64x64"},
    "basic_pitch_nmp.onnx": {"serving_default_input_2:0": "1x43844x1"},
    "qdq_relu.onnx": {"input": "1x10"},
    "lighterglue_L3.onnx": {"kpts0": "1x9x2", "kpts1": "1x9x2", "desc0": "1x9x64", "desc1": "1x9x64"},
}


@each_row("models/index.tsv")
def test_real_models_convert_and_parse(project, row):
    rtx = pytest.importorskip("tests.virtual_fleet.onboard.trtexec.rtx", reason="TensorRT-RTX is not installed")
    declared = {**FP16, "onnx": str(SHARED / "models" / row["file"]), "shapes": REAL_SHAPES.get(row["file"])}
    errors = rtx.parse(str(converted(project, project.ship({**declared, "check": False}, version="11.0"))))
    if row["file"].startswith("lighterglue"):
        report = read_report("\n".join(f"[E] {line}" for line in errors), 1)
        assert report.cause == "unsupported_op"
        assert report.advice.startswith("The node is /net/NonZero (NonZero). ")
    else:
        assert errors == []
