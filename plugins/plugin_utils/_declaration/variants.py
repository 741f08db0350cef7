# GNU General Public License v3.0+ (see COPYING)
"""The ways of building one model that `compare` tries."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...module_utils._contract.accuracy import Part, Samples
from ...module_utils._contract.order import Model
from ...module_utils._errors import Cause, FleetError
from . import fitting, options, values
from .sources import Sources

MAX_VARIANTS = 20


class Trial(NamedTuple):
    name: str
    changes: dict[str, Any]  # what to declare to get this engine
    model: Model
    obstacle: str | None = None


def model_to_compare(models: Sequence[Model], name: str) -> Model:
    names = [model.name for model in models]
    if name in names:
        return models[names.index(name)]
    if len(models) == 1 and not name:
        return models[0]
    if not models:
        raise FleetError("It has no model to compare. Declare one in trt_engines_models.", Cause.USAGE)
    if name:
        raise FleetError(f"It has no model {name!r}. {values.nearest(name, names)}", Cause.USAGE)
    raise FleetError(
        f"It has several models: {', '.join(names)}. Name one with --model, or compare_model.", Cause.USAGE
    )


def read_variants(declared: Any) -> list[dict[str, Any]]:
    """A variant is a mapping, as a fallback is, or text such as `precision=fp16 optimization_level=5`."""

    def read(variant: Any) -> dict[str, Any]:
        changes = values.option_names(values.mapping_or_text(variant))
        options.setting_changes(changes)  # only to raise for a mistake
        return changes

    mistakes = values.Mistakes()
    variants = []
    with mistakes.at("compare_variants"):
        variants = values.list_of(read)(declared or [])
    if len(variants) > MAX_VARIANTS:
        mistakes.add("compare_variants", f"has {len(variants)} entries, and the limit is {MAX_VARIANTS}.")
    mistakes.raise_any()
    return variants


def _as_declared(samples: Samples, sources: Sources) -> Any:
    path = os.path.relpath(sources.path(samples.digest), sources.place_of("."))
    if samples.fit is None:
        return path
    declared: dict[str, Any] = {"images": path, "fit": str(samples.fit)}
    if samples.mean:
        declared["mean"] = samples.mean
    if samples.std:
        declared["std"] = samples.std
    return declared


def _alone(model: Model) -> Model:
    """The model with nothing that leaves the scratch store, and with the same samples for every precision."""
    check = model.check
    if model.quantize and not check.samples:
        check = check.replace(samples=model.quantize.replace(part=Part.HELD_OUT))
    return model.replace(check=check, fallbacks=[], publish=[], placements={}, companions=[])


class VariantTrials:
    def __init__(self, model: Model, sources: Sources) -> None:
        self._model = _alone(model)
        self._sources = sources
        has_its_own_int8 = model.quantized or model.calibration_cache
        self._calibration = model.quantize
        if not self._calibration and not has_its_own_int8:
            self._calibration = model.check.samples

    def _trial(self, name: str, changes: Mapping[str, Any]) -> Trial:
        model = self._model
        sources = self._sources
        declared = dict(changes)
        settings = options.with_fallback(model.settings, options.setting_changes(declared))
        if model.settings.layer_precisions and not settings.layer_precisions:
            declared["layer_precisions"] = {}
        if settings.precision != "int8":
            model = model.replace(calibration_cache=None)
            if model.settings.allow_fp16:
                declared["allow_fp16"] = False
        elif self._calibration and not model.quantize:
            model = model.replace(quantize=self._calibration)
            declared["quantize"] = {"samples": _as_declared(self._calibration, sources)}
        try:
            fitting.require_coherent(settings)
            calibrated = bool(model.quantize or model.calibration_cache)
            fitting.require_fitting(settings, sources.graph(model.onnx), calibrated=calibrated)
            if "layer_precisions" in changes:
                layers = fitting.expand_layers(settings.layer_precisions, sources.node_names(model.onnx))
                settings = settings.replace(layer_precisions=layers)
        except FleetError as error:
            return Trial(name, declared, model, error.message)
        return Trial(name, declared, model.replace(settings=settings))

    def _usual_variants(self, *, has_dla: bool) -> dict[str, Mapping[str, Any]]:
        model = self._model
        on_the_gpu = {} if model.settings.dla_core is None else {"dla_core": False}
        usual: dict[str, Mapping[str, Any]] = {}
        if not model.quantized:
            usual["fp16"] = {"precision": "fp16", **on_the_gpu}
        if model.quantized or model.calibration_cache or self._calibration:
            usual["int8"] = {"precision": "int8", "allow_fp16": True, **on_the_gpu}
        if has_dla:
            usual["dla"] = {
                "precision": "int8" if model.quantized else "fp16",
                "dla_core": model.settings.dla_core or 0,
            }
        return usual

    def of(self, listed: Sequence[Mapping[str, Any]], *, has_dla: bool) -> list[Trial]:
        """The trials of the usual variants, and then of the listed ones."""
        variants = self._usual_variants(has_dla=has_dla)
        for changes in listed:
            name = " ".join(f"{option}={value}" for option, value in changes.items())
            variants[name or "as declared"] = changes
        return [self._trial(name, changes) for name, changes in variants.items()]
