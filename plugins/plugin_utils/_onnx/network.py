# GNU General Public License v3.0+ (see COPYING)
"""An ONNX in the form that can be rewritten: no functions, nodes in order, each with a name and known types."""

from __future__ import annotations

import collections
import graphlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx

from ...module_utils._errors import Cause, FleetError
from .nodes import all_graphs, all_nodes, inlined, reads, replace_nodes

FLOAT = onnx.TensorProto.FLOAT
HALF = onnx.TensorProto.FLOAT16
BFLOAT = onnx.TensorProto.BFLOAT16
SMALLEST_NORMAL_HALF = 2.0**-14
LARGEST_HALF = 65504.0
_FIRST_IR_WITH_CONSTANT_INITIALIZERS = 4
_UNSAFE_IN_A_FLAG = re.compile(r"[,*']")


def _layer_name(node: Any) -> str:
    """The name that TensorRT gives to the node's layer."""
    first_result = "".join(node.output[:1])
    return str(node.name or f"node_of_{first_result}")


def _sort(graph: Any) -> None:
    """Put each node after those that it reads. TensorRT takes nodes in any order, so some tools write them unsorted."""
    nodes = list(graph.node)
    producers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs = {index: {producers[name] for name in reads(node) if name in producers} for index, node in enumerate(nodes)}
    if any(earlier > index for index, needed in needs.items() for earlier in needed):
        sorter = graphlib.TopologicalSorter({index: needed - {index} for index, needed in needs.items()})
        try:
            replace_nodes(graph, [nodes[index] for index in sorter.static_order()])
        except graphlib.CycleError:
            raise FleetError("the ONNX's nodes form a cycle. Export it again.", Cause.DECLARATION) from None


class Network:
    """External data stays on disk, in ``folder``. Where no weights are needed, give the file's ``skeleton``."""

    def __init__(self, path: Path, skeleton: Any = None) -> None:
        written = skeleton or onnx.load(path, format="protobuf", load_external_data=False)
        self.folder = path.parent
        self._written_names = collections.Counter(_layer_name(node) for node in written.graph.node)
        written_by = {name: node.name for node in all_nodes(written.graph) for name in node.output}
        self.model = inlined(written)
        self.model.ir_version = max(self.model.ir_version, _FIRST_IR_WITH_CONSTANT_INITIALIZERS)
        self.graph = self.model.graph
        for graph in all_graphs(self.graph):
            _sort(graph)
        self._opsets = {opset.domain.removeprefix("ai.onnx"): opset.version for opset in self.model.opset_import}
        self._taken = {name for node in all_nodes(self.graph) for name in node.output}
        self.types = self._infer_types()
        self._taken.update(self.types)
        self._renamed: set[str] = set()
        # By node, its name in the file. For a node out of a local function, that of the call.
        self.origins: dict[str, str] = {}
        self._name_nodes(written_by)

    def _name_nodes(self, written_by: dict[str, str]) -> None:
        for graph in all_graphs(self.graph):
            for node in reversed(graph.node):
                origin = next((written_by[name] for name in node.output if name and name in written_by), "")
                for name in node.input:
                    written_by.setdefault(name, origin)
                written_name = _layer_name(node)
                node.name = _UNSAFE_IN_A_FLAG.sub("_", written_name)
                if node.name in self.origins:
                    node.name += f"_{len(self.origins)}"
                if node.name != written_name or self._written_names[written_name] != 1:
                    self._renamed.add(node.name)
                self.origins[node.name] = origin

    def _infer_types(self) -> dict[str, int]:
        types: dict[str, int] = {}
        try:
            inferred = onnx.shape_inference.infer_shapes(self.model)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            inferred = self.model  # stale shapes in the file, or an operator of an undeclared domain
        for graph in all_graphs(inferred.graph):
            for value in (*graph.input, *graph.value_info, *graph.output):
                if element_type := value.type.tensor_type.elem_type:
                    types[value.name] = element_type
            types.update({tensor.name: tensor.data_type for tensor in graph.initializer})
            for node in graph.node:
                types.update(self._types_by_schema(node, types))
        return types

    def _types_by_schema(self, node: Any, types: Mapping[str, int]) -> dict[str, int]:
        """onnx infers nothing after a plugin. There, a tensor gets the type of one of its kind, such as the weights."""
        tensors = [
            *zip(node.input, self.operand_kinds(node), strict=False),
            *zip(node.output, self.result_kinds(node), strict=False),
        ]
        by_kind = {kind: types[name] for name, kind in tensors if name in types}
        return {name: by_kind[kind] for name, kind in tensors if name and name not in types and kind in by_kind}

    @property
    def has_16_bit_weights(self) -> bool:
        return any(tensor.data_type in (HALF, BFLOAT) for tensor in self.graph.initializer)

    def schema(self, node: Any) -> Any:
        """None for an operator that is not ONNX's own."""
        opset = self._opsets.get("", 1)
        if node.domain not in ("", "ai.onnx") or not onnx.defs.has(node.op_type, opset):
            return None
        return onnx.defs.get_schema(node.op_type, opset)

    def operand_kinds(self, node: Any) -> list[str]:
        """The schema's name for each operand's type, such as T. Operands of one name have one type."""
        schema = self.schema(node)
        return _kinds(schema.inputs, len(node.input)) if schema else []

    def result_kinds(self, node: Any) -> list[str]:
        schema = self.schema(node)
        return _kinds(schema.outputs, len(node.output)) if schema else []

    def is_named_in_file(self, layer: str) -> bool:
        """Whether trtexec can be told of this node by its name, given the original file."""
        return layer not in self._renamed

    def new_name(self, wanted: str) -> str:
        name = wanted if wanted not in self._taken else f"{wanted}_{len(self._taken)}"
        self._taken.add(name)
        return name


def _kinds(formals: Sequence[Any], count: int) -> list[str]:
    if not formals or not all(formal.is_homogeneous for formal in formals):
        return []
    return [formals[min(index, len(formals) - 1)].type_str for index in range(count)]
