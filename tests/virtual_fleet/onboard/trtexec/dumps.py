"""How trtexec writes out the values of tensors: --exportOutput, --dumpOutput and --dumpRawBindingsToFile."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from .console import Asserted, dims, info

CODES = {"fp16": "e", "bf16": "H", "int64": "q", "int32": "i", "int8": "b", "uint8": "B", "bool": "?"}
NAMES_IN_8_6 = {"fp32": "Float", "fp16": "Half", "int8": "Int8", "uint8": "UInt8", "int32": "Int32", "bool": "Bool"}
CHUNK_VALUES = 1 << 18


class Binding(NamedTuple):
    name: str
    side: str
    kind: str
    # The execution context keeps -1 for a dimension that depends on the data.
    shape: list[int]
    final_shape: list[int]
    data: bytes


def item_size(kind: str) -> int:
    return struct.calcsize("<" + CODES.get(kind, "f"))


def _printed(kind: str, data: bytes, version: tuple[int, ...]) -> bytes:
    if kind == "bf16":  # the upper half of an FP32
        kind, data = "fp32", b"".join(b"\0\0" + data[start : start + 2] for start in range(0, len(data), 2))
    code = CODES.get(kind, "f")
    values = struct.unpack(f"<{len(data) // item_size(kind)}{code}", data)
    pattern = b"%g" if code in "ef" else b"%c" if kind == "uint8" and version < (10, 16) else b"%d"
    text = b", ".join([pattern] * len(values)) % values
    if pattern == b"%g" and b"nan" in text:  # Python drops the sign that the C library prints
        text = b", ".join(b"-" * (math.isnan(v) and math.copysign(1, v) < 0) + b"%g" % v for v in values)
    return text


def _values(binding: Binding, version: tuple[int, ...]) -> Iterator[bytes]:
    data, size = binding.data, item_size(binding.kind)
    if -1 in binding.shape and version >= (10, 4):
        yield f"Final shape is {dims(binding.final_shape)} reported by the output allocator.\n".encode()
    elif -1 in binding.shape:
        # The count is the product of the dimensions: negative with one -1, and meaningless with two.
        data = bytes(size * max(0, math.prod(binding.shape)))
    for start in range(0, len(data), CHUNK_VALUES * size):
        yield b", " * bool(start) + _printed(binding.kind, data[start : start + CHUNK_VALUES * size], version)


def export_output(path: str, outputs: list[Binding], version: tuple[int, ...]) -> None:
    """The real one never checks that the file was written."""
    with suppress(OSError), open(path, "wb") as file:
        file.write(b"[\n")
        for position, output in enumerate(outputs):
            file.write(f'{"," if position else " "} {{ "name" : "{output.name}"\n'.encode())
            file.write(f'  , "dimensions" : "{dims(output.shape)}"\n  , "values" : [ '.encode())
            file.writelines(_values(output, version))
            file.write(b" ]\n  }\n")
        file.write(b"]\n")


def dump_output(outputs: list[Binding], version: tuple[int, ...]) -> None:
    for output in outputs:
        text = b"".join(_values(output, version)).replace(b", ", b" ")
        info(f"{output.name}: ({dims(output.shape)})", text.decode(errors="replace"))


def dump_raw(bindings: list[Binding], version: tuple[int, ...]) -> None:
    info("Dumping I/O Bindings to RAW Files:")
    for binding in bindings:
        dotted = ".".join(map(str, binding.shape))
        kind = NAMES_IN_8_6[binding.kind] if version < (10,) else binding.kind
        path = re.sub(r"[^A-Za-z0-9._,-]", "_", f"{binding.name}.{binding.side}.{dotted}.{kind}.raw")
        info(
            f"Writing file for {binding.side} binding {binding.name} "
            f"(with datatype {kind} and dimensions {dotted}) to {path}"
        )
        # With a -1 in the shape, the length was fixed before the inference, and has nothing to do with its result.
        data = bytes(item_size(binding.kind) * max(1, *binding.shape)) if -1 in binding.shape else binding.data
        try:
            with open(path, "wb") as file, suppress(OSError):
                file.write(data)
        except OSError:
            raise Asserted('Assertion failure: f && "Cannot open file for write"') from None
