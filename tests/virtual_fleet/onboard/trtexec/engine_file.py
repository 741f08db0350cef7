"""A virtual engine: TensorRT's header, a marker, a stamp, and the graph that onnxruntime will run."""

from __future__ import annotations

import json
import struct
import zlib
from typing import Any

MARKER = b"<<VIRTUAL-FLEET-ENGINE>>"
LENGTHS = struct.Struct("<IQI")
BODY = 28 + len(MARKER) + LENGTHS.size


class Damaged(Exception):
    """Says `magic` if the file is no engine at all, else `size` or `checksum`."""


def pack(stamp: dict[str, Any], graph: bytes) -> bytes:
    version = tuple(map(int, stamp["version"].split(".")))
    header = b"ftrt" + bytes(20) + bytes(version) if version >= (8, 6) else b"ptrt" + bytes(24)
    text = json.dumps(stamp).encode()
    checksum = zlib.crc32(graph, zlib.crc32(header + text))
    return b"".join([header, MARKER, LENGTHS.pack(len(text), len(graph), checksum), text, graph])


def unpack(data: bytes) -> tuple[dict[str, Any], bytes]:
    if len(data) < BODY or data[:4] not in (b"ftrt", b"ptrt") or not data.startswith(MARKER, 28):
        raise Damaged("magic")
    text_size, graph_size, checksum = LENGTHS.unpack_from(data, BODY - LENGTHS.size)
    if len(data) != BODY + text_size + graph_size:
        raise Damaged("size")
    text, graph = data[BODY : BODY + text_size], data[BODY + text_size :]
    if zlib.crc32(graph, zlib.crc32(data[:28] + text)) != checksum:
        raise Damaged("checksum")
    return json.loads(text), graph
