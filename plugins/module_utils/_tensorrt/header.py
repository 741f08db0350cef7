# GNU General Public License v3.0+ (see COPYING)
"""What the first bytes of an engine file tell."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

_MAGIC = {b"ftrt": "trtexec", b"ptrt": "trtexec", b"vtrt": "rtx"}
_HEADER_BYTES = 28
_MAX_METADATA_BYTES = 1 << 20


class EngineHeader(NamedTuple):
    builder: str
    version: str | None  # before 8.6 the header holds none
    metadata_bytes: int  # some exporters put a length and JSON in front of the engine


def read_header(path: Path) -> EngineHeader | None:
    with path.open("rb") as engine:
        head, offset = engine.read(_HEADER_BYTES), 0
        length = int.from_bytes(head[:4], "little")
        if head[4:5] == b"{" and length < _MAX_METADATA_BYTES:
            offset = engine.seek(4 + length)
            head = engine.read(_HEADER_BYTES)
    if head[:4] not in _MAGIC:
        return None
    readable = head[:4] != b"ptrt" and len(head) == _HEADER_BYTES
    return EngineHeader(_MAGIC[head[:4]], ".".join(map(str, head[24:])) if readable else None, offset)
