# GNU General Public License v3.0+ (see COPYING)
"""Boxes: out of a detector's outputs, and matched with the right ones."""

from __future__ import annotations

from typing import Iterable, Iterator, NamedTuple, Sequence

from .._contract.accuracy import Layout, Reading
from .tensors import rows_of
from .values import Values

# Ultralytics' defaults for predict.
LEAST_SCORE = 0.25
_NMS_IOU = 0.7
_MOST_BOXES = 300
_MOST_CANDIDATES = 3000
_MATCH_IOU = 0.5


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float
    score: float
    label: float

    @classmethod
    def around(cls, centre_and_size: Values, score: float, label: float) -> Box:
        x, y, width, height = centre_and_size
        return cls(x - width / 2, y - height / 2, x + width / 2, y + height / 2, score, label)

    @classmethod
    def between(cls, corners: Values, score: float, label: float) -> Box:
        """``corners`` are any two that lie across from each other, as ONNX's NMS allows."""
        left, right = sorted(corners[0::2])
        top, bottom = sorted(corners[1::2])
        return cls(left, top, right, bottom, score, label)

    @property
    def area(self) -> float:
        return (self.right - self.left) * (self.bottom - self.top)

    def iou(self, other: Box) -> float:
        """The intersection over the union. It is 0 for a box of another class."""
        if self.label != other.label:
            return 0
        width = min(self.right, other.right) - max(self.left, other.left)
        height = min(self.bottom, other.bottom) - max(self.top, other.top)
        if width <= 0 or height <= 0:
            return 0
        return width * height / (self.area + other.area - width * height)


def boxes_of(answer: Values) -> list[Box]:
    return [Box(*row) for row in rows_of(answer, len(Box._fields))]


def _surest_first(boxes: Iterable[Box]) -> list[Box]:
    sure_enough = [box for box in boxes if box.score >= LEAST_SCORE and box.area > 0]
    return sorted(sure_enough, key=lambda box: -box.score)


def _without_overlaps(candidates: Iterable[Box]) -> list[Box]:
    kept: list[Box] = []
    for box in _surest_first(candidates)[:_MOST_CANDIDATES]:
        if len(kept) < _MOST_BOXES and all(box.iou(other) <= _NMS_IOU for other in kept):
            kept.append(box)
    return kept


def _from_head(values: Values, reading: Reading) -> Iterator[Box]:
    planes = list(rows_of(values, len(values) // reading.width))
    for anchor, scores in enumerate(zip(*planes[4 : 4 + reading.classes])):
        best = max(scores)
        if best >= LEAST_SCORE:
            yield Box.around([plane[anchor] for plane in planes[:4]], best, scores.index(best))


def _from_objectness_head(values: Values, reading: Reading) -> Iterator[Box]:
    for row in rows_of(values, reading.width):
        objectness = row[4]
        if objectness >= LEAST_SCORE:
            scores = list(row[5 : 5 + reading.classes])
            best = max(scores)
            yield Box.around(row[:4], objectness * best, scores.index(best))


def _from_rows(values: Values, reading: Reading) -> Iterator[Box]:
    box_column, score_column, label_column = reading.columns
    make_box = Box.around if reading.are_centred else Box.between
    for row in rows_of(values, reading.width):
        yield make_box(row[box_column : box_column + 4], row[score_column], row[label_column])


def _from_columns(outputs: Sequence[Values], reading: Reading) -> Iterator[Box]:
    boxes, scores, *labels = outputs
    make_box = Box.around if reading.are_centred else Box.between
    for index, numbers in enumerate(rows_of(boxes, 4)):
        yield make_box(numbers, scores[index], labels[0][index] if labels else 0)


def detected(outputs: Sequence[Values], reading: Reading) -> list[Box]:
    if reading.layout == Layout.HEAD:
        return _without_overlaps(_from_head(outputs[0], reading))
    if reading.layout == Layout.OBJECTNESS_HEAD:
        return _without_overlaps(_from_objectness_head(outputs[0], reading))
    if reading.layout == Layout.ROWS:
        return _surest_first(_from_rows(outputs[0], reading))
    return _surest_first(_from_columns(outputs, reading))


class Matching(NamedTuple):
    pairs: int
    extra: list[Box]
    missed: list[Box]


def match(boxes: Sequence[Box], right: Sequence[Box]) -> Matching:
    """Pair the boxes as COCO does: the surest first, each with the right one that it covers best."""
    missed = list(right)
    extra = []
    for box in boxes:
        best = max(missed, key=box.iou, default=None)
        if best is not None and box.iou(best) >= _MATCH_IOU:
            missed.remove(best)
        else:
            extra.append(box)
    return Matching(len(boxes) - len(extra), extra, missed)
