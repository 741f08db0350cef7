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
from .tensors import Tensor, raw_blocks, rows_of
from .values import RelativeError, ValueComparison, Values, within, without_nan

_VALUES_SHOWN = 6
_NUMBERS_PER_PLACE = 4  # see Rows.places


class _Candidate(NamedTuple):
    """A row that an engine may give, at any place from ``first`` to ``last``."""

    first: int
    last: int
    presence: int
    values: Values
    tolerances: Values


class _Pairing(NamedTuple):
    """A row that the engine gave at ``place``, beside a candidate that it might have been."""

    place: int
    row: Values
    candidate: _Candidate

    def wrong_values(self) -> list[bool]:
        return [not fits for fits in within(self.row, self.candidate.values, self.candidate.tolerances)]


class _Misfit(NamedTuple):
    """The least is nearest to fitting: first by the number of wrong values, then by the distance."""

    wrong_values: int
    distance: float


def _misfit(pairing: _Pairing) -> _Misfit:
    return _Misfit(sum(pairing.wrong_values()), math.dist(pairing.row, pairing.candidate.values))


def _whole(blocks: Iterable[Values]) -> array.array[float]:
    return array.array("d", itertools.chain.from_iterable(blocks))


def _joined(pieces: Iterable[Sequence[Values]]) -> list[Values]:
    """From each output's rows, the rows across all of them."""
    return [_whole(parts) for parts in zip(*pieces)]


def _output_rows(output: Tensor, axis: int, lists: int) -> list[Values]:
    """The rows of an output, list after list. Along a late axis, as in 1x6xN, a row's values lie apart."""
    values = _whole(map(without_nan, output.blocks()))
    length = output.shape[axis]
    runs = math.prod(output.shape[:axis]) // lists
    pieces = list(rows_of(values, math.prod(output.shape[axis + 1 :])))
    rows: list[Values] = []
    for list_index in range(lists):
        list_runs = range(list_index * runs, (list_index + 1) * runs)
        for row in range(length):
            rows.append(_whole(pieces[run * length + row] for run in list_runs))
    return rows


def _augment(start: int, edges: Mapping[int, Sequence[int]], partner: dict[int, int], owner: dict[int, int]) -> None:
    """Find a partner for ``start``, if others can move on to make room: a breadth-first search for a free one."""
    reached_from: dict[int, int] = {}
    queue = collections.deque([start])
    free = None
    while queue and free is None:
        left = queue.popleft()
        for right in edges[left]:
            if right in reached_from:
                continue
            reached_from[right] = left
            if right not in owner:
                free = right
                break
            queue.append(owner[right])
    while free is not None:
        left = reached_from[free]
        given_up = partner.get(left)
        partner[left] = free
        owner[free] = left
        free = given_up


def _maximum_matching(edges: Mapping[int, Sequence[int]], pairs: Iterable[tuple[int, int]]) -> dict[int, int]:
    """A partner each for as many keys of ``edges`` as can have one. ``pairs`` are taken first, in their order."""
    partner: dict[int, int] = {}
    owner: dict[int, int] = {}
    for left, right in pairs:
        if left in edges and left not in partner and right not in owner:
            partner[left] = right
            owner[right] = left
    unpaired = [left for left in edges if left not in partner]
    for start in unpaired:
        _augment(start, edges, partner, owner)
    return partner


def _fitting_pairs(rows: Sequence[Values], candidates: Sequence[_Candidate]) -> list[tuple[int, int]]:
    """The indices of each row and candidate that fit each other, the closest pair first."""
    distances = {}
    for index, candidate in enumerate(candidates):
        for row in range(candidate.first, min(candidate.last + 1, len(rows))):
            if all(within(rows[row], candidate.values, candidate.tolerances)):
                distances[row, index] = math.dist(rows[row], candidate.values)
    by_distance = sorted((distance, pair) for pair, distance in distances.items())
    return [pair for _, pair in by_distance]


def _match(rows: Sequence[Values], candidates: Sequence[_Candidate]) -> tuple[dict[int, int], list[int]]:
    """The candidate of each row that has one, and the required candidates that have no row.

    The two are found apart: if one matching covers the rows and another the required, some matching covers both.
    """
    pairs = _fitting_pairs(rows, candidates)
    candidates_of_row: dict[int, list[int]] = {row: [] for row in range(len(rows))}
    rows_of_required: dict[int, list[int]] = {
        index: [] for index, candidate in enumerate(candidates) if candidate.presence == Presence.REQUIRED
    }
    for row, index in pairs:
        candidates_of_row[row].append(index)
        if index in rows_of_required:
            rows_of_required[index].append(row)
    covered = _maximum_matching(rows_of_required, ((index, row) for row, index in pairs))
    missing = [index for index in rows_of_required if index not in covered]
    return _maximum_matching(candidates_of_row, pairs), missing


