# GNU General Public License v3.0+ (see COPYING)
"""Score a model on its samples, and quantize it. The libraries are imported only when the cache lacks a result."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ...module_utils._contract.accuracy import Metric, Part, Quantized, Samples, Score, Scoring
from ...module_utils._contract.codec import R, encode
from ...module_utils._contract.order import CHECK_METHOD, Check, Model
from ...module_utils._contract.report import EngineStatus
from ...module_utils._errors import Cause, FleetError
from ...module_utils._proof.judgement import some_layers
from ...module_utils._proof.scores import shortfall, tell_worst
from .._accuracy.findings import Baseline, Packed, Rescue
from .._declaration.sources import Sources
from .._waiting import telling

Note = Callable[[str], None]
Ranges = Mapping[str, list[float]]

_FAR_RATIO = 3
_MOST_SAMENESS_HELD_OUT = 0.9
_FEWEST_TO_CALL_SAME = 10


def scored_samples(model: Model) -> Samples | None:
    """check.samples or, without those, the held-out part of the samples that the controller quantizes with."""
    if not model.check.samples and model.quantize and model.is_quantized_here:
        return model.quantize.replace(part=Part.HELD_OUT)
    return model.check.samples


def _range_hint(calibration: Ranges, checked: Ranges, whose: str) -> str:
    for name in sorted(calibration.keys() & checked.keys()):
        low, high = calibration[name]
        checked_low, checked_high = checked[name]
        overlap = min(high, checked_high) - max(low, checked_low)
        if overlap * _FAR_RATIO < max(high - low, checked_high - checked_low):
            return (
                f" The likely cause: {name} runs from {low:.3g} to {high:.3g} in quantize.samples, and from "
                f"{checked_low:.3g} to {checked_high:.3g} in {whose}. Scale both as the application does."
            )
    return ""


def _is_guessing(scoring: Scoring, score: float) -> bool:
    if not scoring.is_labelled:
        return False
    if scoring.reading.metric != Metric.TOP1 or not scoring.reading.classes:
        return score == 0
    chance = 1 / scoring.reading.classes
    luck = 2 * math.sqrt(chance * (1 - chance) / scoring.count)
    return score <= min(chance + luck, (1 + chance) / 2)


class _Assessment:
    def __init__(self, model: Model, samples: Samples, sources: Sources) -> None:
        self._model = model
        self._sources = sources
        self._is_held_out = samples.part == Part.HELD_OUT
        self._option = "quantize.samples" if self._is_held_out else "check.samples"
        self._packed = self._pack(samples, self._option)
        self._baseline = self._find_baseline()

    @contextlib.contextmanager
    def _mistake_in(self, option: str) -> Iterator[None]:
        from .._onnx.runtime import CannotRun

        try:
            yield
        except CannotRun as error:
            message = f"{option}: onnxruntime cannot run the model ({error}), so it cannot be scored. Remove {option}."
            raise FleetError(message, Cause.DECLARATION) from None
        except FleetError as error:
            cause = Cause.DECLARATION if error.cause == Cause.ERROR else error.cause
            raise FleetError(f"{option}: {error.message}", cause) from None

    def _once(self, kind: str, option: str, phase: str, inputs: Any, work: Callable[[Note], R], result: type[R]) -> R:
        def while_pinned() -> R:
            with self._mistake_in(option), telling(self._sources.tell, self._model.name, phase) as note:
                computed = work(note)
            self._sources.require_unchanged()
            return computed

        return self._sources.cache.once(kind, encode(inputs), while_pinned, result.from_json)

    def _pack(self, samples: Samples, option: str) -> Packed:
        model = self._model

        def pack(note: Note) -> Packed:
            from .._accuracy.packing import pack

            return pack(self._sources.cache, model, samples, self._sources.path(samples.digest), note)

        inputs = [samples, model.inputs, model.settings.profiles, model.metadata.get("names")]
        return self._once("samples-1", option, "on the controller, reading samples", inputs, pack, Packed)

    def _runs(self, packed: Packed) -> Any:
        from .._accuracy.running import SampleRuns

        return SampleRuns(self._model, packed, self._sources.cache.files.joinpath)

    def _find_baseline(self) -> Baseline:
        model = self._model
        check = model.check
        sources = self._sources

        def find(note: Note) -> Baseline:
            from .._accuracy.baseline import find_baseline

            original = model.replace(onnx=check.reference, external_data=check.reference_data)
            reference = sources.loadable(original) if check.reference else None
            runs = self._runs(self._packed)
            return find_baseline(sources.cache, model, runs, sources.loadable(model), reference, note)

        graphs = [model.onnx, model.external_data, check.reference, check.reference_data]
        outputs = check.outputs or [tensor.name for tensor in model.outputs]
        inputs = [graphs, self._packed, check.metric, outputs]
        return self._once("baseline-1", self._option, "on the controller, scoring", inputs, find, Baseline)

    def scoring(self) -> Scoring:
        baseline = self._baseline
        check = self._model.check
        count = len(self._packed.names)
        warnings = []
        if check.max_drop and count * check.max_drop < 1:
            warnings.append(
                f"{count} samples are too few to tell a drop of {check.max_drop:g}. "
                f"Give check.samples at least {math.ceil(1 / check.max_drop)}"
            )
        if baseline.reference_score is None and check.min_score is None:
            warnings.append("what quantizing has cost it is unknown. Give check.reference, or check.min_score")
        return Scoring(
            reading=baseline.reading,
            count=count,
            is_labelled=baseline.is_labelled,
            score=baseline.score,
            reference_score=baseline.reference_score,
            is_float_model=not (self._model.quantized or check.reference),
            feed=baseline.feed,
            warnings=warnings,
        )

    def _why_it_tells_nothing(self, scoring: Scoring) -> str | None:
        best = max(scoring.score, scoring.reference_score or 0)
        if self._model.check.min_score is None and _is_guessing(scoring, best):
            return (
                f"the model scores {best:.3f} on {scoring.count} samples, which is no better than guessing. "
                f"It is bad, or their labels or their scale are wrong.{tell_worst(self._baseline.worst)}"
            )
        if self._is_held_out and not scoring.is_labelled and self._packed.noisy_share > 0.5:
            return "they are noise, so a score on a part of them proves nothing. Give real images."
        most = _MOST_SAMENESS_HELD_OUT if self._is_held_out else 1
        is_detector = scoring.reading.metric == Metric.DETECTIONS
        if self._baseline.sameness >= most and (is_detector or scoring.count >= _FEWEST_TO_CALL_SAME):
            what = "finds nothing" if is_detector else "says the same"
            return (
                f"the float model {what} on {self._baseline.sameness:.0%} of {scoring.count} samples, so a score on "
                "them proves nothing. Give real samples, scaled as the application does."
            )
        return None

    def require_passing(self, scoring: Scoring) -> None:
        """Raises unless the declared ONNX passes, on samples that tell something."""
        if why := self._why_it_tells_nothing(scoring):
            raise FleetError(f"{self._option}: {why}", Cause.CHECK_FAILED)
        if why := shortfall(scoring.score, scoring, self._model.check):
            raise FleetError(f"the ONNX {why}.{tell_worst(self._baseline.worst)}", Cause.CHECK_FAILED)

    def _rescue(self, calibration: Packed, scoring: Scoring) -> Rescue:
        model = self._model
        sources = self._sources

        def make(note: Note) -> Rescue:
            from .._accuracy.rescue import make_int8

            runs = self._runs(self._packed)
            truths = sources.cache.files / self._baseline.feed.truths
            source = sources.loadable(model)
            return make_int8(sources.cache, source, self._runs(calibration), runs, scoring, truths, model.check, note)

        limits = [model.check.min_score, model.check.max_drop]
        inputs = [model.onnx, model.external_data, calibration, self._baseline, limits]
        return self._once("int8-1", "quantize", "on the controller, quantizing", inputs, make, Rescue)

    def _hint(self, calibration: Packed) -> str:
        if not self._is_held_out:
            return _range_hint(calibration.ranges, self._packed.ranges, "check.samples")
        arrays = self._sources.arrays(self._model.check.inputs) if self._model.check.inputs else {}
        ranges = {name: array.range for name, array in arrays.items() if array.range}
        return _range_hint(calibration.ranges, ranges, "check.inputs")

    def int8(self, samples: Samples, scoring: Scoring) -> Quantized:
        part = Part.CALIBRATION if self._is_held_out else Part.ALL
        calibration = self._pack(samples.replace(part=part), "quantize.samples")
        hint = self._hint(calibration)
        if hint and self._is_held_out:  # the part that is held out has the same fault, and would hide it
            return Quantized(score=0, refusal=f"it was not quantized, since its samples look wrong.{hint}")

        rescue = self._rescue(calibration, scoring)
        why = shortfall(rescue.first_score, scoring, self._model.check)
        if rescue.onnx is None:
            refusal = f"in INT8 it {why}, and leaving up to half of its {rescue.layers} layers in float is not enough."
            return Quantized(rescue.score, refusal=f"{refusal}{hint}{tell_worst(rescue.worst)}")
        warnings = []
        if kept := rescue.float_layers:
            warnings.append(
                f"{len(kept)} of {rescue.layers} layers stay in float ({some_layers(kept)}), since all in INT8 it "
                f"scores {rescue.first_score:.3f}, and so {rescue.score:.3f}.{hint}"
            )
        elif hint:
            warnings.append(f"it passes, but its INT8 ranges may be poor.{hint}")
        return Quantized(rescue.score, rescue.onnx, rescue.float_layers, warnings=warnings)


def _require_no_empty_promise(model: Model) -> None:
    """This is checked only after the plan, so that a board that cannot run the model at all is reported first."""
    # What `check: true` is read as.
    plain_check = Check(compare=True, outputs=sorted(tensor.name for tensor in model.outputs), method=CHECK_METHOD)
    if model.quantized and model.check == plain_check:
        raise FleetError(
            "check: the model came quantized, and an engine can match it and be bad all the same. Give check.samples "
            "with labels, or check.samples and the float model as check.reference.",
            Cause.DECLARATION,
        )


def assessed(model: Model, sources: Sources, *, is_built: bool) -> Model:
    """The model with its score and its INT8 form. Raises FleetError if it may not ship, unless it ``is_built``."""
    samples = scored_samples(model)
    if samples is None:
        if not is_built:
            _require_no_empty_promise(model)
        return model
    assessment = _Assessment(model, samples, sources)
    scoring = assessment.scoring()
    if not is_built:
        assessment.require_passing(scoring)
    if not (model.quantize and model.is_quantized_here):
        return model.replace(scoring=scoring)

    int8 = assessment.int8(model.quantize, scoring)
    if int8.refusal and not is_built and model.is_only_int8:
        raise FleetError(f"{int8.refusal} If FP16 will do, add fallbacks: [{{precision: fp16}}].", Cause.CHECK_FAILED)
    return model.replace(scoring=scoring, int8=int8)


def _first_to_build(model: Model) -> Model:
    is_refused = model.int8 is not None and model.int8.refusal is not None
    buildable = (settings for settings in model.variants() if not (is_refused and model.takes_int8(settings)))
    return model.as_built(next(buildable, model.settings))


def score_warnings(model: Model) -> list[str]:
    warnings = list(model.int8_warnings(model.settings))
    if model.scoring:
        warnings += model.scoring.warnings
    return [f"{model.name}: {warning}" for warning in warnings]


def planned_score(model: Model, live: EngineStatus | None) -> Score | None:
    scoring = _first_to_build(model).scoring
    if scoring is None:
        return None
    metric = scoring.reading.metric
    previous = None
    if live and live.check and live.check.metric == metric:
        previous = live.check.score
    return Score(model.name, metric, scoring.count, scoring.telling_score, scoring.reference_score, previous)
