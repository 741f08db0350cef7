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


# Part: how a change is told, and whether the old engine then no longer loads.
_CHANGES = {
    "builder": ("the builder changed from {} to {}", True),
    "version": ("TensorRT changed from {} to {}", True),
    "module": ("the module changed from {} to {}", True),
    "compute_capability": ("the compute capability changed from {} to {}", True),
    "gpu_mask": ("the GPU's power-gating mask changed from {} to {}", False),
    "onnx": ("the ONNX changed", False),
    "external_data": ("the ONNX's external data changed", False),
    "plugins": ("a plugin changed", False),
    "device_plugins": ("a plugin on the device changed", False),
    "calibration_cache": ("the calibration cache changed", False),
    "quantize": ("the samples of quantize changed", False),
    "environment": ("environment changed", False),
}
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
            "environment": model.environment and digest_value(model.environment),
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
    """Changes when an existing engine must be proven again."""
    return digest_value(model.check.to_json())[:16]


def platform_differences(built: Mapping[str, Any], platform: Platform) -> tuple[list[str], bool]:
    return differences(_present({part: built.get(part) for part in Platform._fields}), _present(platform._asdict()))


def differences(built: Mapping[str, Any], wanted: Mapping[str, Any]) -> tuple[list[str], bool]:
    """Why the engine is stale, and whether it cannot load."""
    if "=" in built.get("gpu_mask", ""):  # release 0.1.0 kept Thor's file as it stands
        built = {**built, "gpu_mask": parse_mask(built["gpu_mask"]) or wanted.get("gpu_mask")}
    changed = [part for part in _CHANGES if built.get(part) != wanted.get(part)]
    reasons = [_CHANGES[part][0].format(built.get(part, "none"), wanted.get(part, "none")) for part in changed]
    old, new = built.get("settings", {}), wanted.get("settings", {})
    for option in sorted({*old, *new}):
        if old.get(option) != new.get(option):
            reasons.append(f"{_DECLARED_AS.get(option, option)} changed")
    return list(dict.fromkeys(reasons)), any(_CHANGES[part][1] for part in changed)
