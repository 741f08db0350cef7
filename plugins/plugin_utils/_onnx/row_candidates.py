# GNU General Public License v3.0+ (see COPYING)
"""From the trials, the rows that a right engine must give, and those that it may."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...module_utils._contract.reference import Presence
from .findings import ErrorLimits
from .row_layout import MAX_ROWS
from .tolerances import MARGIN, is_whole

# Two rows are never the same if they lie this far apart, as a share of the range of their columns.
_FAR = 0.25
# If either has a nearer one, they are not the same either when they lie both _UNUSUAL times further apart than is usual
# in their trial, and _UNLIKE_ITSELF times further than the known row has moved in gentler trials.
_UNUSUAL = 8
_UNLIKE_ITSELF = 4
_LEAST_RANGE = 0.25  # of a column, as a share of its mean size
_RESTLESS_PERCENTILE = 90
_NEIGHBOURS = 8  # a row that moves by more places than this roams its list
_NEWCOMERS_PER_STRANGER = 10
_TIE_BREAK = 1e-9
_ANYWHERE = 2 * MAX_ROWS


class Candidates(NamedTuple):
    """The rows that one list may have. Each array has a line for each row."""

    values: Any
    tolerances: Any
    places: Any  # first, last, Presence
    unforeseen: int
    margin: int  # the first place at which an unforeseen row may stand

    @property
    def is_required(self) -> Any:
        return self.places[:, 2] == Presence.REQUIRED


class _Ruler(NamedTuple):
    """How rows are told apart, column by column."""

    ranges: Any
    labels: Any  # whether the column is a label, which must be equal
    is_chance: Any  # a score moves the more the larger it is, and its root about evenly

    def points(self, rows: Any) -> Any:
        """The rows without their labels, scaled so that a distance counts the same in each column."""
        return (np.where(self.is_chance, np.sqrt(np.abs(rows)), rows) / self.ranges)[:, ~self.labels]


def _ruler(sample: Any, floor: float) -> _Ruler:
    is_chance = ((sample >= 0) & (sample <= 1.5)).all(0)  # noise takes a score past 1
    even = np.where(is_chance, np.sqrt(np.abs(sample)), sample)
    ranges = np.maximum(np.ptp(even, 0), _LEAST_RANGE * np.abs(even).mean(0))
    return _Ruler(np.maximum(ranges, floor), labels=is_whole(sample).all(0), is_chance=is_chance)


def _squared_distances(a: Any, b: Any) -> Any:
    """From each point of ``a`` to each point of ``b``, as a mean over the columns."""
    return np.maximum((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T, 0) / max(1, a.shape[1])


def _pairing_costs(rows: Any, known: Any, squares: Any, labels: Any) -> Any:
    """Infinite for two rows that cannot be the same. Of two equally near rows, the one nearer in place costs less."""
    cost = squares + _TIE_BREAK * np.abs(np.arange(len(rows))[:, None] - np.arange(len(known)))
    if labels.any():
        _, kinds = np.unique(np.concatenate([rows, known])[:, labels], axis=0, return_inverse=True)
        kinds = kinds.ravel()
        cost[kinds[: len(rows), None] != kinds[len(rows) :]] = np.inf
    cost[squares > _FAR**2] = np.inf
    return cost


def _pairs(rows: Any, known: Any, moved: Any, ruler: _Ruler) -> tuple[Any, Any]:
    """The indices of the rows that are known rows, and the indices of those known rows.

    Each round pairs the rows that are each other's nearest. ``moved`` is how far each known row has moved so far.
    """
    points = ruler.points(rows)
    known_points = ruler.points(known)
    earlier_moves = ((ruler.points(known + moved) - known_points) ** 2).sum(1)
    like_itself = _UNLIKE_ITSELF**2 * earlier_moves / max(1, points.shape[1])
    squares = _squared_distances(points, known_points)
    cost = _pairing_costs(rows, known, squares, ruler.labels)

    partners = np.full(len(rows), -1)
    free_rows = np.arange(len(rows))
    free_known = np.arange(len(known))
    while cost.size and np.isfinite(cost).any():
        nearest = cost.argmin(1)
        indices = np.arange(len(free_rows))
        mutual = (cost.argmin(0)[nearest] == indices) & np.isfinite(cost[indices, nearest])
        partners[free_rows[mutual]] = free_known[nearest[mutual]]
        cost = np.delete(cost[~mutual], nearest[mutual], 1)
        free_rows = free_rows[~mutual]
        free_known = np.delete(free_known, nearest[mutual])

        moving = np.flatnonzero((partners >= 0) & rows.any(1))  # padding stays as it is
        usual = np.median(squares[moving, partners[moving]]) if moving.size else 0
        furthest = np.maximum(_UNUSUAL**2 * usual, like_itself[free_known]) + _TIE_BREAK
        cost[squares[np.ix_(free_rows, free_known)] > furthest] = np.inf
    paired = np.flatnonzero(partners >= 0)
    return paired, partners[paired]


class _Sightings:
    """Each row that was seen, the reference's first: how far it moved, at which places, and in how many trials."""

    def __init__(self, reference: Any, ruler: _Ruler) -> None:
        self._ruler = ruler
        self.expected = len(reference)  # so many rows are the reference's. The rest are newcomers
        self.values = reference
        self.moved = np.zeros(reference.shape)
        self.first = np.arange(len(reference))
        self.last = np.arange(len(reference))
        self.seen = np.zeros(len(reference))

    @property
    def reach(self) -> Any:
        """By how many places each row has moved."""
        return self.last - self.first

    @property
    def newcomer_places(self) -> Any:
        return self.first[self.expected :]

    def _claim(self, trial: Any, places: Any, start: int, end: int) -> Any:
        """Note the trial's rows at ``places`` that are known rows from ``start`` to ``end``. Returns the others."""
        paired, known = _pairs(trial[places], self.values[start:end], self.moved[start:end], self._ruler)
        known += start
        claimed = places[paired]
        self.moved[known] = np.maximum(self.moved[known], np.abs(trial[claimed] - self.values[known]))
        self.first[known] = np.minimum(self.first[known], claimed)
        self.last[known] = np.maximum(self.last[known], claimed)
        self.seen[known] += 1
        return np.delete(places, paired)

    def add(self, trial: Any) -> None:
        others = self._claim(trial, np.arange(len(trial)), 0, self.expected)
        new = self._claim(trial, others, self.expected, len(self.values))
        new = new[: _ANYWHERE - len(self.values)]
        self.values = np.concatenate([self.values, trial[new]])
        self.moved = np.concatenate([self.moved, np.zeros(trial[new].shape)])
        self.first = np.concatenate([self.first, new])
        self.last = np.concatenate([self.last, new])
        self.seen = np.concatenate([self.seen, np.ones(len(new))])


