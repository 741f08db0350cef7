# GNU General Public License v3.0+ (see COPYING)
"""Make an order ready for one TensorRT: score, quantize, convert, and compute the references."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import field
from pathlib import Path

from ...module_utils._builders.builder import Builder
from ...module_utils._builders.choice import builder_of
from ...module_utils._contract.codec import Record
from ...module_utils._contract.order import Conversion, Delta, Model, Order, conversion_variant
from ...module_utils._contract.reference import Reference
from ...module_utils._contract.report import Installation
from ...module_utils._contract.settings import BuildSettings
from ...module_utils._errors import Cause, FleetError
from ...module_utils._proof.judgement import tell_wrong_answers
from .._declaration.fitting import is_comparable
from .._declaration.host import Declaration
from .._declaration.sources import Sources
from .._waiting import Tell, tell_nobody
from .accuracy import assessed
from .computing import Computations


class Shipment(Record):
    order: Order
    files: dict[str, Path] = field(default_factory=dict)  # by digest
    # The controller's copies of what the device fetches itself.
    downloads: dict[str, Path] = field(default_factory=dict)
    deltas: dict[str, Delta] = field(default_factory=dict)  # for some of the files and the downloads
    least_rate: float = 0  # on a slower link, one more file should go as a delta


def _conversion(
    model: Model, settings: BuildSettings, computations: Computations, *, is_proven: bool, is_built: bool
) -> Conversion:
    """A wrong conversion travels only if the device will find it wrong too, and has something else to build."""
    converted = computations.conversion(model.reference, settings.layer_precisions)
    warnings = []
    if faults := [*converted.broken, *converted.wrong]:
        message = f"converted to FP16, the model {tell_wrong_answers(faults, model.overflowing_in(settings))}"
        can_fall_back = is_proven and model.fallbacks
        if model.check.finite and not is_built and not can_fall_back:
            raise FleetError(message, Cause.CHECK_FAILED)
        if not is_proven:
            warnings.append(message)
    elif not model.reference.sizes and converted.files.onnx != model.onnx:
        warnings.append("its FP16 conversion was not run against the original, since onnxruntime cannot run that")
    return converted.files.replace(warnings=warnings)


def _with_references(model: Model, sources: Sources, builder: Builder, *, is_proven: bool, is_built: bool) -> Model:
    computations = Computations(model, sources)
    is_judged = is_proven or any(builder.converts(settings) for settings in model.variants())
    has_only_samples = model.scoring and not model.check.inputs  # they prove what noise cannot
    if is_judged and not is_built and not has_only_samples:
        computations.require_telling_reference()
    if is_judged:
        model = model.replace(reference=computations.reference())
    if any(settings.fp32_on_overflow or (settings.uses_fp16 and is_judged) for settings in model.variants()):
        overflow = computations.overflow()
        needs_names = any(settings.fp32_on_overflow and not builder.converts(settings) for settings in model.variants())
        model = model.replace(overflowing=overflow.layers, renamed_onnx=overflow.renamed_onnx if needs_names else None)
    converted = {
        conversion_variant(settings): _conversion(model, settings, computations, is_proven=is_proven, is_built=is_built)
        for settings in model.variants()
        if builder.converts(settings)
    }
    return model.replace(converted=converted, reference=model.reference if is_proven else Reference())


def _declared_graph(model: Model) -> set[str]:
    return {model.onnx, *model.external_data.values()}


def _to_send(model: Model) -> set[str]:
    if model.is_unprepared:
        return model.files() - _declared_graph(model)
    if model.url:
        return model.files() - {model.onnx}
    return model.files()


def _prepare_model(model: Model, order: Order, sources: Sources, builder: Builder, *, is_built: bool) -> Model:
    if is_built and not all(map(sources.is_at_hand, _declared_graph(model))):
        return model.replace(is_unprepared=True)
    is_proven = order.options.verify and builder.runs_inferences and model.check.finite
    model = assessed(model, sources, is_built=is_built)
    model = _with_references(model, sources, builder, is_proven=is_proven and not model.is_only_int8, is_built=is_built)
    if model.int8 and model.int8.onnx and is_proven:
        in_int8 = model.as_built(next(filter(model.takes_int8, model.variants())))
        model = model.replace(int8=model.int8.replace(reference=Computations(in_int8, sources).reference()))
    is_scored = order.takes_samples and is_proven and not is_built and is_comparable(model.settings, model.inputs)
    return model if is_scored else model.without_samples()


@contextlib.contextmanager
def _naming(model: Model) -> Iterator[None]:
    try:
        yield
    except FleetError as error:
        raise FleetError(f"{model.name}: {error.message}", error.cause) from None


def assess_all(declaration: Declaration, tell: Tell = tell_nobody) -> list[Model]:
    """The part of the work that is the same for every TensorRT."""
    sources = Sources(declaration.pins, tell=tell)
    models = []
    for model in declaration.order.models:
        with _naming(model):
            models.append(assessed(model, sources, is_built=False))
    return models


def prepare(
    declaration: Declaration, installation: Installation, tell: Tell = tell_nobody, built: Collection[str] = ()
) -> Shipment:
    """``built`` names the models whose engines are built and proven already. A fault in one of those stops nothing."""
    order = declaration.order
    sources = Sources(declaration.pins, tell=tell)
    builder = builder_of(installation)
    models = []
    for model in order.models:
        with _naming(model):
            models.append(_prepare_model(model, order, sources, builder, is_built=model.name in built))
    sent = sorted(digest for model in models for digest in _to_send(model))
    downloaded = [model.onnx for model in models if model.is_downloaded and model.name not in built]
    files = {digest: sources.path(digest) for digest in sent}
    downloads = {digest: sources.path(digest) for digest in downloaded}
    return Shipment(order.replace(models=models), files, downloads)
