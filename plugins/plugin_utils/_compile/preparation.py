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
    downloads: dict[str, Path] = field(
        default_factory=dict
    )  # the controller's copies of what the device fetches itself
    deltas: dict[str, Delta] = field(default_factory=dict)  # for some of both
    least_rate: float = 0  # on a slower link, one more file should go as a delta


def _conversion(
    model: Model, settings: BuildSettings, computations: Computations, *, is_proven: bool, is_built: bool
) -> Conversion:
    """One that is known to be wrong travels only if the device will find that too, and has something else to build."""
    entry, warnings = computations.conversion(model.reference, settings.layer_precisions), []
    if entry.broken or entry.wrong:
        told = tell_wrong_answers([*entry.broken, *entry.wrong], model.overflowing_in(settings))
        if model.check.finite and not is_built and not (is_proven and model.fallbacks):
            raise FleetError(f"converted to FP16, the model {told}", Cause.CHECK_FAILED)
        warnings += [] if is_proven else [f"converted to FP16, the model {told}"]
    elif not model.reference.sizes and entry.files.onnx != model.onnx:
        warnings.append("its FP16 conversion was not run against the original, since onnxruntime cannot run that")
    return entry.files.replace(warnings=warnings)


def _with_references(model: Model, sources: Sources, builder: Builder, *, is_proven: bool, is_built: bool) -> Model:
    computations = Computations(model, sources)
    is_judged = is_proven or any(builder.converts(each) for each in model.variants())
    has_only_samples = model.scoring and not model.check.inputs  # they prove what noise cannot
    if is_judged and not is_built and not has_only_samples:
        computations.require_telling_reference()
    if is_judged:
        model = model.replace(reference=computations.reference())
    if any(each.fp32_on_overflow or (each.uses_fp16 and is_judged) for each in model.variants()):
        found = computations.overflow()
        needs_names = any(each.fp32_on_overflow and not builder.converts(each) for each in model.variants())
        model = model.replace(overflowing=found.layers, renamed_onnx=found.renamed_onnx if needs_names else None)
    converted = {
        conversion_variant(each): _conversion(model, each, computations, is_proven=is_proven, is_built=is_built)
        for each in model.variants()
        if builder.converts(each)
    }
    return model.replace(converted=converted, reference=model.reference if is_proven else Reference())


def _declared_graph(model: Model) -> set[str]:
    return {model.onnx, *model.external_data.values()}


def _to_send(model: Model) -> set[str]:
    if model.is_unprepared:
        return model.files() - _declared_graph(model)
    return model.files() - {model.onnx} if model.url else model.files()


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
    sources, models = Sources(declaration.pins, tell=tell), []
    for model in declaration.order.models:
        with _naming(model):
            models.append(assessed(model, sources, is_built=False))
    return models


def prepare(
    declaration: Declaration, installation: Installation, tell: Tell = tell_nobody, built: Collection[str] = ()
) -> Shipment:
    """The models whose engines are ``built`` and proven already stand in the way of no other."""
    order, sources, models = declaration.order, Sources(declaration.pins, tell=tell), []
    builder = builder_of(installation)
    for model in order.models:
        with _naming(model):
            models.append(_prepare_model(model, order, sources, builder, is_built=model.name in built))
    sent = sorted(digest for model in models for digest in _to_send(model))
    downloaded = [model.onnx for model in models if model.is_downloaded and model.name not in built]
    files, downloads = ({digest: sources.path(digest) for digest in digests} for digests in (sent, downloaded))
    return Shipment(order.replace(models=models), files, downloads)
