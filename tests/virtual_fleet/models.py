"""Small seeded ONNX models: python -m tests.virtual_fleet.models backbone OUT.onnx"""

import argparse
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET, IR_VERSION = 17, 8
Shapes = Mapping[str, Sequence[int | str]]


def _node(op: str, inputs: list[str], output: str, **attributes: Any) -> onnx.NodeProto:
    return helper.make_node(op, inputs, [output], name=f"/{output}/{op}", **attributes)


def _save(
    path: str | Path,
    nodes: list[onnx.NodeProto],
    weights: Mapping[str, Any],
    inputs: Shapes,
    outputs: Shapes,
    external_data: bool = False,
) -> Path:
    def tensors(shapes: Shapes) -> list[onnx.ValueInfoProto]:
        return [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in shapes.items()]

    initializers = [numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "model", tensors(inputs), tensors(outputs), initializers)
    model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)])
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    data = path.with_name(f"{path.name}.data")
    if external_data:
        # onnx appends to a data file that exists.
        data.unlink(missing_ok=True)
    onnx.save_model(model, path, save_as_external_data=external_data, location=data.name, size_threshold=0)
    return path


def backbone(path: str | Path, seed: int = 0, external_data: bool = False) -> Path:
    """Like XFeat: a grey, normalised image goes down to an eighth of its size, where three heads read it."""
    random = np.random.default_rng(seed)
    weights = {"norm.scale": np.ones(1, np.float32), "norm.bias": np.zeros(1, np.float32)}

    def conv(source: str, output: str, channels_in: int, channels_out: int, size: int) -> onnx.NodeProto:
        kernel = random.normal(0, (2 / (channels_in * size**2)) ** 0.5, (channels_out, channels_in, size, size))
        weights[f"{output}.weight"] = kernel.astype(np.float32)
        weights[f"{output}.bias"] = random.normal(0, 0.1, channels_out).astype(np.float32)
        return _node("Conv", [source, f"{output}.weight", f"{output}.bias"], output, strides=[size, size])

    nodes = [
        _node("ReduceMean", ["image"], "grey", axes=[1]),
        _node("InstanceNormalization", ["grey", "norm.scale", "norm.bias"], "norm"),
        conv("norm", "block1", 1, 4, 4),
        _node("Relu", ["block1"], "active1"),
        conv("active1", "block2", 4, 16, 2),
        _node("Relu", ["block2"], "features"),
        conv("features", "descriptors", 16, 16, 1),
        conv("features", "keypoint_logits", 16, 5, 1),
        conv("features", "heatmap", 16, 1, 1),
        _node("Sigmoid", ["heatmap"], "reliability"),
    ]
    heads = {"descriptors": 16, "keypoint_logits": 5, "reliability": 1}
    outputs: Shapes = {name: ["batch", channels, "rows", "columns"] for name, channels in heads.items()}
    return _save(path, nodes, weights, {"image": ["batch", 3, "height", "width"]}, outputs, external_data)


def tiny(path: str | Path, seed: int = 0, external_data: bool = False, static: bool = False) -> Path:
    random = np.random.default_rng(seed)
    weights = {"weight": random.normal(size=(8, 4)).astype(np.float32), "bias": random.random(4, np.float32)}
    nodes = [_node("MatMul", ["x", "weight"], "product"), _node("Add", ["product", "bias"], "y")]
    batch: int | str = 1 if static else "batch"
    return _save(path, nodes, weights, {"x": [batch, 8]}, {"y": [batch, 4]}, external_data)


def overflowing(path: str | Path) -> Path:
    """y = (x + 2)^2 by way of at least 90,000, though its weights, inputs and outputs all fit FP16."""
    weights = {"two": np.float32(2), "gain": np.float32(300)}
    nodes = [
        _node("Add", ["x", "two"], "shifted"),
        _node("Mul", ["shifted", "gain"], "scaled"),
        _node("Mul", ["scaled", "scaled"], "squared"),
        _node("Div", ["squared", "gain"], "reduced"),
        _node("Div", ["reduced", "gain"], "y"),
    ]
    return _save(path, nodes, weights, {"x": [1, 8]}, {"y": [1, 8]})


def quantized(path: str | Path) -> Path:
    """A static convolution with symmetric INT8 Q/DQ nodes on its input and weights."""
    kernel = np.random.default_rng(0).uniform(-1, 1, (4, 3, 3, 3)).astype(np.float32)
    weights = {"weight": kernel, "scale": np.float32(1 / 127), "zero": np.int8(0)}
    nodes = []
    for name in ("x", "weight"):
        nodes.append(_node("QuantizeLinear", [name, "scale", "zero"], f"{name}_q"))
        nodes.append(_node("DequantizeLinear", [f"{name}_q", "scale", "zero"], f"{name}_dq"))
    nodes.append(_node("Conv", ["x_dq", "weight_dq"], "y"))
    return _save(path, nodes, weights, {"x": [1, 3, 8, 8]}, {"y": [1, 4, 6, 6]})


MODELS: dict[str, Callable[[Path], Path]] = {
    "backbone": backbone,
    "tiny": tiny,
    "overflowing": overflowing,
    "quantized": quantized,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a small ONNX model.")
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("path", type=Path)
    arguments = parser.parse_args()
    MODELS[arguments.model](arguments.path)
