# GNU General Public License v3.0+ (see COPYING)
"""The metrics. Each takes one sample at a time, and the controller and the canary share them."""

from __future__ import annotations

import abc
import collections
import math
import operator
from typing import Counter, NamedTuple

from .._contract.accuracy import Metric, Scoring
from .._contract.order import Check
from .answers import Truth
from .detections import boxes_of, match
from .values import Values

_WORST_SHOWN = 5
# Without labels, a box that is barely over the threshold may come or go: the float model was not sure of it either.
_SURE_SCORE = 0.35
_ROUNDING = 1e-9


class Mark(NamedTuple):
    score: float
    why: str


class Scorer(abc.ABC):
    def __init__(self, *, is_labelled: bool) -> None:
        self._is_labelled = is_labelled
        self._count = 0
        self._sum = 0.0
        self._worst: list[tuple[float, str]] = []

    @abc.abstractmethod
    def _mark(self, answer: Values, right: Values) -> Mark: ...

    def add(self, answer: Values, truth: Truth) -> None:
        mark = self._mark(answer, truth.answer)
        self._count += 1
        self._sum += mark.score
        if mark.score < 1:
            named = (mark.score, f"{truth.name} ({mark.why})")
            self._worst = sorted([*self._worst, named], key=operator.itemgetter(0))[:_WORST_SHOWN]

    @property
    def score(self) -> float:
        return self._sum / self._count

    @property
    def worst(self) -> list[str]:
        return [description for _, description in self._worst]


class _Top1(Scorer):
    def _mark(self, answer: Values, right: Values) -> Mark:
        return Mark(1 if answer[0] == right[0] else 0, f"class {answer[0]:.0f}, not {right[0]:.0f}")


class _Cosine(Scorer):
    def _mark(self, answer: Values, right: Values) -> Mark:
        if len(answer) != len(right):
            return Mark(0, f"{len(answer)} values, not {len(right)}")
        lengths = math.sqrt(sum(map(operator.mul, answer, answer)) * sum(map(operator.mul, right, right)))
        if not lengths:
            return Mark(0 if any(answer) or any(right) else 1, "one side is all zeros")
        cosine = sum(map(operator.mul, answer, right)) / lengths
        if not math.isfinite(cosine):
            return Mark(0, "infinite values")
        return Mark(cosine, f"cosine {cosine:.3f}")


def _f1(pairs: int, errors: int) -> float:
    return 2 * pairs / (2 * pairs + errors) if errors else 1


class _Detections(Scorer):
    _pairs = 0
    _errors = 0

    def _mark(self, answer: Values, right: Values) -> Mark:
        matching = match(boxes_of(answer), boxes_of(right))
        least = 0 if self._is_labelled else _SURE_SCORE
        extra = [box for box in matching.extra if box.score >= least]
        missed = [box for box in matching.missed if box.score >= least]
        errors = len(extra) + len(missed)
        self._pairs += matching.pairs
        self._errors += errors
        return Mark(_f1(matching.pairs, errors), f"{len(missed)} boxes missed, {len(extra)} extra")

    @property
    def score(self) -> float:
        return _f1(self._pairs, self._errors)


def _mean_iou(confusion: Counter[tuple[float, float]]) -> float:
    """The mean is over the classes that the answer or the truth has."""
    shared: Counter[float] = collections.Counter()
    united: Counter[float] = collections.Counter()
    for (answered, right), places in confusion.items():
        united[answered] += places
        if answered == right:
            shared[answered] += places
        else:
            united[right] += places
    if not united:
        return 1
    return sum(shared[label] / places for label, places in united.items()) / len(united)


class _Masks(Scorer):
    def __init__(self, *, is_labelled: bool) -> None:
        super().__init__(is_labelled=is_labelled)
        self._confusion: Counter[tuple[float, float]] = collections.Counter()

    def _mark(self, answer: Values, right: Values) -> Mark:
        counts = collections.Counter(zip(answer, right))
        labelled = collections.Counter(
            {(answered, label): places for (answered, label), places in counts.items() if label >= 0}
        )
        self._confusion.update(labelled)
        iou = _mean_iou(labelled)
        return Mark(iou, f"mean IoU {iou:.3f}")

    @property
    def score(self) -> float:
        return _mean_iou(self._confusion)


_SCORERS: dict[Metric, type[Scorer]] = {
    Metric.TOP1: _Top1,
    Metric.DETECTIONS: _Detections,
    Metric.MASKS: _Masks,
    Metric.COSINE: _Cosine,
}


def scorer_of(metric: Metric, *, is_labelled: bool) -> Scorer:
    return _SCORERS[metric](is_labelled=is_labelled)


def shortfall(score: float, scoring: Scoring, check: Check) -> str | None:
    """Why this score does not pass, as the middle of a sentence."""
    measure = "accuracy" if scoring.is_labelled else "agreement with the float model"
    outcome = f"scores {score:.3f} on {scoring.count} samples ({scoring.reading.metric}, {measure})"
    if check.min_score is not None and score < check.min_score - _ROUNDING:
        return f"{outcome}, under check.min_score ({check.min_score:g})"
    if scoring.reference_score is None:
        whose = "its ONNX's"
        baseline = scoring.score
    else:
        whose = "the float model's"
        baseline = scoring.reference_score
    if baseline - score > check.max_drop + _ROUNDING:
        return f"{outcome}, more than check.max_drop ({check.max_drop:g}) below {whose} {baseline:.3f}"
    return None


def tell_worst(worst: list[str]) -> str:
    return f" The worst samples: {'; '.join(worst)}." if worst else ""
