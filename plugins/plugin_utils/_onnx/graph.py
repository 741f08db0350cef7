# GNU General Public License v3.0+ (see COPYING)
"""What the checks need to know of an ONNX, and of a file of inputs for it."""

from __future__ import annotations

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy
import onnx
from google.protobuf.message import DecodeError

from ...module_utils._contract.order import TensorSpec
from ...module_utils._errors import FleetError
from .findings import Graph, InputArray
from .flow import Flow
from .input_roles import shape_sources, with_roles
from .network import Network
from .nodes import all_initializers, all_nodes, attributes_of, inlined, is_foreign
from .obstacles import Obstacles
from .operators import QUANTIZING
from .quantization_faults import QuantizationFaults
from .skeleton import read_skeleton

_TYPES = {"FLOAT": "fp32", "FLOAT16": "fp16", "DOUBLE": "fp64", "BFLOAT16": "bf16"}
_LISTED_VALUES = 64


def _is_legible(graph: Any) -> bool:
    """protobuf lets unknown types through, and gives bytes for a name that is not UTF-8."""
    tensors = [*graph.input, *graph.output]
    types = {value.type.tensor_type.elem_type for value in tensors}
    if not types <= set(onnx.TensorProto.DataType.values()):
        return False
    words = [word for node in all_nodes(graph) for word in (node.name, node.op_type)]
    words += [value.name for value in tensors]
    words += [dimension.dim_param for value in tensors for dimension in value.type.tensor_type.shape.dim]
    words += _external_data(graph).keys()
    return all(isinstance(word, str) and "\0" not in word for word in words)


def _load(path: Path) -> Any:
    try:
        model = onnx.ModelProto.FromString(read_skeleton(path))
        if not model.opset_import or not model.graph.output:
            raise EOFError
        if not _is_legible(model.graph):
            raise ValueError
    except EOFError:
        raise FleetError(f"{path} is truncated, or is no ONNX. Copy or export it again.") from None
    except (ValueError, DecodeError):
        raise FleetError(f"{path} is not an ONNX file, or is damaged. Export the model to ONNX.") from None
    return model


def _tensor(value: Any) -> TensorSpec:
    tensor = value.type.tensor_type
    kind = onnx.TensorProto.DataType.Name(tensor.elem_type)
    # Some exporters write a dynamic dimension as -1.
    shape = [dimension.dim_value if dimension.dim_value > 0 else None for dimension in tensor.shape.dim]
    labels = [str(size or dimension.dim_param or "?") for size, dimension in zip(shape, tensor.shape.dim, strict=True)]
    return TensorSpec(value.name, _TYPES.get(kind, kind.lower()), shape, labels)


def _external_data(graph: Any) -> dict[str, int]:
    """By file of external data, the length that it must have at least."""
    tensors = all_initializers(graph)
    for attribute in attributes_of(all_nodes(graph)):
        tensors += [attribute.t, *attribute.tensors]
    lengths: dict[str, int] = {}
    for tensor in tensors:
        fields = {entry.key: entry.value for entry in tensor.external_data}
        if tensor.data_location and "location" in fields:
            end = sum(int(fields[key]) for key in ("offset", "length") if fields.get(key, "").isdecimal())
            lengths[fields["location"]] = max(end, lengths.get(fields["location"], 0))
    return lengths


def describe_graph(path: Path) -> Graph:
    model = _load(path)
    graph = inlined(model).graph
    constants = {tensor.name for tensor in graph.initializer}
    nodes = all_nodes(graph)
    inputs = with_roles(graph, [_tensor(value) for value in graph.input if value.name not in constants])
    obstacles = Obstacles(graph, inputs)
    faults = QuantizationFaults(graph, [tensor.name for tensor in inputs])
    reasons = list(obstacles.reasons())
    if fault := faults.first():
        reasons.append(fault)
    return Graph(
        inputs=inputs,
        outputs=list(map(_tensor, graph.output)),
        quantized=any(node.op_type in QUANTIZING for node in nodes),
        needs_plugins=any(map(is_foreign, nodes)),
        external_data=_external_data(graph),
        metadata={str(entry.key): str(entry.value) for entry in model.metadata_props},
        rare_types=obstacles.rare_types(),
        obstacles=reasons,
        unsigned_quantization=faults.unsigned(),
        top_k_inputs=obstacles.top_k_inputs(),
    )


def tensor_names(path: Path) -> set[str]:
    graph = _load(path).graph
    results = {name for node in all_nodes(graph) for name in node.output}
    return results | {value.name for value in graph.input}


def node_names(path: Path) -> list[str]:
    return [node.name for node in all_nodes(_load(path).graph) if node.name]


def index_layers(path: Path) -> list[str]:
    """The nodes that give integers, truth values or a shape. TensorRT refuses a float type for them."""
    written = _load(path)
    outputs = {node.name: list(node.output) for node in all_nodes(written.graph) if node.name}
    network = Network(path, written)
    flow = Flow(network, [])
    sizes = shape_sources(all_nodes(network.graph))
    return [
        layer for layer, names in outputs.items() if any(name in sizes or not flow.is_float(name) for name in names)
    ]


def _array(name: str, array: Any) -> InputArray:
    is_listed = array.dtype.kind in "iu" and array.size <= _LISTED_VALUES
    values = array.ravel().tolist() if is_listed else []
    ends = [float(array.min()), float(array.max())] if array.dtype.kind == "f" and array.size else None
    return InputArray(name, list(array.shape), array.dtype.kind, values, ends)


def describe_inputs(path: Path) -> list[InputArray]:
    try:
        with numpy.load(path, allow_pickle=False) as arrays:
            return [_array(name, array) for name, array in arrays.items()]
    except (ValueError, TypeError, EOFError, AttributeError, RuntimeError, zipfile.BadZipFile, zlib.error):
        raise FleetError(
            f"{path} is not an .npz of plain arrays. Write it with numpy.savez(file, NAME=array)."
        ) from None
