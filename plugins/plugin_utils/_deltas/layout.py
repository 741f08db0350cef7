# GNU General Public License v3.0+ (see COPYING)
"""Cut a file into spans that can be looked for in an earlier version, without reading its weights."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from .._onnx.skeleton import FIXED_BYTES, LENGTH, MAX_DEPTH, NESTED, VARINT, read_varint

# A message of up to this size, such as a node, is looked for whole.
SMALL_BYTES = 1024
# Fields of a TensorProto.
_DATA_TYPE = 2
_NAME = 8
_RAW_DATA = 9
_EXTERNAL_DATA = 13
_PACKED_WIDTHS = {4: 4, 10: 8}  # float_data and double_data
# By data_type, the bytes in one value. Any other has one.
_WIDTHS = {1: 4, 4: 2, 5: 2, 6: 4, 7: 8, 10: 2, 11: 8, 12: 4, 13: 8, 14: 4, 15: 8, 16: 2}


class ByteRange(NamedTuple):
    offset: int
    length: int
    width: int = 0  # of one value, if it contains values
    name: bytes = b""
    location: str | None = None  # of external data


class _Field(NamedTuple):
    number: int
    start: int  # of its tag
    content: int  # the offset after its tag and its length
    end: int
    value: int | None  # of a varint


def _fields(source: BinaryIO, start: int, end: int) -> Iterator[_Field]:
    while start < end:
        source.seek(start)
        tag = read_varint(source)
        wire_type = tag & 7
        value = None
        length = 0
        if wire_type == VARINT:
            value = read_varint(source)
        elif wire_type == LENGTH:
            length = read_varint(source)
        else:
            length = FIXED_BYTES[wire_type]
        field = _Field(tag >> 3, start, source.tell(), source.tell() + length, value)
        if field.end > end:
            raise EOFError
        yield field
        start = field.end


def _content(source: BinaryIO, field: _Field) -> bytes:
    source.seek(field.content)
    return source.read(min(field.end - field.content, SMALL_BYTES))


def _of_tensor(source: BinaryIO, start: int, end: int) -> Iterator[ByteRange]:
    width = 1
    name = b""
    external = {}
    values = []
    for field in _fields(source, start, end):
        if field.number == _DATA_TYPE:
            width = _WIDTHS.get(field.value or 0, 1)
        elif field.number == _NAME:
            name = _content(source, field)
        elif field.number == _EXTERNAL_DATA:
            key, value = [_content(source, part) for part in _fields(source, field.content, field.end)]
            external[key.decode()] = value.decode()
        elif field.end - field.content > SMALL_BYTES:
            values.append(field)
    for field in values:
        field_width = width if field.number == _RAW_DATA else _PACKED_WIDTHS.get(field.number, 1)
        yield ByteRange(field.content, field.end - field.content, field_width, name)
    if "location" in external:
        offset = int(external.get("offset", 0))
        length = int(external.get("length", -1))  # with no length, it goes to the end of that file
        yield ByteRange(offset, length, width, name, external["location"])


def _of_message(source: BinaryIO, start: int, end: int, message: str, depth: int) -> Iterator[ByteRange]:
    if depth > MAX_DEPTH:
        raise ValueError("not protobuf")
    for field in _fields(source, start, end):
        inner = NESTED[message].get(field.number)
        is_small = field.end - field.start <= SMALL_BYTES
        if is_small or inner is None:
            yield ByteRange(field.start, field.end - field.start)
        if inner == "tensor":
            yield from _of_tensor(source, field.content, field.end)
        elif inner:
            inner_spans = _of_message(source, field.content, field.end, inner, depth + 1)
            yield from (span for span in inner_spans if span.location or not is_small)


@functools.lru_cache(maxsize=4)
def _of_onnx(path: Path) -> list[ByteRange]:
    """No spans if the file is no ONNX, or is damaged."""
    try:
        with path.open("rb") as source:
            return list(_of_message(source, 0, path.stat().st_size, "model", 0))
    except (EOFError, ValueError, KeyError):
        return []


def _covering(spans: list[ByteRange], size: int) -> list[ByteRange]:
    """Spans that cover every byte once, in order. Two tensors may share their external data."""
    covered = []
    end = 0
    for span in sorted(spans):
        length = size - span.offset if span.length < 0 else span.length
        if span.offset < end or length <= 0 or span.offset + length > size:
            continue
        if span.offset > end:
            covered.append(ByteRange(end, span.offset - end))
        has_part_of_a_value = span.width > 0 and length % span.width != 0
        covered.append(span._replace(length=length, width=1 if has_part_of_a_value else span.width))
        end = span.offset + length
    if end < size:
        covered.append(ByteRange(end, size - end))
    return covered


def spans_of(path: Path, onnx: Path | None, location: str | None) -> list[ByteRange]:
    """The spans of an ONNX, of its external data at one ``location`` or, with no ``onnx``, of any other file."""
    size = path.stat().st_size
    spans = [span for span in _of_onnx(onnx) if span.location == location] if onnx else []
    return _covering(spans or [ByteRange(0, size, width=4)], size)
