# GNU General Public License v3.0+ (see COPYING)
"""An engine's key: all that went into it, kept in parts so that staleness comes with its reason."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple, Sequence

from .._board.modes import parse_mask
from .._contract.codec import digest_value
from .._contract.engine import identity_of
from .._contract.order import Model
from .._contract.release import SHORT, PinnedModel


class Platform(NamedTuple):
    builder: str | None
    version: str | None
    module: str | None
    compute_capability: str | None
    gpu_mask: str | None


class Differences(NamedTuple):
    reasons: list[str]  # why the engine is stale
    is_invalid: bool  # it no longer loads


class _Change(NamedTuple):
    reason: str
    invalidates: bool = False


# By part of the key.
_CHANGES = {
    "builder": _Change("the builder changed from {} to {}", invalidates=True),
    "version": _Change("TensorRT changed from {} to {}", invalidates=True),
    "module": _Change("the module changed from {} to {}", invalidates=True),
    "compute_capability": _Change("the compute capability changed from {} to {}", invalidates=True),
    "gpu_mask": _Change("the GPU's power-gating mask changed from {} to {}"),
    "onnx": _Change("the ONNX changed"),
    "external_data": _Change("the ONNX's external data changed"),
    "plugins": _Change("a plugin changed"),
    "device_plugins": _Change("a plugin on the device changed"),
    "calibration_cache": _Change("the calibration cache changed"),
    "quantize": _Change("the samples of quantize changed"),
    "environment": _Change("environment changed"),
}
# The build settings that the operator declares under another name.
_DECLARED_AS = {"profiles": "shapes", "fp32_on_overflow": "layer_precisions"}


def _present(parts: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in parts.items() if value}


def declared_parts(model: Model) -> dict[str, Any]:
    return _present(
        {
            "onnx": model.onnx,
            "external_data": model.external_data,
            "plugins": [digest for _, digest in model.plugins],
            "calibration_cache": model.calibration_cache,
            "quantize": model.quantize.to_json() if model.quantize and model.is_quantized_here else None,
            "environment": digest_value(model.environment) if model.environment else None,
            "settings": model.settings.to_json(),
        }
    )


def build_digest(model: Model) -> str:
    return digest_value(declared_parts(model))


def identity(model: Model) -> str:
    return identity_of(build_digest(model), model.companion_digests)


def pinned(model: Model) -> PinnedModel:
    return PinnedModel(identity(model)[:SHORT], build_digest(model)[:SHORT], model.onnx[:SHORT], model.version)


def key_parts(model: Model, platform: Platform, device_plugins: Sequence[str] = ()) -> dict[str, Any]:
    return _present({**declared_parts(model), **platform._asdict(), "device_plugins": list(device_plugins)})


def check_digest(model: Model) -> str:
    """This digest changes when an existing engine must be proven again."""
    return digest_value(model.check.to_json())[:16]


def platform_differences(built: Mapping[str, Any], platform: Platform) -> Differences:
    built_on = {part: built.get(part) for part in Platform._fields}
    return differences(_present(built_on), _present(platform._asdict()))


def differences(built: Mapping[str, Any], wanted: Mapping[str, Any]) -> Differences:
    """Compare the parts of two keys."""
    if "=" in built.get("gpu_mask", ""):  # a store of 0.1.0 has the text of Thor's file, unparsed
        built = {**built, "gpu_mask": parse_mask(built["gpu_mask"]) or wanted.get("gpu_mask")}
    changed = [part for part in _CHANGES if built.get(part) != wanted.get(part)]
    reasons = [_CHANGES[part].reason.format(built.get(part, "none"), wanted.get(part, "none")) for part in changed]

    old_settings = built.get("settings", {})
    new_settings = wanted.get("settings", {})
    for option in sorted({*old_settings, *new_settings}):
        if old_settings.get(option) != new_settings.get(option):
            reasons.append(f"{_DECLARED_AS.get(option, option)} changed")
    return Differences(list(dict.fromkeys(reasons)), any(_CHANGES[part].invalidates for part in changed))
