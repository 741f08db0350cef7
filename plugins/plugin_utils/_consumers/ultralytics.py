# GNU General Public License v3.0+ (see COPYING)
"""The header that Ultralytics' loader expects in front of an engine, from the metadata of its ONNX."""

from __future__ import annotations

import ast
import json
from collections.abc import Mapping
from typing import Any

from ...module_utils._contract.order import Model
from ...module_utils._errors import FleetError
from ...module_utils._tensorrt.header import MAX_METADATA_BYTES

_NEEDED = ("stride", "task", "batch", "imgsz", "names")  # older loaders raise KeyError for these
# The exporter writes each with str(). The rest is text, even a version that looks like a number.
_LITERALS = ("stride", "batch", "channels", "imgsz", "names", "args", "end2end", "kpt_shape", "kpt_names")
_INPUT = "images"


def is_its_export(properties: Mapping[str, str]) -> bool:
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
    if _INPUT not in (each.name for each in model.inputs):
        raise FleetError(f"Ultralytics feeds an input named {_INPUT}, and this ONNX has none.")
