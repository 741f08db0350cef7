"""Reads an ONNX model, and rewrites it so that a CPU computes what a GPU would at lower precision.

onnxruntime's CPU provider runs float16 operators in FP32 and skips the rounding between them. So the graph is
made all FP32, and each value that would be FP16 is cast there and back: it rounds, and past 65504 it is infinite.
"""

from __future__ import annotations

from collections.abc import Iterator
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, inliner, numpy_helper

FLOAT, HALF, BRAIN = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16
TYPE_NAMES: dict[int, str] = {FLOAT: "fp32", HALF: "fp16", TensorProto.DOUBLE: "fp32", BRAIN: "bf16"}
# What these compute from FP16 values is FP16 as it stands.
EXACT = {"Reshape", "Transpose", "Concat", "Slice", "Squeeze", "Unsqueeze", "Flatten", "Identity", "Relu", "MaxPool"}
WEIGHTED = {"Conv", "ConvTranspose", "Gemm", "MatMul", "Add", "Sub", "Mul", "Div"}
# The range that trtexec makes up for INT8 with no calibration.
MADE_UP_RANGE = 4.0
LARGEST_HALF = 65504.0


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _tensors(model: onnx.ModelProto) -> Iterator[TensorProto]:
    for graph in _graphs(model.graph):
        yield from graph.initializer
        yield from (attribute.t for node in graph.node for attribute in node.attribute if attribute.HasField("t"))


def _casts(model: onnx.ModelProto) -> list[onnx.AttributeProto]:
    nodes = [node for graph in _graphs(model.graph) for node in graph.node if node.op_type == "Cast"]
    return [attribute for node in nodes for attribute in node.attribute if attribute.name == "to"]


def _signature(value: onnx.ValueInfoProto) -> list[Any]:
    tensor = value.type.tensor_type
    kind = TYPE_NAMES.get(tensor.elem_type) or TensorProto.DataType.Name(tensor.elem_type).lower()
    return [value.name, kind, [max(-1, dim.dim_value) if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim]]


def _index_layers(model: onnx.ModelProto) -> list[str]:
    """Those that give only integers."""
    try:
        types = _types(model)
    except onnx.shape_inference.InferenceError:
        return []
    whole = (TensorProto.INT32, TensorProto.INT64)
    nodes = [node for node in model.graph.node if all(types.get(name) in whole for name in node.output)]
    return [node.name or f"node_of_{node.output[0]}" for node in nodes]


def describe(data: bytes) -> dict[str, Any] | None:
    try:
        model = onnx.load_from_string(data)
    except DecodeError:
        return None
    if not model.graph.output:
        return None
    model = flattened(model)
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    types = [tensor.data_type for tensor in _tensors(model)] + [cast.i for cast in _casts(model)]
    types += [value.type.tensor_type.elem_type for value in graph.input]
    files = {entry.value for tensor in _tensors(model) for entry in tensor.external_data if entry.key == "location"}
    return {
        "opset": max((entry.version for entry in model.opset_import if not entry.domain), default=0),
        "inputs": [_signature(value) for value in graph.input if value.name not in weights],
        "outputs": [_signature(value) for value in graph.output],
        "layers": [node.name or f"node_of_{node.output[0]}" for node in graph.node],
        "tensors": [value.name for value in graph.input] + [name for node in graph.node for name in node.output],
        "external": sorted(files),
        "quantized": any(node.op_type in ("QuantizeLinear", "DequantizeLinear") for node in graph.node),
        "half": HALF in types,
        "bf16": BRAIN in types,
        "fp8": TensorProto.FLOAT8E4M3FN in types,
        "operators": [node.op_type for node in graph.node],
        "index_layers": _index_layers(model),
    }


def reads(node: onnx.NodeProto) -> list[str]:
    bodies = [body for attribute in node.attribute if attribute.HasField("g") for body in _graphs(attribute.g)]
    return [*node.input, *(name for body in bodies for inner in body.node for name in inner.input)]


def _sort(graph: onnx.GraphProto) -> None:
    """TensorRT takes nodes in any order, and float16 converters append their casts at the end."""
    nodes = list(graph.node)
    producers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for index, node in enumerate(nodes):
        sorter.add(index, *(producers[name] for name in reads(node) if name in producers))
    graph.node.extend([nodes[index] for index in sorter.static_order()])
    del graph.node[: len(nodes)]


def flattened(model: onnx.ModelProto) -> onnx.ModelProto:
    model = inliner.inline_local_functions(model) if model.functions else model
    _sort(model.graph)
    return model


def load(path: str) -> onnx.ModelProto:
    """Without its external data, and with its local functions written out."""
    return flattened(onnx.load_model(path, format="protobuf", load_external_data=False))


def _types(model: onnx.ModelProto) -> dict[str, int]:
    types = {}
    for graph in _graphs(onnx.shape_inference.infer_shapes(model).graph):
        for value in (*graph.input, *graph.value_info, *graph.output):
            types[value.name] = value.type.tensor_type.elem_type
        types.update({tensor.name: tensor.data_type for tensor in graph.initializer})
    return types


