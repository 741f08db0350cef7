# GNU General Public License v3.0+ (see COPYING)
"""Raw tensors with the standard library alone, a block at a time, so that none need fit in memory."""

from __future__ import annotations

import math
import random
import struct
from pathlib import Path
from typing import BinaryIO, Callable, Iterator, NamedTuple, Sequence

from .._errors import Cause, FleetError

# Neither struct nor onnxruntime has BF16. It is computed and stored as FP32, whose upper half it is.
FLOATS = {"fp32": "f", "fp16": "e", "fp64": "d", "bf16": "f"}
CODES = {**FLOATS, "int64": "q", "int32": "i", "int8": "b", "uint8": "B", "bool": "?"}
BLOCK_VALUES = 1 << 16
_PERIOD = 65521  # a prime, so that the pattern lines up with no row or channel


class Tensor(NamedTuple):
    shape: Sequence[int]
    blocks: Callable[[], Iterator[Sequence[float]]]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def item_bytes(kind: str) -> int:
    return struct.calcsize("<" + CODES.get(kind, "f"))


def read_values(source: BinaryIO, kind: str, count: int) -> Sequence[float]:
    data = source.read(count * item_bytes(kind))
    return struct.unpack(f"<{len(data) // item_bytes(kind)}{CODES[kind]}", data)


def raw_blocks(path: Path, kind: str) -> Iterator[Sequence[float]]:
    with path.open("rb") as source:
        yield from iter(lambda: read_values(source, kind, BLOCK_VALUES), ())


def seeded_tensor(name: str, kind: str, count: int, seed: int, choices: int | None = None) -> Iterator[bytes]:
    """Floats in 0..1 that no engine rounds, noise for bytes, and ones for what may be a length or a mask.

    An input that indexes a table of so many ``choices`` gets noise below that.
    """
    generator = random.Random(f"{seed}:{name}")
    length = min(count, _PERIOD)
    values: list[float]
    if kind in FLOATS:
        steps = 256 if kind == "bf16" else 2048
        values = [int(generator.random() * steps) / steps for _ in range(length)]
    elif choices or kind == "uint8":
        bound = choices or 256
        values = [int(generator.random() * bound) for _ in range(length)]
    else:
        values = [1] * length
    block = struct.pack(f"<{length}{CODES[kind]}", *values)
    for start in range(0, count, _PERIOD):
        yield block[: min(length, count - start) * item_bytes(kind)]


def converted(block: bytes, stored: str, wanted: str) -> bytes:
    if CODES[stored] == CODES[wanted]:
        return block
    count = len(block) // item_bytes(stored)
    try:
        return struct.pack(f"<{count}{CODES[wanted]}", *struct.unpack(f"<{count}{CODES[stored]}", block))
    except (struct.error, OverflowError):
        raise FleetError(f"The check's inputs have values that do not fit in {wanted}.", Cause.CHECK_FAILED) from None


def converted_tensor(path: Path, stored: str, wanted: str) -> Iterator[bytes]:
    with path.open("rb") as source:
        for block in iter(lambda: source.read(BLOCK_VALUES * item_bytes(stored)), b""):
            yield converted(block, stored, wanted)


def as_bf16(block: bytes) -> bytes:
    """The upper half of each FP32 value."""
    return memoryview(block).cast("H")[1::2].tobytes()


def rows_of(values: Sequence[float], width: int) -> Iterator[Sequence[float]]:
    return (values[start : start + width] for start in range(0, len(values), width))


def is_finite(values: Sequence[float]) -> bool:
    return math.isfinite(sum(values))


def position(index: int, shape: Sequence[int]) -> list[int]:
    return [index // math.prod(shape[axis + 1 :]) % length for axis, length in enumerate(shape)]
