# GNU General Public License v3.0+ (see COPYING)
"""Compare outputs whose rows may change places, and may come and go at the margin: detections, matches, keypoints."""

from __future__ import annotations

import array
import collections
import itertools
import math
from pathlib import Path
from typing import Callable, Iterable, Mapping, NamedTuple, Sequence

from .._contract.reference import Expected, Presence, Rows
from .._contract.settings import shape_text
from .tensors import Tensor, raw_blocks
from .values import RelativeError, ValueComparison, Values, within, without_nan

_VALUES_SHOWN = 6


class _Candidate(NamedTuple):
    """A row that an engine may give."""

    first: int
    last: int
    presence: int
    values: Values
    tolerances: Values


def _whole(blocks: Iterable[Values]) -> array.array[float]:
    return array.array("d", itertools.chain.from_iterable(blocks))


def _joined(pieces: Iterable[Sequence[Values]]) -> list[Values]:
    """From each output's rows, the rows across all of them."""
    return [_whole(parts) for parts in zip(*pieces)]


def _split(values: Values, width: int) -> list[Values]:
    return [values[start : start + width] for start in range(0, len(values), width)]


def _rows_of(output: Tensor, axis: int, lists: int) -> list[Values]:
    """List after list. Along a late axis, as in 1x6xN, a row's values lie apart."""
    values, length = _whole(map(without_nan, output.blocks())), output.shape[axis]
    runs = math.prod(output.shape[:axis]) // lists
    pieces = _split(values, math.prod(output.shape[axis + 1 :]))
    return [
        _whole(pieces[(each * runs + run) * length + row] for run in range(runs))
        for each in range(lists)
        for row in range(length)
    ]


def _matching(edges: Mapping[int, Sequence[int]], pairs: Iterable[tuple[int, int]]) -> dict[int, int]:
    """A partner each for as many keys of ``edges`` as can have one. ``pairs`` are taken first, in their order."""
    partner: dict[int, int] = {}
    owner: dict[int, int] = {}
    for left, right in pairs:
        if left in edges and left not in partner and right not in owner:
            partner[left], owner[right] = right, left
    for start in [left for left in edges if left not in partner]:
        reached_from: dict[int, int] = {}
        queue, free = collections.deque([start]), None
        while queue and free is None:
            left = queue.popleft()
            for right in (right for right in edges[left] if right not in reached_from):
                reached_from[right] = left
                if right not in owner:
                    free = right
                    break
                queue.append(owner[right])
        while free is not None:
            left = reached_from[free]
            given_up = partner.get(left)
            partner[left], owner[free] = free, left
            free = given_up
    return partner


def _match(rows: Sequence[Values], candidates: Sequence[_Candidate]) -> tuple[dict[int, int], list[int]]:
    """The candidate of each row that has one, and the required candidates that have no row.

    The two are found apart: if one matching covers the rows and another the required, some matching covers both.
    """
    fitting = sorted(
        (math.dist(rows[row], candidate.values), row, index)
        for index, candidate in enumerate(candidates)
        for row in range(candidate.first, min(candidate.last + 1, len(rows)))
        if all(within(rows[row], candidate.values, candidate.tolerances))
    )
    of_row: dict[int, list[int]] = {row: [] for row in range(len(rows))}
    of_required: dict[int, list[int]] = {
        n: [] for n, each in enumerate(candidates) if each.presence == Presence.REQUIRED
    }
    for _, row, index in fitting:
        of_row[row].append(index)
        of_required.get(index, []).append(row)
    found = _matching(of_required, ((index, row) for _, row, index in fitting))
    return _matching(of_row, (each[1:] for each in fitting)), [index for index in of_required if index not in found]


