# GNU General Public License v3.0+ (see COPYING)
"""Make a file from an earlier one and a delta, a piece at a time.

A delta is one stream of raw deflate. It has MAGIC, and then pieces: each a HEADER and, unless it is a copy, its
bytes. Those are split into planes, the first byte of every value and then the second, since the high bytes of weights
are alike.
"""

from __future__ import annotations

import enum
import os
import struct
import zlib
from typing import BinaryIO, Iterator

from .._errors import Cause, FleetError

MAGIC = b"edgefleet delta 1\n"
HEADER = struct.Struct("<BBIQ")  # its Piece, the bytes in one value, its length, and its place in the earlier file
MAX_PIECE_BYTES = 1 << 20
_READ_BYTES = 1 << 16


class Piece(enum.IntEnum):
    COPY = 0
    NEW = 1
    DIFFERENCE = 2


def _damaged(why: str) -> FleetError:
    return FleetError(f"A delta cannot be used: {why}.", Cause.TRANSFER)


def split_planes(data: bytes, width: int) -> list[bytes]:
    return [data[plane::width] for plane in range(width)]


def _join_planes(planes: bytes, width: int) -> bytes:
    if width == 1:
        return planes
    joined = bytearray(len(planes))
    plane_bytes = len(planes) // width
    for plane in range(width):
        joined[plane::width] = planes[plane * plane_bytes : (plane + 1) * plane_bytes]
    return bytes(joined)


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _middle(length: int) -> int:
    """The bias that is added to a difference, so that a small negative one does not turn every higher byte to 0xff."""
    return _number(b"\x80" * length)


def _wrapped(number: int, length: int) -> bytes:
    return number.to_bytes(length + 1, "little", signed=True)[:length]


def difference(new: bytes, old: bytes) -> bytes:
    """Both are read as long integers, which Python subtracts quickly. A carry into the next value does no harm."""
    return _wrapped(_number(new) - _number(old) + _middle(len(new)), len(new))


def _undo_difference(change: bytes, old: bytes) -> bytes:
    return _wrapped(_number(change) + _number(old) - _middle(len(change)), len(change))


class _Inflated:
    def __init__(self, source: BinaryIO) -> None:
        self._source = source
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)

    def read(self, count: int) -> bytes:
        """Exactly ``count`` bytes. No more than that is ever inflated."""
        inflated = bytearray()
        while len(inflated) < count:
            compressed = self._inflater.unconsumed_tail or self._source.read(_READ_BYTES)
            try:
                more = b"" if self._inflater.eof else self._inflater.decompress(compressed, count - len(inflated))
            except zlib.error:
                raise _damaged("it is garbled") from None
            if not more and (self._inflater.eof or not compressed):
                raise _damaged("it ends early")
            inflated += more
        return bytes(inflated)


def _from_base(base: BinaryIO, offset: int, length: int, base_size: int) -> bytes:
    if offset + length > base_size:
        raise _damaged("it reaches past the earlier file")
    base.seek(offset)
    return base.read(length)


def patched(base: BinaryIO, delta: BinaryIO, size: int) -> Iterator[bytes]:
    """The blocks of the new file, at most ``size`` bytes in all. Only its digest can tell that it is right."""
    source = _Inflated(delta)
    base_size = base.seek(0, os.SEEK_END)
    if source.read(len(MAGIC)) != MAGIC:
        raise _damaged("it has another format")
    while size:
        kind, width, length, offset = HEADER.unpack(source.read(HEADER.size))
        if not (0 < length <= min(size, MAX_PIECE_BYTES) and width and length % width == 0):
            raise _damaged("a piece has an impossible length")
        size -= length
        if kind == Piece.COPY:
            yield _from_base(base, offset, length, base_size)
        elif kind == Piece.NEW:
            yield _join_planes(source.read(length), width)
        elif kind == Piece.DIFFERENCE:
            change = _join_planes(source.read(length), width)
            yield _undo_difference(change, _from_base(base, offset, length, base_size))
        else:
            raise _damaged("it has a piece of an unknown kind")
