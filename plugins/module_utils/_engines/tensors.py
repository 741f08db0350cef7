# GNU General Public License v3.0+ (see COPYING)
"""Raw tensors with the standard library alone: seeded inputs, trtexec's exported outputs, and their error."""

from __future__ import annotations

import array
import json
import math
import mmap
import random
import re
import struct
from pathlib import Path
from typing import Iterator, Sequence

from .._errors import FleetError

CODES = {"fp32": "f", "fp16": "e", "fp64": "d", "int64": "q", "int32": "i", "int8": "b", "uint8": "B", "bool": "?"}
# An output whose values are, on average, smaller than this is judged as if they were this large.
ABSOLUTE_FLOOR = 1e-5
_PERIOD = 65521  # a prime, so that the pattern lines up with no row or channel
_BLOCK_VALUES = 1 << 16
_BLOCK_BYTES = 1 << 20
_OUTPUT = re.compile(rb'"name"\s*:\s*"([^\n]*?)"\s*,\s*"dimensions"\s*:\s*"[^"]*"\s*,\s*"values"\s*:\s*\[')


def seeded_tensor(name: str, kind: str, count: int, seed: int) -> Iterator[bytes]:
    """Floats in 0..1 that FP16 holds exactly, noise for bytes, and ones for what may be an index or a length."""
    generator, length = random.Random(f"{seed}:{name}"), min(count, _PERIOD)
    values: list[float]
    if kind.startswith("fp"):
        values = [int(generator.random() * 2048) / 2048 for _ in range(length)]
    else:
        values = [int(generator.random() * 256) if kind == "uint8" else 1 for _ in range(length)]
    block = struct.pack(f"<{length}{CODES[kind]}", *values)
    for start in range(0, count, _PERIOD):
        yield block[: min(length, count - start) * struct.calcsize("<" + CODES[kind])]


def converted_tensor(path: Path, stored: str, wanted: str) -> Iterator[bytes]:
    size = struct.calcsize("<" + CODES[stored])
    with path.open("rb") as source:
        for block in iter(lambda: source.read(size * _BLOCK_VALUES), b""):
            count = len(block) // size
            try:
                yield struct.pack(f"<{count}{CODES[wanted]}", *struct.unpack(f"<{count}{CODES[stored]}", block))
            except (struct.error, OverflowError):
                raise FleetError(f"check.inputs holds values that do not fit in {wanted}.", "check_failed") from None


def _values(text: mmap.mmap, start: int, end: int) -> array.array[float]:
    values = array.array("d")
    while start < end:
        comma = text.find(b",", start + _BLOCK_BYTES, end)
        stop = end if comma < 0 else comma
        words = text[start:stop].strip()
        values.extend(map(float, words.split(b",") if words else ()))
        start = stop + 1
    return values


def exported_outputs(path: Path) -> Iterator[tuple[str, array.array[float]]]:
    """Read --exportOutput, which is not JSON once it holds nan or inf."""
    try:
        with path.open("rb") as source, mmap.mmap(source.fileno(), 0, access=mmap.ACCESS_READ) as text:
            match = _OUTPUT.search(text)
            while match:
                end = text.find(b"]", match.end())
                if end < 0:
                    raise ValueError("it ends early")
                yield json.loads(b'"' + match[1] + b'"', strict=False), _values(text, match.end(), end)
                match = _OUTPUT.search(text, end)
    except (ValueError, FileNotFoundError) as error:
        raise FleetError(f"The outputs that trtexec exported cannot be read ({error}).", "unknown") from None


def read_reference(path: Path) -> array.array[float]:
    return array.array("d", path.read_bytes())


def is_finite(values: Sequence[float]) -> bool:
    return math.isfinite(sum(values))


def relative_error(values: Sequence[float], reference: Sequence[float]) -> float:
    """The L2 norm of the difference over that of the reference, where the reference is finite."""
    if len(values) != len(reference):
        return math.inf
    difference = norm = 0.0
    for start in range(0, len(values), _BLOCK_VALUES):
        ours, theirs = values[start : start + _BLOCK_VALUES], reference[start : start + _BLOCK_VALUES]
        if not is_finite(theirs):
            ours = [value for value, other in zip(ours, theirs) if math.isfinite(other)]
            theirs = list(filter(math.isfinite, theirs))
        if not is_finite(ours):
            return math.inf
        difference, norm = math.hypot(difference, math.dist(ours, theirs)), math.hypot(norm, *theirs)
    return difference / max(norm, ABSOLUTE_FLOOR * math.sqrt(len(values) or 1))
