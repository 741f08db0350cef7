# GNU General Public License v3.0+ (see COPYING)
"""An ONNX in the form that can be rewritten: no functions, nodes in order, each with a name and known types."""

from __future__ import annotations

import collections
import graphlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx

from ...module_utils._errors import Cause, FleetError
from .nodes import all_graphs, inlined, reads, replace_nodes

FLOAT = onnx.TensorProto.FLOAT
HALF = onnx.TensorProto.FLOAT16
BFLOAT = onnx.TensorProto.BFLOAT16
SMALLEST_NORMAL_HALF = 2.0**-14
LARGEST_HALF = 65504.0
_FIRST_IR_WITH_CONSTANT_INITIALIZERS = 4
_UNSAFE_IN_A_FLAG = re.compile(r"[,*']")


def _layer_name(node: Any) -> str:
    """As TensorRT calls it."""
    return str(node.name or f"node_of_{''.join(node.output[:1])}")


def _sort(graph: Any) -> None:
    """TensorRT takes nodes in any order, so some tools write them so."""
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
        written_by = {
            name: node.name for each in all_graphs(written.graph) for node in each.node for name in node.output
        }
        self.model = inlined(written)
        self.model.ir_version = max(self.model.ir_version, _FIRST_IR_WITH_CONSTANT_INITIALIZERS)
        self.graph = self.model.graph
        for graph in all_graphs(self.graph):
            _sort(graph)
        self._opsets = {each.domain.removeprefix("ai.onnx"): each.version for each in self.model.opset_import}
        self._taken = {name for graph in all_graphs(self.graph) for node in graph.node for name in node.output}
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
                given = _layer_name(node)
                node.name = _UNSAFE_IN_A_FLAG.sub("_", given)
                if node.name in self.origins:
                    node.name += f"_{len(self.origins)}"
                if node.name != given or self._written_names[given] != 1:
                    self._renamed.add(node.name)
                self.origins[node.name] = origin

    def _infer_types(self) -> dict[str, int]:
        types: dict[str, int] = {}
        try:
            inferred = onnx.shape_inference.infer_shapes(self.model)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            inferred = self.model  # stale shapes in the file, or an operator of an undeclared domain
        for graph in all_graphs(inferred.graph):
            values = (*graph.input, *graph.value_info, *graph.output)
            types.update({each.name: kind for each in values if (kind := each.type.tensor_type.elem_type)})
            types.update({tensor.name: tensor.data_type for tensor in graph.initializer})
            # onnx gives up at a plugin. After one, an operand still has the type of its like, such as its weights.
            for node in graph.node:
                alike = [*zip(node.input, self.operand_kinds(node)), *zip(node.output, self.result_kinds(node))]  # noqa: B905
                known = {kind: types[name] for name, kind in alike if name in types}
                types.update(
                    {name: known[kind] for name, kind in alike if name and name not in types and kind in known}
                )
        return types

    def schema(self, node: Any) -> Any:
        """None for an operator that is not ONNX's own."""
        if node.domain not in ("", "ai.onnx") or not onnx.defs.has(node.op_type, self._opsets.get("", 1)):
            return None
        return onnx.defs.get_schema(node.op_type, self._opsets.get("", 1))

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
    if not formals or not all(each.is_homogeneous for each in formals):
        return []
    return [formals[min(index, len(formals) - 1)].type_str for index in range(count)]
