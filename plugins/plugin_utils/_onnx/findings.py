# GNU General Public License v3.0+ (see COPYING)
"""What is found out about an ONNX. These types need none of the large libraries."""

from __future__ import annotations

from ...module_utils._contract.codec import Record
from ...module_utils._contract.order import Conversion, TensorSpec


class Graph(Record):
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    quantized: bool
    needs_plugins: bool
    external_data: dict[str, int]
    metadata: dict[str, str]


class InputArray(Record):
    name: str
    shape: list[int]
    kind: str
    values: list[int]  # if it may be a shape tensor


class Overflow(Record):
    layers: list[str]
    renamed_onnx: str | None = None  # the same graph, if trtexec needs other names for those layers
    error: str | None = None


class Converted(Record):
    """With what is ``broken`` or ``wrong`` in its outputs, by the model's reference."""

    files: Conversion
    broken: list[str]
    wrong: list[str]
