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
# Nor if either has a nearer one, and they lie this many times further apart than is usual in their trial,
_UNUSUAL = 8
# and than that row has moved in gentler trials.
_UNLIKE_ITSELF = 4
_LEAST_RANGE = 0.25
_RESTLESS = 90
_NEIGHBOURS = 8
_NEWCOMERS_PER_STRANGER = 10
_TIE_BREAK = 1e-9
_ANYWHERE = 2 * MAX_ROWS


class Candidates(NamedTuple):
    """Of one list, a line of each array for each row."""

    values: Any
    tolerances: Any
    places: Any  # first, last, Presence
    unforeseen: int
    margin: int  # the first place at which an unforeseen row may stand


class _Ruler(NamedTuple):
    """How rows are told apart, column by column."""

    ranges: Any
    labels: Any
    is_chance: Any  # a score moves the more the larger it is, and its root about evenly

    def place(self, rows: Any) -> Any:
        return (np.where(self.is_chance, np.sqrt(np.abs(rows)), rows) / self.ranges)[:, ~self.labels]


def _ruler(sample: Any, floor: float) -> _Ruler:
    whole, is_chance = is_whole(sample).all(0), ((sample >= 0) & (sample <= 1.5)).all(0)  # noise passes 1
    even = np.where(is_chance, np.sqrt(np.abs(sample)), sample)
    ranges = np.maximum(np.maximum(np.ptp(even, 0), _LEAST_RANGE * np.abs(even).mean(0)), floor)
    return _Ruler(ranges, whole, is_chance)


