"""A user's project with generated models, and the controller's entry points."""

import numpy as np
import onnx
import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._builders.choice import builder_of
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.report import Installation
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.preparation import prepare
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.host import read_declaration
from onnx import helper

from tests.virtual_fleet import models

STATIC = {"name": "m", "onnx": "static.onnx"}
DYNAMIC = {"name": "m", "onnx": "dynamic.onnx", "shapes": {"x": {"min": "1x8", "opt": "2x8", "max": "4x8"}}}


def trtexec(version):
    return builder_of(Installation("trtexec", version, []))


class Project:
    def __init__(self, directory):
        self.directory = directory
        models.tiny(directory / "static.onnx", static=True)
        models.tiny(directory / "dynamic.onnx")

    def write(self, name, content):
        (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        (self.directory / name).write_bytes(content)

    def arrays(self, name, **arrays):
        np.savez(self.directory / name, **arrays)

    def graph(self, name, inputs, nodes=None, outputs=None):
        """Float inputs by shape, outputs by type. By default each input goes through a Relu."""
        nodes = nodes or [helper.make_node("Relu", [x], [f"{x}_out"], f"/model.22/norm_{x}") for x in inputs]
        outputs = outputs or {node.output[0]: onnx.TensorProto.FLOAT for node in nodes}
        graph = helper.make_graph(
            nodes,
            "model",
            [helper.make_tensor_value_info(each, onnx.TensorProto.FLOAT, shape) for each, shape in inputs.items()],
            [helper.make_tensor_value_info(each, kind, None) for each, kind in outputs.items()],
        )
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        self.write(name, model.SerializeToString())

    def declare(self, *declared, **variables):
        given = {"trt_engines_project_dir": str(self.directory), "trt_engines_models": list(declared), **variables}
        return read_declaration(given)

    def model(self, declared, **variables):
        return self.declare(declared, **variables).order.models[0]

    def mistakes(self, *declared, **variables):
        with pytest.raises(FleetError) as raised:
            self.declare(*declared, **variables)
        return raised.value.message

    def ship(self, *declared, version="10.3.0", **variables):
        return prepare(self.declare(*declared, **variables), Installation("trtexec", version, []))
