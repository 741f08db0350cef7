# GNU General Public License v3.0+ (see COPYING)
"""A model's options, from the defaults, its own entry, the overrides of groups and those of the host."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils._errors import FleetError
from . import options, values
from .values import Mistakes

Layer = dict[str, Any]  # as Ansible hands it in

MAX_MODELS = 500
PEERS = "trt_engines_overrides"  # and every variable that adds a suffix to this
_OF_HOST = "trt_engines_host_overrides"
_MERGED_BY_KEY = ("check", "environment", "memory_pools_mib", "url_headers")
# A layer that gives one of a pair replaces the other.
_RIVALS = {"shapes": "profiles", "profiles": "shapes", "onnx": "url", "url": "onnx"}


def _lay_over(merged: Layer, layer: Layer) -> None:
    for name, value in layer.items():
        below = merged.get(name) if name in _MERGED_BY_KEY else None
        if isinstance(below, dict) and isinstance(value, dict):
            merged[name] = {**below, **value}
        elif not (name == "check" and isinstance(below, dict) and value is True):  # true keeps the limits below
            merged[name] = value


def _names_another_file(layer: Layer, entry: Layer) -> bool:
    return any(layer.get(name) not in (None, entry.get(name)) for name in ("onnx", "url"))


def _merge(defaults: Layer, entry: Layer, *overrides: Layer) -> Layer:
    """``entry`` is the model's own, in trt_engines_models."""
    merged: Layer = {}
    for layer in (defaults, entry, *overrides):
        for name in layer.keys() & _RIVALS.keys():
            if layer[name] is not None:
                merged.pop(_RIVALS[name], None)
        if layer is not entry and _names_another_file(layer, entry):
            merged.pop("version", None)  # it named the file that this layer replaces
        _lay_over(merged, layer)
    return merged


def _meaning(name: str, value: Any) -> Any:
    """The value as it will be read, so that FP16 and fp16 agree. A mistake in it is reported later."""
    with contextlib.suppress(FleetError, KeyError):
        return options.MODEL[name](value)
    return value


def _statements(layer: Layer) -> Iterator[tuple[str, Any]]:
    """Each option that the layer sets or unsets, with the meaning of its value."""
    for name, value in layer.items():
        if name in _MERGED_BY_KEY:
            yield name, value not in (None, False)
            if isinstance(value, dict):
                for key, item in value.items():
                    yield f"{name}.{key}", _meaning(name, {key: item})
        else:
            yield name, _meaning(name, value)
        if name in _RIVALS and value is not None and _RIVALS[name] not in layer:
            yield _RIVALS[name], None


def _agreed(peers: Mapping[str, Layer], label: str, mistakes: Mistakes) -> Layer:
    """The overrides of groups, merged. They have no order, so two of them may not say different things."""
    first_statements: dict[str, tuple[str, Any]] = {}
    for variable, layer in peers.items():
        for option, meaning in _statements(layer):
            first_variable, first_meaning = first_statements.setdefault(option, (variable, meaning))
            if first_meaning != meaning:
                mistakes.add(label, f"{first_variable} and {variable} disagree on {option}. Leave it to one of them.")
    merged: Layer = {}
    for layer in peers.values():
        _lay_over(merged, layer)
    return merged


def _layer(value: Any, where: str, mistakes: Mistakes) -> Layer:
    layer: Layer = {}
    with mistakes.at(where):
        layer = {} if value is None else values.option_names(value)
    if layer.pop("name", None) is not None:
        mistakes.add(where, "cannot set name. Remove it: only trt_engines_models names a model.")
    return layer


def _label(entry: Mapping[str, Any], position: int) -> str:
    try:
        return values.text(entry.get("name"))
    except FleetError:
        return f"model {position}"


def _read_overrides(variables: Mapping[str, Any], mistakes: Mistakes) -> dict[str, dict[str, Layer]]:
    """The layers by variable, and then by model."""
    declared = {PEERS: variables[PEERS], **variables["trt_engines_named_overrides"], _OF_HOST: variables[_OF_HOST]}
    overrides = {}
    for variable, value in declared.items():
        with mistakes.at(variable):
            by_model = {} if value in (None, "") else values.mapping_or_text(value)
            overrides[variable] = {
                str(name): _layer(layer, f"{variable}: {name}", mistakes) for name, layer in by_model.items()
            }
    return overrides


def _check_names(labels: list[str], overrides: Mapping[str, Mapping[str, Layer]], mistakes: Mistakes) -> None:
    for variable, by_model in overrides.items():
        for name in by_model:
            if labels and name not in labels:
                mistakes.add(variable, f"there is no model {name!r}. {values.nearest(name, labels)}")
    for name, count in collections.Counter(label.lower() for label in labels).items():
        if count > 1:
            mistakes.add(name, f"{count} models have this name. Give each its own.")


def layered_models(variables: Mapping[str, Any], mistakes: Mistakes) -> list[tuple[str, Layer]]:
    """Each model's label and options, with the defaults under them and the overrides over them."""
    declared = variables["trt_engines_models"] or []
    if not isinstance(declared, list):
        raise FleetError("trt_engines_models must be a list. Start each model with `- name:`.")
    if len(declared) > MAX_MODELS:
        raise FleetError(f"trt_engines_models has {len(declared)} models, and the limit is {MAX_MODELS}.")
    defaults = _layer(variables["trt_engines_defaults"], "trt_engines_defaults", mistakes)
    overrides = _read_overrides(variables, mistakes)
    models = []
    for position, value in enumerate(declared, 1):
        with mistakes.at(f"model {position}"):
            entry = values.option_names(value)
            label = _label(entry, position)
            layers = {variable: by_model.get(label, {}) for variable, by_model in overrides.items()}
            of_host = layers.pop(_OF_HOST, {})
            of_groups = _agreed(layers, label, mistakes)
            models.append((label, _merge(defaults, entry, of_groups, of_host)))
    _check_names([label for label, _ in models], overrides, mistakes)
    return models
