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
    version: str | None  # before 8.6 the header has none
    metadata_bytes: int  # some exporters put a length and JSON in front of the engine


def read_header(path: Path) -> EngineHeader | None:
    with path.open("rb") as engine:
        offset = 0
        head = engine.read(_HEADER_BYTES)
        length = int.from_bytes(head[:4], "little")
        if head[4:5] == b"{" and length < MAX_METADATA_BYTES:
            offset = engine.seek(4 + length)
            head = engine.read(_HEADER_BYTES)
    magic = head[:4]
    if magic not in _MAGIC:
        return None
    has_version = magic != b"ptrt" and len(head) == _HEADER_BYTES
    version = ".".join(map(str, head[24:])) if has_version else None
    return EngineHeader(_MAGIC[magic], version, offset)


def framed(metadata: str) -> bytes:
    """The JSON after its length, as Ultralytics puts it in front of an engine."""
    return len(metadata.encode()).to_bytes(4, "little") + metadata.encode()


def read_metadata(path: Path, header: EngineHeader | None) -> dict[str, Any] | None:
    metadata_bytes = header.metadata_bytes if header else 0
    with path.open("rb") as engine, contextlib.suppress(ValueError, RecursionError):
        return dict(json.loads(engine.read(metadata_bytes)[4:]))
    return None
