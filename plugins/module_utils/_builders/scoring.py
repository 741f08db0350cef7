# GNU General Public License v3.0+ (see COPYING)
"""Score an engine on the samples, a batch to each call of trtexec."""

from __future__ import annotations

import array
import itertools
import math
import time
from typing import Iterator

from .._contract.accuracy import Feed, Scoring
from .._contract.engine import CheckResult
from .._contract.order import Model
from .._errors import Cause
from .._proof.answers import read_answer, read_truths
from .._proof.scores import scorer_of, shortfall, tell_worst
from .._proof.tensors import Tensor
from .._proof.values import Values
from .builder import BuildFailure
from .inferences import Inferences
from .work_directory import WorkDirectory

ACCURACY = "accuracy"  # among the outputs that were not checked
_SECONDS_BETWEEN_LINES = 15
_NOTHING_TO_COMPARE_WITH = "the model came quantized, and there are no check.samples"
_NOT_EXPORTED = "the engine was not scored, since this trtexec exports no output whose shape depends on the data"


def _by_sample(output: Tensor, batch: int) -> Iterator[Values]:
    values = itertools.chain.from_iterable(output.blocks())
    for _ in range(batch):
        yield array.array("f", itertools.islice(values, output.size // batch))


def _score_engine(scoring: Scoring, feed: Feed, inferences: Inferences, work: WorkDirectory) -> float | None:
    """The score, or None if trtexec does not export the outputs. Raises BuildFailure if the engine does not pass."""
    reading = scoring.reading
    truths = read_truths(work.stored(feed.truths))
    scorer = scorer_of(reading.metric, is_labelled=scoring.is_labelled)
    told_at = -math.inf
    for first in range(0, scoring.count, feed.batch):
        if time.monotonic() - told_at > _SECONDS_BETWEEN_LINES:
            work.report(f"scoring: {first} of {scoring.count} samples")
            told_at = time.monotonic()
        exported = inferences.run_samples(feed, first, scoring.count, work)
        outputs = [output for name in reading.outputs if (output := exported.get(name))]
        if len(outputs) < len(reading.outputs):
            return None
        samples = zip(*(_by_sample(output, feed.batch) for output in outputs))
        for values, truth in zip(samples, truths):
            if any(any(map(math.isnan, output)) for output in values):
                raise BuildFailure(f"The engine gives NaN for {truth.name}.", Cause.CHECK_FAILED)
            scorer.add(read_answer(values, reading), truth)
    if why := shortfall(scorer.score, scoring, work.model.check):
        raise BuildFailure(f"The engine {why}.{tell_worst(scorer.worst)}", Cause.CHECK_FAILED)
    return scorer.score


def _with_controllers_score(check: CheckResult, model: Model) -> CheckResult:
    scoring = model.scoring
    if scoring is None:
        unscored = {ACCURACY: _NOTHING_TO_COMPARE_WITH} if model.quantized else {}
        return check.replace(not_checked={**(check.not_checked or {}), **unscored})
    check = check.replace(
        metric=scoring.reading.metric,
        samples=scoring.count,
        reference_score=None if scoring.reference_score is None else round(scoring.reference_score, 4),
        warnings=[*(check.warnings or []), *scoring.warnings],
    )
    if scoring.telling_score is None:
        return check
    return check.replace(score=round(scoring.telling_score, 4), scored_by="controller")


def with_score(check: CheckResult, inferences: Inferences, work: WorkDirectory) -> CheckResult:
    """The check with the engine's score if the samples are on the device, and else with the controller's."""
    check = _with_controllers_score(check, work.model)
    scoring = work.model.scoring
    if scoring is None or scoring.feed is None:
        return check
    score = _score_engine(scoring, scoring.feed, inferences, work)
    if score is None:
        return check.replace(warnings=[*(check.warnings or []), _NOT_EXPORTED])
    return check.replace(score=round(score, 4), scored_by="engine")
