# GNU General Public License v3.0+ (see COPYING)
"""The header that Ultralytics' loader expects in front of an engine, from the metadata of its ONNX."""

from __future__ import annotations

import ast
import json
import math
from collections.abc import Mapping
from typing import Any

from ...module_utils._contract.order import Model
from ...module_utils._errors import FleetError
from ...module_utils._tensorrt.header import MAX_METADATA_BYTES
from .engine import spans, spans_text

_NEEDED = ("stride", "task", "batch", "imgsz", "names")  # older loaders raise KeyError for these
# The exporter writes each with str(). The rest is text, even a version that looks like a number.
_LITERALS = ("stride", "batch", "channels", "imgsz", "names", "args", "end2end", "kpt_shape", "kpt_names")
_INPUT = "images"
_FRAMES = {"a 16:9": (9, 16), "a 4:3": (3, 4), "an upright": (16, 9)}  # by height and width
_WITHOUT_RECT = " If the application passes rect=False, give the publish entry rect: false."


def is_ultralytics_export(properties: Mapping[str, str]) -> bool:
    return {"task", "names", "stride"} <= properties.keys()


def _literal(name: str, text: str) -> Any:
    try:
        return json.loads(json.dumps(ast.literal_eval(text)))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise FleetError(f"the ONNX's metadata has a {name} that cannot be read. Export it again.") from None


def metadata_of(properties: Mapping[str, str]) -> dict[str, Any]:
    if lacking := [name for name in _NEEDED if name not in properties]:
        raise FleetError(
            f"the ONNX's metadata lacks {', '.join(lacking)}. Export it with Ultralytics, and use no tool on it that "
            "drops metadata."
        )
    if len(json.dumps(dict(properties))) > MAX_METADATA_BYTES // 2:
        raise FleetError("the ONNX's metadata is larger than the limit of 512 KiB.")
    return {name: _literal(name, text) if name in _LITERALS else text for name, text in properties.items()}


def require_loadable(model: Model, path: str) -> None:
    if ".engine" not in path:
        raise FleetError(f"Ultralytics knows an engine by its name, so {path} must end in .engine.")
    if _INPUT not in (tensor.name for tensor in model.inputs):
        raise FleetError(f"Ultralytics feeds an input named {_INPUT}, and this ONNX has none.")


def _letterboxed(frame: tuple[int, int], size: tuple[int, int], stride: int) -> tuple[int, int]:
    """The frame is scaled to fit into the size, and then padded only to a multiple of the stride."""
    scale = min(size[0] / frame[0], size[1] / frame[1])

    def padded(side: int) -> int:
        return math.ceil(round(side * scale) / stride) * stride

    return padded(frame[0]), padded(frame[1])


def require_frames_fit(model: Model, metadata: Mapping[str, Any], *, rect: bool) -> None:
    """An engine with any range, even of the batch alone, is fed frames that are not padded to imgsz."""
    images = next((tensor for tensor in model.inputs if tensor.name == _INPUT), None)
    sizes = spans(model, images) if images else []
    if len(sizes) != 4 or all(span.low == span.high for span in sizes):
        return
    try:
        height, width = map(int, metadata["imgsz"])
        fed = {"a full": (height, width)}
        if rect and metadata["task"] != "classify":
            fed |= {name: _letterboxed(frame, (height, width), metadata["stride"]) for name, frame in _FRAMES.items()}
    except (TypeError, ValueError, ZeroDivisionError):
        raise FleetError("the ONNX's metadata has an imgsz or a stride that is no size. Export it again.") from None

    for name, (rows, columns) in fed.items():
        if not (sizes[2].contains(rows) and sizes[3].contains(columns)):
            least = [min(side) for side in zip(*fed.values(), strict=True)]
            way_out = _WITHOUT_RECT if name in _FRAMES else ""
            raise FleetError(
                f"Ultralytics feeds a dynamic engine {name} frame as {rows}x{columns}, but {_INPUT} takes "
                f"{spans_text(sizes)}. Let shapes reach from {least[0]}x{least[1]} to {height}x{width}, "
                f"or give one fixed shape.{way_out}"
            )
