"""What classic TensorRT has and TensorRT-RTX lacks: data-dependent shapes, and the EfficientNMS plugin."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from onnx import helper

from .graph import reads

DATA_DEPENDENT = {"NonMaxSuppression", "NonZero"}
PLUGIN = "EfficientNMS_TRT"
LACKING = {*DATA_DEPENDENT, PLUGIN}


def downstream(graph: onnx.GraphProto, operators: set[str]) -> set[str]:
    reached: set[str] = set()
    for node in graph.node:
        if node.op_type in operators or reached.intersection(reads(node)):
            reached.update(node.output)
    return reached


def _inferred(model: onnx.ModelProto) -> dict[str, onnx.ValueInfoProto]:
    graph = onnx.shape_inference.infer_shapes(model).graph
    return {value.name: value for value in (*graph.input, *graph.value_info, *graph.output)}


def with_placeholders(model: onnx.ModelProto) -> onnx.ModelProto:
    """The whole model, with new inputs in place of what those operators compute."""
    whole, typed = onnx.ModelProto(), _inferred(model)
    whole.CopyFrom(model)
    for node in [node for node in whole.graph.node if node.op_type in LACKING]:
        whole.graph.node.remove(node)
        known = typed[node.output[0]].type.tensor_type.shape.dim if node.output[0] in typed else []
        results: list[tuple[int, Any]] = [(onnx.TensorProto.INT64, [n.dim_value or None for n in known] or [None] * 2)]
        if node.op_type == PLUGIN:
            real = typed[node.input[0]].type.tensor_type.elem_type
            ranks = [(onnx.TensorProto.INT32, 2), (real, 3), (real, 2), (onnx.TensorProto.INT32, 2)]
            results = [(kind, [None] * rank) for kind, rank in ranks]
        for name, (kind, shape) in zip(node.output, results, strict=True):
            whole.graph.input.append(helper.make_tensor_value_info(f"{name}/given", kind, shape))
            whole.graph.node.insert(0, helper.make_node("Identity", [f"{name}/given"], [name]))
    return whole


def before(model: onnx.ModelProto, operators: set[str]) -> onnx.ModelProto:
    """The model up to these operators. What they and later nodes would read become outputs."""
    cut = onnx.ModelProto()
    cut.CopyFrom(model)
    later = downstream(model.graph, operators)
    kept = [node for node in model.graph.node if not later.intersection(node.output)]
    computed = {name for node in kept for name in node.output}
    read = [name for node in model.graph.node if later.intersection(node.output) for name in reads(node)]
    outputs = {value.name: value for value in model.graph.output if value.name not in later}
    typed = _inferred(model)
    for name in filter(computed.__contains__, read):
        outputs.setdefault(name, typed.get(name, helper.make_empty_tensor_value_info(name)))
    del cut.graph.node[:], cut.graph.output[:]
    cut.graph.node.extend(kept)
    cut.graph.output.extend(outputs.values())
    return cut


def unknown_axes(model: onnx.ModelProto, shapes: dict[str, list[int]]) -> dict[str, list[int]]:
    """By output, the axes whose length the input shapes do not settle."""
    dependent = downstream(model.graph, DATA_DEPENDENT)
    if not dependent:
        return {}
    fixed = onnx.ModelProto()
    fixed.CopyFrom(model)
    for value in fixed.graph.input:
        for dimension, size in zip(value.type.tensor_type.shape.dim, shapes.get(value.name, []), strict=False):
            dimension.dim_value = size
    return {
        value.name: [axis for axis, each in enumerate(value.type.tensor_type.shape.dim) if each.dim_value <= 0]
        for value in onnx.shape_inference.infer_shapes(fixed, data_prop=True).graph.output
        if value.name in dependent
    }


def _overlap(one: Any, other: Any) -> float:
    shared = np.prod(np.clip(np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2]), 0, None))
    union = np.prod(one[2:] - one[:2]) + np.prod(other[2:] - other[:2]) - shared
    return float(shared / union) if union > 0 else 0.0


def efficient_nms(node: onnx.NodeProto, boxes: Any, scores: Any) -> list[Any]:
    """The plugin's four outputs. Its optional anchors are not followed."""
    given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    batch, most = len(scores), given["max_output_boxes"]
    if given["score_activation"]:
        scores = 1 / (1 + np.exp(-scores))
    if given["box_coding"]:
        boxes = np.concatenate([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], -1)
    boxes = np.broadcast_to(boxes if boxes.ndim == 4 else boxes[:, :, None], (*scores.shape, 4))
    counts, labels = np.zeros((batch, 1), np.int32), np.zeros((batch, most), np.int32)
    corners, best = np.zeros((batch, most, 4), np.float32), np.zeros((batch, most), np.float32)
    for image in range(batch):
        count = 0
        for flat in np.argsort(-scores[image], axis=None, kind="stable"):
            row, label = divmod(int(flat), scores.shape[2])
            box, score = boxes[image, row, label], scores[image, row, label]
            if count == most or not score >= given["score_threshold"]:
                break
            rivals = [n for n in range(count) if given.get("class_agnostic") or labels[image, n] == label]
            if label != given["background_class"] and all(
                _overlap(box, corners[image, n]) <= given["iou_threshold"] for n in rivals
            ):
                corners[image, count], best[image, count], labels[image, count] = box, score, label
                count += 1
        counts[image] = count
    return [counts, corners, best, labels]
