"""References, and the cache that holds what the controller has computed."""

import numpy as np
import onnxruntime
import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._proof.tensors import CODES, seeded_tensor
from onnx import TensorProto, helper

from tests.unit.declaration.project import DYNAMIC, STATIC


def infer(path, **feeds):
    return onnxruntime.InferenceSession(path).run(None, feeds)


def reference(shipment, name):
    expected = shipment.order.models[0].reference.outputs[name]
    return np.fromfile(shipment.files[expected.file], CODES[expected.type])


def noise(*shape, name="x", seed=0):
    return np.frombuffer(b"".join(seeded_tensor(name, "fp32", int(np.prod(shape)), seed)), "<f").reshape(shape)


def test_work_is_done_once_and_again_if_the_cache_is_damaged(project, monkeypatch):
    declared = {**STATIC, "precision": "fp16", "check": True}
    first = project.ship(declared, version="11.0")
    with monkeypatch.context() as patch:
        patch.setattr(onnxruntime, "InferenceSession", None)
        assert project.ship(declared, version="11.0") == first
    intact = {digest: path.read_bytes() for digest, path in first.files.items()}
    for path in (project.directory.parent / "cache/files").iterdir():
        path.write_bytes(b"damaged")
    assert {
        digest: path.read_bytes() for digest, path in project.ship(declared, version="11.0").files.items()
    } == intact


def test_a_seeded_reference_is_at_opt(project):
    shipment = project.ship({**DYNAMIC, "check": {"seed": 7}})
    assert np.allclose(
        reference(shipment, "y"), infer(project.directory / "dynamic.onnx", x=noise(2, 8, seed=7))[0].ravel()
    )
    assert shipment.order.models[0].reference.inputs == {}


def test_given_inputs_choose_their_profile(project):
    project.arrays("in.npz", x=np.ones((9, 8)))
    declared = {**DYNAMIC, "check": {"inputs": "in.npz"}}
    assert "x 9x8 lies outside the declared shapes" in project.mistakes(declared)
    shipment = project.ship({**declared, "shapes": None, "profiles": [{"x": "1x8"}, {"x": "9x8"}]})
    found = shipment.order.models[0].reference
    assert (found.profile, found.shapes) == (1, {"x": [9, 8]})
    assert shipment.files[found.inputs["x"]["file"]].read_bytes() == np.ones((9, 8), "<f").tobytes()


def test_integer_outputs_are_compared_too(project):
    nodes = [
        helper.make_node("ArgMax", ["x"], ["index"], axis=1),
        helper.make_node("GatherElements", ["x", "index"], ["best"], axis=1),
        helper.make_node("Log", ["x"], ["log"]),
    ]
    outputs = {"index": TensorProto.INT64, "best": TensorProto.FLOAT, "log": TensorProto.FLOAT}
    project.graph("static.onnx", {"x": [1, 3]}, nodes, outputs)
    project.arrays("in.npz", x=[[0.0, 5.0, 1.0]])
    assert project.model({**STATIC, "check": True}).check.outputs == ["best", "index", "log"]
    shipment = project.ship({**STATIC, "check": {"inputs": "in.npz"}})
    assert [reference(shipment, name).tolist() for name in ("index", "best")] == [[1], [5]]
    assert shipment.order.models[0].reference.non_finite == ["log"]


def test_a_selection_inside_a_branch_is_data_dependent_too(project):
    result = helper.make_tensor_value_info("found", TensorProto.FLOAT, None)
    branch = helper.make_graph([helper.make_node("Unique", ["x"], ["found"])], "branch", [], [result])
    project.graph("static.onnx", {"x": [3]}, [helper.make_node("If", ["x"], ["y"], then_branch=branch)])
    assert project.ship(STATIC).order.models[0].reference.data_dependent == ["y"]


def test_a_model_that_needs_a_plugin_has_no_reference(project):
    project.graph("static.onnx", {"x": [3]}, [helper.make_node("OnlyInTensorRT", ["x"], ["y"])])
    assert "OnlyInTensorRT" in project.ship(STATIC).order.models[0].reference.not_compared["y"]
    with pytest.raises(
        FleetError, match=r"m: onnxruntime cannot compute the reference at x 3: .*check.outputs to \[\]"
    ):
        project.ship({**STATIC, "check": True})
