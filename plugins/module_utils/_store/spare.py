# GNU General Public License v3.0+ (see COPYING)
"""A record with a spare copy, so that damage to one file loses nothing."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any, Callable, Generic, TypeVar

from .._contract.codec import encode
from .._errors import FleetError
from .._system.files import make_directory, read_blocks, read_json, read_text, write_file, write_json

T = TypeVar("T")


class FileWithSpare(Generic[T]):
    def __init__(self, path: Path, spare: Path, decode: Callable[[Any], T], mode: int = 0o644) -> None:
        self.path = path
        self._spare = spare
        self._decode = decode
        self._mode = mode
        original = self._read(path)
        self.content: T | None = self._read(spare) if original is None else original
        self.is_damaged = original is None and (self.content is not None or path.exists())

    def _read(self, path: Path) -> T | None:
        with contextlib.suppress(FleetError, TypeError, ValueError, LookupError, AttributeError):
            return self._decode(read_json(path)) if path.exists() else None
        return None

    def write(self, content: T) -> None:
        make_directory(self._spare.parent)
        if self.content is None and self.is_damaged:  # with no spare, its bytes are the only evidence
            write_file(self._spare.with_suffix(".damaged"), read_blocks(self.path), 0o600)
        for path in (self._spare, self.path):
            write_json(path, encode(content), self._mode)
        self.content = content
        self.is_damaged = False

    def mend(self, instead: T | None = None) -> None:
        """Leave both copies there and alike, with ``instead`` if neither could be read."""
        content = instead if self.content is None else self.content
        if content is None:
            return
        if self.is_damaged or not self._spare.exists() or read_text(self._spare) != read_text(self.path):
            self.write(content)
