# GNU General Public License v3.0+ (see COPYING)
"""Compare an output value by value, and as a whole. The loops are the standard library's, which run in C."""

from __future__ import annotations

import contextlib
import itertools
import math
import operator
from pathlib import Path
from typing import Callable, Iterator, NamedTuple, Sequence

from .._contract.reference import Expected
from .._contract.settings import shape_text
from .tensors import Tensor, is_finite, item_bytes, position, raw_blocks, read_values

Values = Sequence[float]
# An output whose values are, on average, smaller than this is judged as if they were this large.
_ABSOLUTE_FLOOR = 1e-5
_LISTED_AXIS_LENGTH = 4096
_RANGES_SHOWN = 4


class ValueComparison(NamedTuple):
    errors: dict[str, float]
    problems: list[str]


def within(got: Values, expected: Values, tolerances: Values) -> Iterator[bool]:
    return map(operator.le, map(abs, map(operator.sub, got, expected)), tolerances)


def without_nan(values: Values) -> Values:
    """Infinity is as wrong as NaN, but lies within the infinite tolerance of a value that may be anything."""
    return values if is_finite(values) else [math.inf if math.isnan(value) else value for value in values]


class RelativeError:
    """The L2 norm of the difference over that of the reference, where the reference says something."""

    def __init__(self, *, abrupt: bool) -> None:
        self._abrupt = abrupt
        self._difference = 0.0
        self._norm = 0.0
        self._count = 0

    def _counted(self, expected: Values, tolerances: Values) -> list[bool] | None:
        """For each value, whether it counts. None if all do."""
        if self._abrupt:  # one value that rightly jumps could outweigh all others
            return [2 * tolerance < abs(value) for value, tolerance in zip(expected, tolerances)]
        if is_finite(expected) and is_finite(tolerances):
            return None
        return list(map(math.isfinite, map(operator.add, expected, tolerances)))

    def add(self, got: Values, expected: Values, tolerances: Values) -> None:
        self._count += len(got)
        if counted := self._counted(expected, tolerances):
            got = list(itertools.compress(got, counted))
            expected = list(itertools.compress(expected, counted))
        self._difference = math.hypot(self._difference, math.dist(got, expected))
        self._norm = math.hypot(self._norm, *expected)

    def judge(self, name: str, limit: float) -> ValueComparison:
        error = self._difference / max(self._norm, _ABSOLUTE_FLOOR * math.sqrt(self._count or 1))
        problems = [] if error <= limit else [f"output {name} is off by {error:.3g} as a whole, over {limit:g}"]
        errors = {name: float(f"{error:.3g}")} if math.isfinite(error) else {}
        return ValueComparison(errors, problems)


class _WrongValue(NamedTuple):
    gap: float
    flat_index: int
    expected: float
    got: float


def _consecutive_runs(indices: Sequence[int]) -> list[list[int]]:
    runs: list[list[int]] = []
    for index in indices:
        if runs and runs[-1][-1] == index - 1:
            runs[-1].append(index)
        else:
            runs.append([index])
    return runs


class _WrongPart:
    """The smallest slice of an output that contains all its wrong values, and the worst of them."""

    def __init__(self, shape: Sequence[int]) -> None:
        self.count = 0
        self._shape = shape
        self._indices: list[set[int]] = [set() for _ in shape]
        self._worst = _WrongValue(gap=-1.0, flat_index=0, expected=0.0, got=0.0)

    def add(self, start: int, wrong: list[int], got: Values, expected: Values) -> None:
        if not wrong:
            return
        self.count += len(wrong)
        flat = [start + index for index in wrong]
        for axis, length in enumerate(self._shape):
            stride = math.prod(self._shape[axis + 1 :])
            self._indices[axis].update([index // stride % length for index in flat] if length > 1 else [0])
            if length > _LISTED_AXIS_LENGTH:
                self._indices[axis] = {min(self._indices[axis]), max(self._indices[axis])}
        gaps = [math.inf if math.isnan(got[index]) else abs(got[index] - expected[index]) for index in wrong]
        widest = max(gaps)
        if widest > self._worst.gap:
            index = wrong[gaps.index(widest)]
            self._worst = _WrongValue(widest, start + index, expected[index], got[index])

    def _slice(self, axis: int) -> str:
        indices = sorted(self._indices[axis])
        length = self._shape[axis]
        runs = _consecutive_runs(indices)
        if len(runs) > _RANGES_SHOWN or length > _LISTED_AXIS_LENGTH:
            runs = [indices]
        spans = [str(run[0]) if len(run) == 1 else f"{run[0]}:{run[-1] + 1}" for run in runs]
        return ":" if spans == [f"0:{length}"] else " and ".join(spans)

    def tell(self, name: str) -> str:
        worst = self._worst
        example = f"at {position(worst.flat_index, self._shape)} expected {worst.expected:.7g}, got {worst.got:.7g}"
        if self.count == 1:
            return f"output {name} is wrong in one value: {example}"
        part = ", ".join(map(self._slice, range(len(self._shape))))
        return f"output {name} is wrong in {self.count} values, all in [{part}]: {example}"


def _pairs(path: Path) -> set[tuple[float, float]]:
    return {pair for block in raw_blocks(path, "fp64") for pair in zip(block[::2], block[1::2])}


def _squeezed(shape: Sequence[int]) -> list[int]:
    return [length for length in shape if length != 1]


def _forgive_runners_up(
    got: Values, right: Values, tolerances: Values, start: int, runners_up: set[tuple[float, float]]
) -> tuple[Values, list[int]]:
    """``got`` with the right value in place of each runner-up, and the indices of the values that are still wrong."""
    forgiven = list(got)
    wrong = []
    for index, fits in enumerate(within(got, right, tolerances)):
        if fits:
            continue
        if (start + index, got[index]) in runners_up:
            forgiven[index] = right[index]
        else:
            wrong.append(index)
    return forgiven, wrong


def compare_values(
    name: str, output: Tensor, expected: Expected, limit: float, stored: Callable[[str], Path]
) -> ValueComparison:
    path = stored(expected.file)
    count = path.stat().st_size // item_bytes(expected.type)
    shape = output.shape if expected.shape is None else expected.shape
    if output.size != count or _squeezed(output.shape) != _squeezed(shape):
        wanted = f"{count} values" if expected.shape is None else shape_text(shape)
        problem = f"output {name} has another shape: expected {wanted}, got {shape_text(output.shape)}"
        return ValueComparison({}, [problem])

    error = RelativeError(abrupt=expected.abrupt)
    wrong_part = _WrongPart(shape)
    runners_up = _pairs(stored(expected.runners_up)) if expected.runners_up else set()
    start = 0
    with contextlib.ExitStack() as files:
        value_file = files.enter_context(path.open("rb"))
        tolerance_file = files.enter_context(stored(expected.tolerances).open("rb")) if expected.tolerances else None
        for block in output.blocks():
            got = without_nan(block)
            right = read_values(value_file, expected.type, len(block))
            tolerances = read_values(tolerance_file, "fp32", len(got)) if tolerance_file else [0.0] * len(got)
            if tolerance_file and not all(within(got, right, tolerances)):
                got, wrong = _forgive_runners_up(got, right, tolerances, start, runners_up)
                wrong_part.add(start, wrong, block, right)
            error.add(got, right, tolerances)
            start += len(got)
    whole = error.judge(name, max(limit, expected.least_limit))
    return whole._replace(problems=[wrong_part.tell(name)]) if wrong_part.count else whole
