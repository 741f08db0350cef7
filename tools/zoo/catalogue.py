"""The pretrained models: how each is declared, and what its outputs mean."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple


class Entry(NamedTuple):
    title: str
    shapes: Mapping[str, Any]
    channels: Mapping[str, int]  # by output, the axis of its channels
    boxes: Mapping[str, float] = {}  # by output, how much of its unit one pixel is
    labels: str | None = None
    scores: str | None = None  # those of detections


_TOKENS = {"min": "1x1", "opt": "2x16", "max": "4x128"}
_STRIDES = (8, 16, 32)
CATALOGUE = {
    "minilm": Entry(
        "all-MiniLM-L6-v2",
        dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), _TOKENS),
        {"last_hidden_state": 2},
    ),
    "resnet18": Entry("ResNet-18", {}, {"logits": 1}, labels="label"),
    "dinov2": Entry("DINOv2-small", {}, {"features": 2}),
    "detr": Entry("DETR-ResNet-50, top 100", {}, {"boxes": 2}, {"boxes": 1}, "labels", "scores"),
    "whisper_encoder": Entry("Whisper-tiny's encoder", {}, {"features": 2}),
    "xfeat": Entry("XFeat", {"input": "1x3x512x512"}, {"descriptors": 1, "keypoint_logits": 1}),
    "yunet": Entry(
        "YuNet",
        {"input": "1x3x320x320"},
        {f"{kind}_{stride}": 2 for kind in ("bbox", "kps") for stride in _STRIDES},
        {f"bbox_{stride}": 1 / stride for stride in _STRIDES},
        scores="obj_16",
    ),
}


def declaration(name: str) -> dict[str, Any]:
    shapes = {
        input_name: dict(each) if isinstance(each, dict) else each
        for input_name, each in CATALOGUE[name].shapes.items()
    }
    return {
        "name": name,
        "onnx": f"{name}.onnx",
        "precision": "fp16",
        "shapes": shapes,
        "check": {"inputs": f"{name}.npz"},
    }
