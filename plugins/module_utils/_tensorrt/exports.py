# GNU General Public License v3.0+ (see COPYING)
"""Read the outputs that trtexec wrote. An output is None if this version gives no values for it."""

from __future__ import annotations

import math
import re
from functools import partial
from pathlib import Path
from typing import BinaryIO, Collection, Iterator, Sequence

from .._errors import Cause, FleetError
from .._proof.tensors import BLOCK_VALUES, CODES, Tensor, item_bytes, raw_blocks

_BLOCK_BYTES = 1 << 19
_HEAD_BYTES = 1 << 16
# Names are not escaped. The line of prose comes from 10.4, where the shape depends on the data.
_HEAD = re.compile(
    rb'\s*[\[,]\s*\{ "name" : "(.*)"\n\s*, "dimensions" : "([-\dx]*)"\n\s*, "values" : \[ '
    rb"(?:Final shape is ([\dx]*) reported by the output allocator\.\n)?"
)
_TAIL = b" ]\n  }\n"
_RAW_FILE = re.compile(
    r"Writing file for output binding (.*) \(with datatype (\w+) and dimensions ([-\d.]*)\) to ([\w.,-]+)\s*$", re.M
)

_TYPES_IN_8_6 = {"Float": "fp32", "Half": "fp16", "Int8": "int8", "UInt8": "uint8", "Int32": "int32", "Bool": "bool"}


def _unreadable(why: object) -> FleetError:
    return FleetError(f"The outputs that trtexec exported cannot be read ({why}).", Cause.UNKNOWN)


def _sizes(text: str) -> list[int]:
    return [int(size) for size in re.findall(r"-?\d+", text)]


def _find_tail(source: BinaryIO, start: int) -> int:
    while True:
        source.seek(start)
        block = source.read(_BLOCK_BYTES + len(_TAIL))
        if _TAIL in block:
            return start + block.index(_TAIL)
        if len(block) <= _BLOCK_BYTES:
            raise _unreadable("the file ends early")
        start += _BLOCK_BYTES


def _numbers(path: Path, start: int, end: int, count: int) -> Iterator[Sequence[float]]:
    with path.open("rb") as source:
        source.seek(start)
        rest = b""
        while source.tell() < end:
            words = (rest + source.read(min(_BLOCK_BYTES, end - source.tell()))).split(b",")
            rest = words.pop() if source.tell() < end else b""
            count -= len(words)
            if count < 0:
                break
            try:
                yield list(map(float, words))
            except ValueError as error:
                raise _unreadable(str(error)[:200]) from None
    if count:
        raise _unreadable("an output's values do not fit its dimensions")


def _bytes(path: Path, start: int, end: int, count: int) -> Iterator[Sequence[float]]:
    """Each value is one byte, which can be any, with a comma and a space between two."""
    if count and end - start != 3 * count - 2:
        raise _unreadable("an output's bytes do not fit its dimensions")
    with path.open("rb") as source:
        source.seek(start)
        while source.tell() < end:
            yield source.read(min(3 * BLOCK_VALUES, end - source.tell()))[::3]


def exported_outputs(path: Path, as_bytes: Collection[str] = ()) -> dict[str, Tensor | None]:
    """The file of --exportOutput, which is often no JSON. ``as_bytes`` are the outputs that it does not print."""
    if not path.is_file():
        raise _unreadable("there is no file")
    outputs: dict[str, Tensor | None] = {}
    with path.open("rb") as source:
        offset = 0
        while (text := source.read(_HEAD_BYTES)).strip() != b"]":
            head = _HEAD.match(text)
            if not head:
                raise _unreadable("the file ends early, or has another layout")
            name = head[1].decode(errors="replace")
            dimensions, final_shape = head.group(2, 3)
            shape = _sizes((dimensions if final_shape is None else final_shape).decode())
            start = offset + head.end()
            end = _find_tail(source, start)  # values cannot look like the tail, since commas part them
            reader = _bytes if name in as_bytes else _numbers
            blocks = partial(reader, path, start, end, math.prod(shape))
            # With -1 and no final shape, the list is empty or meaningless.
            outputs[name] = None if -1 in shape else Tensor(shape, blocks)
            offset = source.seek(end + len(_TAIL))
    return outputs


def dumped_outputs(log: str, directory: Path) -> dict[str, Tensor | None]:
    """The files of --dumpRawBindingsToFile, by the log. One that cannot be trusted is left out."""
    dumps = _RAW_FILE.findall(log)
    files = [file for *_, file in dumps]  # two names can come to the same file
    outputs: dict[str, Tensor | None] = {}
    for name, type_name, dimensions, file in dumps:
        kind = _TYPES_IN_8_6.get(type_name, type_name)
        shape = _sizes(dimensions)
        path = directory / file
        is_whole = path.is_file() and path.stat().st_size == math.prod(shape) * item_bytes(kind)
        if -1 in shape:
            outputs[name] = None
        elif is_whole and kind in CODES and files.count(file) == 1:
            outputs[name] = Tensor(shape, partial(raw_blocks, path, kind))
    return outputs
