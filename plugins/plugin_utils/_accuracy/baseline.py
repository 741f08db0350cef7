# GNU General Public License v3.0+ (see COPYING)
"""The right answers, from the labels or else from the float model; and an ONNX's score on them."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from ...module_utils._contract.accuracy import Feed, Metric, Reading
from ...module_utils._contract.order import Model
from ...module_utils._errors import FleetError
from ...module_utils._proof.answers import Truth, encode_truth, read_truths
from ...module_utils._proof.scores import Scorer, scorer_of
from ...module_utils._proof.values import Values
from .._cache import Cache
from .._onnx.network import Network
from .._onnx.runtime import Session, is_numbers
from .choice import choose_reading
from .findings import Baseline
from .labels import labelled_truths, usable_labels
from .running import SampleRuns

_SAMPLES_LOOKED_AT = 8
_BYTES_LOOKED_AT = 64 << 20
_SAME_COSINE = 0.99999


def score_answers(answers: Iterable[Values], truths: Path, metric: Metric, *, is_labelled: bool) -> Scorer:
    scorer = scorer_of(metric, is_labelled=is_labelled)
    for answer, truth in zip(answers, read_truths(truths), strict=True):
        scorer.add(answer, truth)
    return scorer


def _are_alike(first: Values, second: Values) -> bool:
    """For cosines. Each answer is scaled to the same length, so the product of two tells their angle."""
    a = np.asarray(first)
    b = np.asarray(second)
    return bool(a.shape == b.shape and a @ b >= _SAME_COSINE * (a @ a))


def _sameness(truths: Iterator[Truth], metric: Metric, count: int) -> float:
    """The share of the samples on which the float model says the same, or finds nothing."""
    answers = (truth.answer for truth in truths)
    if metric == Metric.DETECTIONS:
        return sum(not answer for answer in answers) / count
    if metric == Metric.COSINE:
        repeats = sum(_are_alike(first, second) for first, second in itertools.pairwise(answers))
        return (1 + repeats) / count
    only_classes = collections.Counter(answer[0] for answer in answers if min(answer) == max(answer))
    return max(only_classes.values(), default=0) / count


def _reading(model: Model, runs: SampleRuns, session: Session) -> Reading:
    names = model.check.outputs or [tensor.name for tensor in model.outputs]
    looked_at = []
    size = 0
    for outputs in itertools.islice(runs.outputs(session, names), _SAMPLES_LOOKED_AT):
        looked_at.append({name: output for name, output in outputs.items() if is_numbers(output)})
        size += sum(output.nbytes for output in looked_at[-1].values())
        if size > _BYTES_LOOKED_AT:
            break
    return choose_reading(looked_at, model.check.metric, runs.packed.labels, model.metadata)


def _load(path: Path) -> Session:
    network = Network(path)
    return Session(network.model, network.folder)


def find_baseline(
    cache: Cache, model: Model, runs: SampleRuns, source: Path, reference: Path | None, note: Callable[[str], None]
) -> Baseline:
    """``reference`` is the float original, if the model has one."""
    packed = runs.packed
    session = _load(source)
    reading = _reading(model, runs, session)
    first_answer = next(runs.answers(session, reading, note))
    labels = usable_labels(packed, reading, places=len(first_answer))
    float_session = None if model.quantized else session
    if reference:
        float_session = _load(reference)

    truths: Iterable[Truth]
    if labels:
        truths = labelled_truths(cache.files / labels.file, packed, labels, reading)
    elif float_session:
        truths = map(Truth, packed.names, runs.answers(float_session, reading, note))
    else:
        raise FleetError(
            "the model came quantized and the samples have no labels, so there is nothing to hold it against. "
            "Give labels, or the float model as check.reference."
        )
    stored = cache.add_bytes(encode_truth(truth, reading.metric) for truth in truths)

    def scored(model_session: Session) -> Scorer:
        answers = runs.answers(model_session, reading, note)
        return score_answers(answers, cache.files / stored, reading.metric, is_labelled=labels is not None)

    batch = runs.device_batch(session, reading)
    feed = Feed(packed.inputs, packed.call_shapes(batch), batch, packed.profile, stored)
    baseline = Baseline(reading, feed, is_labelled=labels is not None, score=1, reference_score=1, sameness=0)
    if labels or float_session is not session:
        scorer = scored(session)
        baseline = baseline.replace(score=scorer.score, worst=scorer.worst)
    if not labels:
        sameness = _sameness(read_truths(cache.files / stored), reading.metric, len(packed.names))
        return baseline.replace(sameness=sameness)
    if float_session is session:
        return baseline.replace(reference_score=baseline.score)
    return baseline.replace(reference_score=scored(float_session).score if float_session else None)