def _without_measures(ruler: _Ruler, reference: Any, trial: Any, rounded: Any) -> _Ruler:
    """A whole column is no label if it is a measure that was rounded, such as a box in pixels: then it mostly moves."""
    if not (ruler.labels & rounded).any():
        return ruler
    paired, known = _pairs(trial, reference, 0 * reference, ruler._replace(labels=ruler.labels & ~rounded))
    is_steady = 2 * (trial[paired] == reference[known]).sum(0) >= len(paired)
    return ruler._replace(labels=ruler.labels & (~rounded | is_steady))


def _strangers(trial: Any, values: Any, tolerances: Any) -> int:
    """How many rows of the trial are within the tolerances of no known row."""
    return sum(not (np.abs(values - row) <= tolerances).all(1).any() for row in trial)


def _is_required(rows: _Sightings, trials: Sequence[Any], *, is_sorted: bool) -> Any:
    """For each row, whether a right engine must give it."""
    is_required = (np.arange(len(rows.values)) < rows.expected) & (rows.seen == len(trials))
    if is_sorted and rows.newcomer_places.size and all(len(trial) == rows.expected for trial in trials):
        # A row that roams a top-k may be pushed off its end, though no trial did that.
        is_required &= (rows.reach <= _NEIGHBOURS) | (rows.last + rows.reach < rows.expected)
    return is_required


def _tolerances(rows: _Sightings, is_required: Any, labels: Any, sample: Any, limits: ErrorLimits) -> Any:
    # A row that few trials had may move as much as the restless ones do.
    restless = np.percentile(rows.moved[: rows.expected], _RESTLESS_PERCENTILE, 0) if rows.expected else 0
    moved = np.maximum(rows.moved, restless * ~is_required[:, None])
    moved = np.maximum(moved, limits.amplitude * np.abs(rows.values))
    least = np.where(is_whole(sample).all(0), 1, limits.floor)
    return np.where(labels, 0.5, np.maximum(MARGIN * moved, least))


def _places(rows: _Sightings, is_required: Any, *, is_sorted: bool) -> Any:
    presence = np.where(is_required, Presence.REQUIRED, Presence.MARGINAL)
    presence[rows.expected :] = Presence.POSSIBLE
    has_place = is_required & is_sorted
    first = np.where(has_place, np.maximum(rows.first - rows.reach, 0), 0)
    last = np.where(has_place, rows.last + rows.reach, _ANYWHERE)
    return np.stack([first, last, presence], 1)


def find_candidates(
    reference: Any,
    trials: Sequence[Any],
    held_out: Sequence[Any],
    rounded: Any,
    limits: ErrorLimits,
    *,
    is_sorted: bool,
) -> Candidates:
    """``trials`` go from the least noise to the most. ``held_out`` trials show how many strangers an engine brings."""
    is_open = ~np.isfinite(reference)
    reference = np.nan_to_num(reference, posinf=0, neginf=0)
    trials = [np.nan_to_num(trial, posinf=0, neginf=0) for trial in trials]
    everything = np.concatenate([reference, *trials, np.zeros((1, reference.shape[1]))])
    sample = everything[:-1] if len(everything) > 1 else everything  # the row of zeros stays if there is no other
    ruler = _without_measures(_ruler(sample, limits.floor), reference, trials[-1], rounded)
    rows = _Sightings(reference, ruler)
    for trial in trials:
        rows.add(trial)

    is_required = _is_required(rows, trials, is_sorted=is_sorted)
    tolerances = _tolerances(rows, is_required, ruler.labels, sample, limits)
    tolerances[: rows.expected][is_open] = np.inf

    strangers = max((_strangers(np.nan_to_num(trial), rows.values, tolerances) for trial in held_out), default=0)
    unforeseen = MARGIN * strangers
    margin = 0
    if is_sorted and rows.newcomer_places.size:  # where the trials brought rows in, there are more of their kind
        unforeseen += math.ceil(rows.newcomer_places.size / _NEWCOMERS_PER_STRANGER)
        margin = int(rows.newcomer_places.min())
    return Candidates(rows.values, tolerances, _places(rows, is_required, is_sorted=is_sorted), unforeseen, margin)
