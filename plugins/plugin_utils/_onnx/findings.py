# GNU General Public License v3.0+ (see COPYING)
"""What is found out about an ONNX. These types need none of the large libraries."""

from __future__ import annotations

from typing import NamedTuple

from ...module_utils._contract.codec import Record
from ...module_utils._contract.order import Conversion, TensorSpec

MAX_TOP_K = 3840


class Graph(Record):
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    quantized: bool
    needs_plugins: bool
    external_data: dict[str, int]
    metadata: dict[str, str]
    rare_types: list[str]
    obstacles: list[str]  # why no TensorRT can build it, each with its cure
    top_k_inputs: list[str]  # their value is the K of a TopK
    unsigned_quantization: str | None = None  # an obstacle, but for a flag of the DLA's


class InputArray(Record):
    name: str
    shape: list[int]
    kind: str
    values: list[int]  # if it may be a shape tensor
    range: list[float] | None = None  # of floats


class ErrorLimits(NamedTuple):
    limit: float  # check.max_relative_error
    amplitude: float  # of the trials' relative noise
    floor: float  # a difference below this is ignored


class Probe(Record):
    """The inputs on which the model says most."""

    inputs: str | None  # an .npz in the cache. None where they are the operator's, or the seeded ones
    silent: dict[str, str]  # by output, why it proves nothing even so


class Overflow(Record):
    layers: list[str]
    renamed_onnx: str | None = None  # the same graph, if trtexec needs other names for those layers
    error: str | None = None


class Converted(Record):
    """An FP16 conversion, with what is ``broken`` or ``wrong`` in its outputs when compared with the reference."""

    files: Conversion
    broken: list[str]
    wrong: list[str]