def _widen(model: onnx.ModelProto) -> None:
    for tensor in _tensors(model):
        if tensor.data_type in (HALF, BRAIN):
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    for cast in _casts(model):
        cast.i = FLOAT if cast.i in (HALF, BRAIN) else cast.i
    for graph in _graphs(model.graph):
        del graph.value_info[:]
        for value in (*graph.input, *graph.output):
            if value.type.tensor_type.elem_type in (HALF, BRAIN):
                value.type.tensor_type.elem_type = FLOAT


def _data_tensors(graph: onnx.GraphProto, shape_tensors: list[str]) -> set[str]:
    """Those computed from the inputs' values. Arithmetic on shapes and constants keeps its precision in TensorRT."""
    data = {value.name for value in graph.input} - {tensor.name for tensor in graph.initializer} - set(shape_tensors)
    for node in graph.node:
        if node.op_type not in ("Shape", "Size") and (node.op_type in ("If", "Loop") or data & set(node.input)):
            data.update(node.output)
    return data


class _Rewriter:
    """Rebuilds a graph's list of nodes with the losses of precision put in."""

    def __init__(self, data: set[str], narrow: int) -> None:
        self.data = data
        self.narrow = narrow
        self.nodes: list[onnx.NodeProto] = []
        self.rounded: dict[str, str] = {}

    def _round(self, source: str, target: str) -> None:
        self.nodes.append(helper.make_node("Cast", [source], [f"{target}/half"], to=self.narrow))
        self.nodes.append(helper.make_node("Cast", [f"{target}/half"], [target], to=FLOAT))
        self.rounded[target] = target

    def _saturate(self, source: str, target: str, limit: float = MADE_UP_RANGE) -> None:
        for name, bound in (("low", -limit), ("high", limit)):
            value = numpy_helper.from_array(np.array(bound, np.float32))
            self.nodes.append(helper.make_node("Constant", [], [f"{target}/{name}"], value=value))
        self.nodes.append(helper.make_node("Max", [source, f"{target}/low"], [f"{target}/floored"]))
        self.nodes.append(helper.make_node("Min", [f"{target}/floored", f"{target}/high"], [target]))

    def add(self, original: onnx.NodeProto, inputs: list[str], outputs: list[str], saturate: bool) -> None:
        node = onnx.NodeProto()
        node.CopyFrom(original)
        for name in inputs:
            if name not in self.rounded:
                self.rounded[name] = f"{name}/rounded"
                if name not in self.data:  # TensorRT gives a weight that would overflow the closest finite value
                    self._saturate(name, f"{name}/finite", LARGEST_HALF)
                self._round(name if name in self.data else f"{name}/finite", self.rounded[name])
        node.input[:] = [self.rounded[name] if name in inputs else name for name in original.input]
        if node.op_type in EXACT and not saturate:
            self.rounded.update({name: name for name in outputs})
            outputs = []
        node.output[:] = [f"{name}/exact" if name in outputs else name for name in original.output]
        self.nodes.append(node)
        for name in outputs:
            (self._saturate if saturate else self._round)(f"{name}/exact", name)


def prepare(
    path: str,
    narrows: bool,
    made_up_ranges: bool,
    held_in_fp32: list[str],
    shape_tensors: list[str],
    bf16: bool = False,
) -> bytes:
    """The model in one piece, with its arithmetic as the engine would have it. It narrows to FP16, or to BF16."""
    model = load(path)
    types = _types(model)
    for tensor in _tensors(model):
        if tensor.data_location == TensorProto.EXTERNAL:
            # Not onnx's own loader, which refuses the links that TensorRT follows.
            where = {entry.key: entry.value for entry in tensor.external_data}
            with open(f"{path.rpartition('/')[0] or '.'}/{where['location']}", "rb") as file:
                file.seek(int(where.get("offset", 0)))
                tensor.raw_data = file.read(int(where.get("length", -1)))
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    _widen(model)
    data = _data_tensors(model.graph, shape_tensors)
    rewriter = _Rewriter(data, BRAIN if bf16 else HALF)
    for node in model.graph.node:
        free = (node.name or f"node_of_{node.output[0]}") not in held_in_fp32 and bool(data & set(node.output))
        narrow = (HALF, BRAIN, FLOAT) if free and (narrows or made_up_ranges) else (HALF, BRAIN)
        operands = [name for name in node.input if name in data or node.op_type in WEIGHTED]
        inputs = [name for name in operands if free and narrows and types.get(name) == FLOAT]
        outputs = [name for name in node.output if name in data and types.get(name) in narrow]
        rewriter.add(node, inputs, outputs, made_up_ranges)
    del model.graph.node[:]
    model.graph.node.extend(rewriter.nodes)
    return bytes(model.SerializeToString())
