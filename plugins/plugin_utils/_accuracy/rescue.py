# GNU General Public License v3.0+ (see COPYING)
"""Quantize a model, and leave in float the fewest layers with which it passes."""

from __future__ import annotations

import bisect
import functools
import itertools
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from ...module_utils._contract.accuracy import Scoring
from ...module_utils._contract.order import Check
from ...module_utils._proof.scores import Scorer, shortfall
from .._cache import Cache
from .._onnx.runtime import Session
from .baseline import score_answers
from .findings import Rescue
from .quantizing import quantize
from .running import SampleRuns

_CALLS_FOR_THE_RANKING = 32
_MOST_TRIED_ALONE = 16  # each takes a run on all samples


def fewest_in_float(ranked: Sequence[str], passes: Callable[[frozenset[str]], bool]) -> list[str] | None:
    """``ranked`` has the lossiest first. None if it takes over half of them: FP16 is then the better engine."""
    most = max(len(ranked) // 2, min(len(ranked), _MOST_TRIED_ALONE))
    if not passes(frozenset(ranked[:most])):
        return None
    count = bisect.bisect_left(range(most), True, lo=1, key=lambda count: passes(frozenset(ranked[:count])))
    kept = list(ranked[:count])
    if count <= _MOST_TRIED_ALONE:
        # The last one is needed, as the search has shown. One before it may lose much and matter little.
        for layer in reversed(kept[:-1]):
            if passes(frozenset(kept) - {layer}):
                kept.remove(layer)
    return kept if 2 * len(kept) <= len(ranked) else None


def make_int8(
    cache: Cache,
    source: Path,
    calibration: SampleRuns,
    runs: SampleRuns,
    scoring: Scoring,
    truths: Path,
    check: Check,
    note: Callable[[str], None],
) -> Rescue:
    with tempfile.TemporaryDirectory(dir=cache.directory) as scratch:
        graph = quantize(source, calibration.feeds(), Path(scratch), note)

        @functools.cache
        def scored(float_layers: frozenset[str]) -> Scorer:
            def tell(how_far: str) -> None:
                note(f"with {len(float_layers)} layers in float, {how_far}")

            session = Session(graph.with_float(float_layers), Path(scratch))
            answers = runs.answers(session, scoring.reading, tell)
            return score_answers(answers, truths, scoring.reading.metric, is_labelled=scoring.is_labelled)

        def passes(float_layers: frozenset[str]) -> bool:
            return shortfall(scored(float_layers).score, scoring, check) is None

        all_in_int8 = scored(frozenset())
        rescue = Rescue(
            onnx=None,
            score=all_in_int8.score,
            layers=len(graph.layers),
            float_layers=[],
            first_score=all_in_int8.score,
            worst=all_in_int8.worst,
        )
        kept: list[str] | None = []
        if not passes(frozenset()):
            note("looking for the layers that lose the most")
            ranked = graph.lossiest_first(itertools.islice(runs.feeds(), _CALLS_FOR_THE_RANKING))
            kept = fewest_in_float(ranked, passes)
        if kept is None:
            return rescue
        onnx = cache.add_bytes([graph.with_float(kept).SerializeToString()])
        return rescue.replace(onnx=onnx, score=scored(frozenset(kept)).score, float_layers=kept)