class RowComparison:
    def __init__(self, rows: Rows, outputs: Mapping[str, Tensor], expected: Mapping[str, Expected]) -> None:
        self._rows, self._outputs, self._expected = rows, outputs, expected
        self._shapes = {name: expected[name].shape or [] for name in outputs}
        self._columns: dict[str, slice] = {}
        start = 0
        for name, shape in self._shapes.items():
            width = math.prod(self._beside_rows(name, shape)) // rows.lists
            self._columns[name], start = slice(start, start + width), start + width
        self._subject = f"output{'s' * (len(outputs) > 1)} {', '.join(outputs)}"

    def _beside_rows(self, name: str, shape: Sequence[int]) -> list[int]:
        return [length for axis, length in enumerate(shape) if axis != self._rows.axes[name]]

    def _shape_problem(self) -> str | None:
        rows, counts = self._rows, set()
        for name, output in self._outputs.items():
            shape, axis = self._shapes[name], rows.axes[name]
            told = f"expected {shape_text(shape)}, got {shape_text(output.shape)}"
            if len(shape) != len(output.shape) or self._beside_rows(name, shape) != self._beside_rows(
                name, output.shape
            ):
                return f"output {name} has another shape: {told}"
            if shape[axis] and not output.shape[axis]:
                return f"output {name} has no rows: {told}"
            if not rows.fewest <= output.shape[axis] <= rows.most:
                return f"output {name} has too {'few' if output.shape[axis] < rows.fewest else 'many'} rows: {told}"
            counts.add(output.shape[axis])
        return f"{self._subject} differ in their number of rows" if len(counts) > 1 else None

    def _candidates(self, stored: Callable[[str], Path]) -> list[list[_Candidate]]:
        def table(name: str, digest: str, kind: str) -> list[Values]:
            return _split(
                _whole(raw_blocks(stored(digest), kind)), self._columns[name].stop - self._columns[name].start
            )

        expected = {name: self._expected[name] for name in self._outputs}
        values = _joined(table(name, each.file, each.type) for name, each in expected.items())
        tolerances = _joined(table(name, each.tolerances or "", "fp32") for name, each in expected.items())
        lists: list[list[_Candidate]] = [[] for _ in range(self._rows.lists)]
        for place, *row in zip(_split(_whole(raw_blocks(stored(self._rows.places), "int32")), 4), values, tolerances):
            owner, first, last, presence = map(int, place)
            lists[owner].append(_Candidate(first, last, presence, row[0], row[1]))
        return lists

    def _shown(self, row: Values, wrong: Sequence[bool]) -> str:
        """Of a wide output, the values from the first that is wrong."""
        told = []
        for name, columns in self._columns.items():
            values, flags = row[columns], wrong[columns]
            start = flags.index(True) if len(values) > _VALUES_SHOWN and True in flags else 0
            label = f"{name}[{start}:{start + _VALUES_SHOWN}]" if len(values) > _VALUES_SHOWN else name
            told.append(f"{label} {' '.join(f'{value:.6g}' for value in values[start : start + _VALUES_SHOWN])}")
        return ", ".join(told)

    def _example(self, pairs: Iterable[tuple[int, Values, _Candidate]]) -> str:
        """The pair of a row and a candidate that is nearest to fitting."""
        judged = (
            ([not fits for fits in within(row, each.values, each.tolerances)], place, row, each)
            for place, row, each in pairs
        )
        nearest = min(judged, key=lambda it: (sum(it[0]), math.dist(it[2], it[3].values)), default=None)
        if nearest is None:
            return "expected no row at all"
        wrong, place, row, candidate = nearest
        if not any(wrong) and not candidate.first <= place <= candidate.last:
            return (
                f"expected {self._shown(row, wrong)} in rows {candidate.first}:{candidate.last + 1}, got it in {place}"
            )
        return f"expected {self._shown(candidate.values, wrong)}; got in row {place} {self._shown(row, wrong)}"

    def _list_problem(
        self, rows: Sequence[Values], candidates: Sequence[_Candidate], errors: Mapping[str, RelativeError]
    ) -> str | None:
        matched, missing = _match(rows, candidates)
        for row, candidate in ((rows[row], candidates[index]) for row, index in matched.items()):
            for name, columns in self._columns.items() if candidate.presence != Presence.POSSIBLE else ():
                errors[name].add(row[columns], candidate.values[columns], candidate.tolerances[columns])
        unmatched = [row for row in range(len(rows)) if row not in matched]
        found = [each for each in candidates if each.presence != Presence.POSSIBLE and any(each.values)]
        if found and not any(map(any, rows)):  # a list of fixed length is filled up with zeros
            return f"every row is zero: {self._example([(0, rows[0], found[0])])}"
        if missing:
            first = candidates[missing[0]]
            absent = f"expected {self._shown(first.values, [])}; got no such row"
            example = self._example((row, rows[row], first) for row in unmatched) if unmatched else absent
            return f"{len(missing)} of the expected rows are missing or wrong: {example}"
        if len(unmatched) > self._rows.unforeseen or (unmatched and unmatched[0] < self._rows.margin):
            example = self._example((unmatched[0], rows[unmatched[0]], each) for each in candidates)
            return f"{len(unmatched)} of the rows should not be there: {example}"
        return None

    def compare(self, limit: float, stored: Callable[[str], Path]) -> ValueComparison:
        problem = self._shape_problem()
        if problem:
            return ValueComparison({}, [problem])
        axes, lists = self._rows.axes, self._rows.lists
        rows = _joined(_rows_of(output, axes[name], lists) for name, output in self._outputs.items())
        errors, length = {name: RelativeError(abrupt=True) for name in self._outputs}, len(rows) // lists
        for index, candidates in enumerate(self._candidates(stored)):
            problem = self._list_problem(rows[index * length : (index + 1) * length], candidates, errors)
            if problem:
                return ValueComparison({}, [f"in {self._subject}{f' [{index}]' * (lists > 1)}, {problem}"])
        judged = [error.judge(name, limit) for name, error in errors.items()]
        return ValueComparison(
            {name: error for each in judged for name, error in each.errors.items()},
            [problem for each in judged for problem in each.problems],
        )
