# GNU General Public License v3.0+ (see COPYING)
"""An ONNX without its weights. onnx.load would read them all, so they are skipped in the wire format."""

from __future__ import annotations

import io
from pathlib import Path
from typing import BinaryIO

_SMALL_BYTES = 4096
MAX_DEPTH = 100
# Protobuf's wire types.
VARINT = 0
LENGTH = 2
FIXED_BYTES = {1: 8, 5: 4}  # by the other wire types, the size of a value
# Message: {field number in onnx.proto: the message that it contains}
NESTED = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {},
}
_TENSOR_DATA = {4, 5, 6, 7, 9, 10, 11}  # the fields of a TensorProto that have its values


def read_varint(source: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = source.read(1)
        if not byte:
            raise EOFError
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise ValueError("not protobuf")


def _varint(value: int) -> bytes:
    groups = [(value >> shift) & 0x7F for shift in range(0, max(1, value.bit_length()), 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])


def _strip(source: BinaryIO, end: int, message: str, depth: int) -> bytes:
    kept = bytearray()
    while source.tell() < end:
        tag = read_varint(source)
        number = tag >> 3
        wire_type = tag & 7
        if not number or wire_type not in (VARINT, LENGTH, *FIXED_BYTES) or depth > MAX_DEPTH:
            raise ValueError("not protobuf")
        if wire_type == VARINT:
            kept += _varint(tag) + _varint(read_varint(source))
            continue
        length = FIXED_BYTES.get(wire_type) or read_varint(source)
        if source.tell() + length > end:
            raise EOFError
        if message == "tensor" and number in _TENSOR_DATA:
            source.seek(length, io.SEEK_CUR)
            continue
        inner = NESTED[message].get(number) if length > _SMALL_BYTES else None
        content = _strip(source, source.tell() + length, inner, depth + 1) if inner else source.read(length)
        kept += _varint(tag)
        if wire_type == LENGTH:
            kept += _varint(len(content))
        kept += content
    return bytes(kept)


def read_skeleton(path: Path) -> bytes:
    """Raises EOFError for a file that ends early, and ValueError for one that is no protobuf."""
    with path.open("rb") as source:
        return _strip(source, path.stat().st_size, "model", 0)