def _pairs(rows: Any, known: Any, moved: Any, ruler: _Ruler) -> tuple[Any, Any]:
    """The rows that are known rows, and which those are."""
    a, b, labels = ruler.place(rows), ruler.place(known), ruler.labels
    habit = _UNLIKE_ITSELF**2 * ((ruler.place(known + moved) - b) ** 2).sum(1) / max(1, a.shape[1])
    squares = np.maximum((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T, 0) / max(1, a.shape[1])
    cost = squares + _TIE_BREAK * np.abs(np.arange(len(rows))[:, None] - np.arange(len(known)))
    if labels.any():
        kinds = np.unique(np.concatenate([rows, known])[:, labels], axis=0, return_inverse=True)[1].ravel()
        cost[kinds[: len(rows), None] != kinds[len(rows) :]] = np.inf
    cost[squares > _FAR**2] = np.inf
    partners = np.full(len(rows), -1)
    left, right = np.arange(len(rows)), np.arange(len(known))
    while cost.size and np.isfinite(cost).any():
        nearest, own = cost.argmin(1), np.arange(len(left))
        mutual = (cost.argmin(0)[nearest] == own) & np.isfinite(cost[own, nearest])
        partners[left[mutual]] = right[nearest[mutual]]
        moving = np.flatnonzero((partners >= 0) & rows.any(1))  # padding stays as it is
        usual = np.median(squares[moving, partners[moving]]) if moving.size else 0
        cost = np.delete(cost[~mutual], nearest[mutual], 1)
        left, right = left[~mutual], np.delete(right, nearest[mutual])
        cost[squares[np.ix_(left, right)] > np.maximum(_UNUSUAL**2 * usual, habit[right]) + _TIE_BREAK] = np.inf
    paired = np.flatnonzero(partners >= 0)
    return paired, partners[paired]


class _Sightings:
    """Each row that was seen, the reference's first: how far it moved, at which places, and in how many trials."""

    def __init__(self, reference: Any, ruler: _Ruler) -> None:
        self._ruler, self.expected = ruler, len(reference)
        self.values, self.moved = reference, np.zeros(reference.shape)
        self.first, self.last, self.seen = (
            np.arange(len(reference)),
            np.arange(len(reference)),
            np.zeros(len(reference)),
        )

    def _claim(self, trial: Any, places: Any, start: int, end: int) -> Any:
        """Returns the places whose rows are none of those from ``start`` to ``end``."""
        own, known = _pairs(trial[places], self.values[start:end], self.moved[start:end], self._ruler)
        known += start
        self.moved[known] = np.maximum(self.moved[known], np.abs(trial[places[own]] - self.values[known]))
        self.first[known] = np.minimum(self.first[known], places[own])
        self.last[known] = np.maximum(self.last[known], places[own])
        self.seen[known] += 1
        return np.delete(places, own)

    def add(self, trial: Any) -> None:
        others = self._claim(trial, np.arange(len(trial)), 0, self.expected)
        new = self._claim(trial, others, self.expected, len(self.values))[: _ANYWHERE - len(self.values)]
        self.values = np.concatenate([self.values, trial[new]])
        self.moved = np.concatenate([self.moved, np.zeros(trial[new].shape)])
        self.first, self.last = np.concatenate([self.first, new]), np.concatenate([self.last, new])
        self.seen = np.concatenate([self.seen, np.ones(len(new))])


def _without_measures(ruler: _Ruler, reference: Any, trial: Any, rounded: Any) -> _Ruler:
    """A whole column is no label if it is a measure that was rounded, such as a box in pixels: then it mostly moves."""
    if not (ruler.labels & rounded).any():
        return ruler
    own, known = _pairs(trial, reference, 0 * reference, ruler._replace(labels=ruler.labels & ~rounded))
    is_steady = 2 * (trial[own] == reference[known]).sum(0) >= len(own)
    return ruler._replace(labels=ruler.labels & (~rounded | is_steady))


def _strangers(trial: Any, values: Any, tolerances: Any) -> int:
    return sum(not (np.abs(values - row) <= tolerances).all(1).any() for row in trial)


def find_candidates(
    reference: Any,
    trials: Sequence[Any],
    held_out: Sequence[Any],
    rounded: Any,
    limits: ErrorLimits,
    *,
    is_sorted: bool,
) -> Candidates:
    """``trials`` go from the least noise to the most. ``held_out`` stand for engines: what would they bring?"""
    is_open = ~np.isfinite(reference)
    reference, *trials = (np.nan_to_num(each, posinf=0, neginf=0) for each in (reference, *trials))
    everything = np.concatenate([reference, *trials, np.zeros((1, reference.shape[1]))])
    sample = everything[:-1] if len(everything) > 1 else everything
    ruler = _without_measures(_ruler(sample, limits.floor), reference, trials[-1], rounded)
    rows = _Sightings(reference, ruler)
    for trial in trials:
        rows.add(trial)

    # A row that few trials had may move as much as the restless ones do.
    usual = np.percentile(rows.moved[: rows.expected], _RESTLESS, 0) if rows.expected else 0
    always = (np.arange(len(rows.values)) < rows.expected) & (rows.seen == len(trials))
    reach, newcomers = rows.last - rows.first, rows.first[rows.expected :]
    if is_sorted and newcomers.size and all(len(trial) == rows.expected for trial in trials):
        # A row that roams a top-k may be pushed off its end, though no trial did that.
        always &= (reach <= _NEIGHBOURS) | (rows.last + reach < rows.expected)
    moved = np.maximum(np.maximum(rows.moved, usual * ~always[:, None]), limits.amplitude * np.abs(rows.values))
    tolerances = np.where(
        ruler.labels, 0.5, np.maximum(MARGIN * moved, np.where(is_whole(sample).all(0), 1, limits.floor))
    )
    tolerances[: rows.expected][is_open] = np.inf

    presence = np.where(always, Presence.REQUIRED, Presence.MARGINAL)
    presence[rows.expected :] = Presence.POSSIBLE
    has_place = always & is_sorted
    first = np.where(has_place, np.maximum(rows.first - reach, 0), 0)
    last = np.where(has_place, rows.last + reach, _ANYWHERE)
    strangers = max((_strangers(np.nan_to_num(each), rows.values, tolerances) for each in held_out), default=0)
    unforeseen, margin = MARGIN * strangers, 0
    if is_sorted and newcomers.size:  # where the trials brought rows in, there are more of their kind
        unforeseen, margin = unforeseen + math.ceil(newcomers.size / _NEWCOMERS_PER_STRANGER), int(newcomers.min())
    return Candidates(rows.values, tolerances, np.stack([first, last, presence], 1), unforeseen, margin)
