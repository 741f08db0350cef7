# GNU General Public License v3.0+ (see COPYING)
"""Write the delta between two files, which `_system/delta.py` undoes. Neither file is ever in memory whole."""

from __future__ import annotations

import collections
import hashlib
import zlib
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np

from ...module_utils._system.delta import HEADER, MAGIC, MAX_PIECE_BYTES, Piece, difference, split_planes
from .layout import SMALL_BYTES, ByteRange

_TASTE_BYTES = 128  # at each of four places in a tensor
_SAMPLES = 200
_SAMPLE_BYTES = 16384
_NOISE_BITS = 7.8  # of entropy in a byte. Deflate would only take time
_SPARSE_BITS = 1.5  # below that, runs count for more than a code for each byte


class File(NamedTuple):
    source: BinaryIO
    spans: Sequence[ByteRange]

    def read(self, offset: int, length: int) -> bytes:
        self.source.seek(offset)
        return self.source.read(length)


def _bits_in_a_byte(data: bytes) -> float:
    counts = np.bincount(np.frombuffer(data, np.uint8))
    shares = counts[counts > 0] / len(data)
    return float(-(shares * np.log2(shares)).sum())


def _cost(data: bytes, width: int) -> float:
    """About how many bytes the data would take, split into planes and deflated."""
    return sum(_bits_in_a_byte(plane) * len(plane) for plane in split_planes(data, width)) / 8


def _taste(file: File, span: ByteRange) -> np.ndarray:
    """A few of the span's values, from four places between its start and its end."""
    last = (span.length - _TASTE_BYTES) // span.width
    indices = [last * third // 3 for third in range(4)]
    places = [span.offset + index * span.width for index in indices]
    taste = b"".join(file.read(place, _TASTE_BYTES) for place in places)
    return np.frombuffer(taste, f"<u{span.width}").astype(np.float64)


class _Earlier:
    """Finds where in the earlier file a span of the new one is, or something like it."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._by_content = {self._digest(file, span): span.offset for span in file.spans if self._is_exact(span)}
        self._alike = collections.defaultdict(list)
        for span in file.spans:
            if not self._is_exact(span):
                self._alike[span.length, span.width].append(span)
        self._tastes: dict[tuple[int, int], np.ndarray] = {}

    @staticmethod
    def _is_exact(span: ByteRange) -> bool:
        """Whether the span is of use only if the earlier file has exactly the same bytes."""
        return span.length <= SMALL_BYTES or (not span.width and span.length <= MAX_PIECE_BYTES)

    @staticmethod
    def _digest(file: File, span: ByteRange) -> bytes:
        return hashlib.sha256(file.read(span.offset, span.length)).digest()

    def place_of(self, new: File, span: ByteRange) -> int | None:
        """The values decide, since an export may name and order its tensors anew. The name only settles a tie."""
        if self._is_exact(span):
            return self._by_content.get(self._digest(new, span))
        kind = (span.length, span.width)
        alike = self._alike.get(kind, [])
        if not alike:
            return None
        if len(alike) == 1 or not span.width:
            return alike[0].offset
        if kind not in self._tastes:
            self._tastes[kind] = np.stack([_taste(self._file, other) for other in alike])
        distances = np.log2(1 + np.abs(self._tastes[kind] - _taste(new, span))).sum(axis=1)
        nearest = [alike[index] for index in np.flatnonzero(distances == distances.min())]
        namesakes = [other for other in nearest if other.name == span.name]
        return (namesakes or nearest)[0].offset


class _Part(NamedTuple):
    kind: Piece
    length: int
    width: int = 1
    place: int = 0
    data: bytes = b""


def _part(old: File, data: bytes, width: int, place: int | None) -> _Part:
    if place is None:
        return _Part(Piece.NEW, len(data), width or 1, data=data)
    earlier = old.read(place, len(data))
    if earlier == data:
        return _Part(Piece.COPY, len(data), place=place)
    width = width or 1
    head = data[:_SAMPLE_BYTES]
    earlier_head = earlier[:_SAMPLE_BYTES]
    if _cost(difference(head, earlier_head), width) < _cost(head, width) or head == earlier_head:
        return _Part(Piece.DIFFERENCE, len(data), width, place, difference(data, earlier))
    return _Part(Piece.NEW, len(data), width, data=data)


def _parts(old: File, new: File) -> Iterator[_Part]:
    earlier = _Earlier(old)
    for span in new.spans:
        place = earlier.place_of(new, span)
        for start in range(0, span.length, MAX_PIECE_BYTES):
            data = new.read(span.offset + start, min(MAX_PIECE_BYTES, span.length - start))
            yield _part(old, data, span.width, None if place is None else place + start)


def _joins(first: _Part, second: _Part) -> bool:
    if first.kind != second.kind or first.length + second.length > MAX_PIECE_BYTES:
        return False
    if first.kind == Piece.COPY:
        return first.place + first.length == second.place
    return first.kind == Piece.NEW and first.width == second.width == 1 and first.length < _SAMPLE_BYTES


def _joined(parts: Iterator[_Part]) -> Iterator[_Part]:
    pending = None
    for part in parts:
        if pending and _joins(pending, part):
            pending = pending._replace(length=pending.length + part.length, data=pending.data + part.data)
            continue
        if pending:
            yield pending
        pending = part
    if pending:
        yield pending


def _deflated(plane: bytes) -> bytes:
    """The result refers to nothing before it, and so can stand anywhere in the stream."""
    bits = _bits_in_a_byte(plane)
    strategy = zlib.Z_RLE if bits < _SPARSE_BITS else zlib.Z_HUFFMAN_ONLY
    level = 0 if bits > _NOISE_BITS else 1
    deflater = zlib.compressobj(level, wbits=-zlib.MAX_WBITS, memLevel=9, strategy=strategy)
    return deflater.compress(plane) + deflater.flush(zlib.Z_FULL_FLUSH)


def encode(old: File, new: File) -> Iterator[bytes]:
    text = zlib.compressobj(wbits=-zlib.MAX_WBITS)  # for headers, and for all that repeats itself as text does
    yield text.compress(MAGIC)
    for part in _joined(_parts(old, new)):
        yield text.compress(HEADER.pack(part.kind, part.width, part.length, part.place))
        planes = split_planes(part.data, part.width)
        if len(part.data) <= SMALL_BYTES or (part.kind == Piece.NEW and part.width == 1):
            yield text.compress(b"".join(planes))
        else:
            yield text.flush(zlib.Z_FULL_FLUSH)
            yield from map(_deflated, planes)
    yield text.flush()


def estimate(old: File, new: File) -> tuple[int, int]:
    """The size of the delta, and how many bytes of the file have changed, both judged from samples."""
    earlier = _Earlier(old)
    size = sum(span.length for span in new.spans)
    step = max(size // _SAMPLES, _SAMPLE_BYTES)
    cost = 0.0
    changed = 0.0
    for span in new.spans:
        place = earlier.place_of(new, span)
        for start in range(0, span.length, step):
            stands_for = min(step, span.length - start)
            aligned = start - start % (span.width or 1)
            data = new.read(span.offset + aligned, min(_SAMPLE_BYTES, span.length - aligned))
            part = _part(old, data, span.width, None if place is None else place + aligned)
            if part.kind != Piece.COPY:
                cost += _cost(part.data, part.width) * stands_for / len(data)
                changed += stands_for
    return round(cost), round(changed)
