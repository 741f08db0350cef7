# GNU General Public License v3.0+ (see COPYING)
"""What the first bytes of an engine file tell."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path
from typing import Any, NamedTuple

_MAGIC = {b"ftrt": "trtexec", b"ptrt": "trtexec", b"vtrt": "rtx"}
_HEADER_BYTES = 28
MAX_METADATA_BYTES = 1 << 20


class EngineHeader(NamedTuple):
    builder: str
    version: str | None  # before 8.6 the header holds none
    metadata_bytes: int  # some exporters put a length and JSON in front of the engine


def read_header(path: Path) -> EngineHeader | None:
    with path.open("rb") as engine:
        head, offset = engine.read(_HEADER_BYTES), 0
        length = int.from_bytes(head[:4], "little")
        if head[4:5] == b"{" and length < MAX_METADATA_BYTES:
            offset = engine.seek(4 + length)
            head = engine.read(_HEADER_BYTES)
    if head[:4] not in _MAGIC:
        return None
    readable = head[:4] != b"ptrt" and len(head) == _HEADER_BYTES
    return EngineHeader(_MAGIC[head[:4]], ".".join(map(str, head[24:])) if readable else None, offset)


def framed(metadata: str) -> bytes:
    """As Ultralytics puts its JSON in front of an engine."""
    return len(metadata.encode()).to_bytes(4, "little") + metadata.encode()


def read_metadata(path: Path, header: EngineHeader | None) -> dict[str, Any] | None:
    with path.open("rb") as engine, contextlib.suppress(ValueError, RecursionError):
        return dict(json.loads(engine.read(header.metadata_bytes if header else 0)[4:]))
    return None