class RowComparison:
    def __init__(self, rows: Rows, outputs: Mapping[str, Tensor], expected: Mapping[str, Expected]) -> None:
        self._rows = rows
        self._outputs = outputs
        self._expected = expected
        self._shapes = {name: expected[name].shape or [] for name in outputs}
        self._columns: dict[str, slice] = {}
        start = 0
        for name, shape in self._shapes.items():
            width = math.prod(self._beside_rows(name, shape)) // rows.lists
            self._columns[name] = slice(start, start + width)
            start += width
        noun = "outputs" if len(outputs) > 1 else "output"
        self._subject = f"{noun} {', '.join(outputs)}"

    def _beside_rows(self, name: str, shape: Sequence[int]) -> list[int]:
        return [length for axis, length in enumerate(shape) if axis != self._rows.axes[name]]

    def _shape_problem(self) -> str | None:
        counts = set()
        for name, output in self._outputs.items():
            shape = self._shapes[name]
            axis = self._rows.axes[name]
            shapes = f"expected {shape_text(shape)}, got {shape_text(output.shape)}"
            has_other_rank = len(shape) != len(output.shape)
            if has_other_rank or self._beside_rows(name, shape) != self._beside_rows(name, output.shape):
                return f"output {name} has another shape: {shapes}"
            count = output.shape[axis]
            if shape[axis] and not count:
                return f"output {name} has no rows: {shapes}"
            if count < self._rows.fewest:
                return f"output {name} has too few rows: {shapes}"
            if count > self._rows.most:
                return f"output {name} has too many rows: {shapes}"
            counts.add(count)
        return f"{self._subject} differ in their number of rows" if len(counts) > 1 else None

    def _candidates(self, stored: Callable[[str], Path]) -> list[list[_Candidate]]:
        """The candidates of each list."""

        def table(digest: str, kind: str, width: int) -> list[Values]:
            return list(rows_of(_whole(raw_blocks(stored(digest), kind)), width))

        value_tables = []
        tolerance_tables = []
        for name, columns in self._columns.items():
            expected = self._expected[name]
            width = columns.stop - columns.start
            value_tables.append(table(expected.file, expected.type, width))
            tolerance_tables.append(table(expected.tolerances or "", "fp32", width))
        places = table(self._rows.places, "int32", _NUMBERS_PER_PLACE)
        lists: list[list[_Candidate]] = [[] for _ in range(self._rows.lists)]
        for place, values, tolerances in zip(places, _joined(value_tables), _joined(tolerance_tables)):
            list_index, first, last, presence = map(int, place)
            lists[list_index].append(_Candidate(first, last, presence, values, tolerances))
        return lists

    def _shown(self, row: Values, wrong: Sequence[bool]) -> str:
        """A row as text. A wide output shows only a few values, from the first that is wrong."""
        parts = []
        for name, columns in self._columns.items():
            values = row[columns]
            label = name
            if len(values) > _VALUES_SHOWN:
                flags = wrong[columns]
                start = flags.index(True) if True in flags else 0
                values = values[start : start + _VALUES_SHOWN]
                label = f"{name}[{start}:{start + _VALUES_SHOWN}]"
            numbers = " ".join(f"{value:.6g}" for value in values)
            parts.append(f"{label} {numbers}")
        return ", ".join(parts)

    def _example(self, pairings: Iterable[_Pairing]) -> str:
        """Describe the pairing that is nearest to fitting."""
        nearest = min(pairings, key=_misfit, default=None)
        if nearest is None:
            return "expected no row at all"
        place, row, candidate = nearest
        wrong = nearest.wrong_values()
        got = self._shown(row, wrong)
        if not any(wrong) and not candidate.first <= place <= candidate.last:
            return f"expected {got} in rows {candidate.first}:{candidate.last + 1}, got it in {place}"
        return f"expected {self._shown(candidate.values, wrong)}; got in row {place} {got}"

    def _add_errors(self, row: Values, candidate: _Candidate, errors: Mapping[str, RelativeError]) -> None:
        if candidate.presence == Presence.POSSIBLE:
            return
        for name, columns in self._columns.items():
            errors[name].add(row[columns], candidate.values[columns], candidate.tolerances[columns])

    def _list_problem(
        self, rows: Sequence[Values], candidates: Sequence[_Candidate], errors: Mapping[str, RelativeError]
    ) -> str | None:
        """What is wrong with one list. The rows that have a candidate are added to ``errors``."""
        matched, missing = _match(rows, candidates)
        for place, index in matched.items():
            self._add_errors(rows[place], candidates[index], errors)
        unmatched = [place for place in range(len(rows)) if place not in matched]
        not_zero = [
            candidate for candidate in candidates if candidate.presence != Presence.POSSIBLE and any(candidate.values)
        ]
        if not_zero and not any(map(any, rows)):  # a list of fixed length is filled up with zeros
            example = self._example([_Pairing(0, rows[0], not_zero[0])])
            return f"every row is zero: {example}"
        if missing:
            first = candidates[missing[0]]
            if unmatched:
                example = self._example(_Pairing(place, rows[place], first) for place in unmatched)
            else:
                example = f"expected {self._shown(first.values, [])}; got no such row"
            return f"{len(missing)} of the expected rows are missing or wrong: {example}"
        if len(unmatched) > self._rows.unforeseen or (unmatched and unmatched[0] < self._rows.margin):
            place = unmatched[0]
            example = self._example(_Pairing(place, rows[place], candidate) for candidate in candidates)
            return f"{len(unmatched)} of the rows should not be there: {example}"
        return None

    def compare(self, limit: float, stored: Callable[[str], Path]) -> ValueComparison:
        problem = self._shape_problem()
        if problem:
            return ValueComparison({}, [problem])
        lists = self._rows.lists
        rows = _joined(_output_rows(output, self._rows.axes[name], lists) for name, output in self._outputs.items())
        length = len(rows) // lists
        errors = {name: RelativeError(abrupt=True) for name in self._outputs}
        for index, candidates in enumerate(self._candidates(stored)):
            problem = self._list_problem(rows[index * length : (index + 1) * length], candidates, errors)
            if problem:
                subject = f"{self._subject} [{index}]" if lists > 1 else self._subject
                return ValueComparison({}, [f"in {subject}, {problem}"])
        comparison = ValueComparison({}, [])
        for name, error in errors.items():
            judged = error.judge(name, max(limit, self._expected[name].least_limit))
            comparison.errors.update(judged.errors)
            comparison.problems.extend(judged.problems)
        return comparison
