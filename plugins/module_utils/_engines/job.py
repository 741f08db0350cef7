# GNU General Public License v3.0+ (see COPYING)
"""What the controller asks of a device. Files are named by their SHA-256."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Mapping

from .._system.digests import digest_value
from .._tensorrt.arguments import ModelTraits
from .._tensorrt.settings import BuildSettings


@dataclass(frozen=True)
class Check:
    finite: bool = True
    compare: bool = False
    outputs: list[str] = field(default_factory=list)
    max_relative_error: float = 0.05
    max_latency_ms: float | None = None
    inputs: str | None = None
    seed: int = 0

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value != getattr(_DEFAULT_CHECK, name)}


_DEFAULT_CHECK = Check()


@dataclass(frozen=True)
class Model:
    name: str
    onnx: str
    settings: BuildSettings
    # Tensors of the ONNX: {name, type, shape}, with None for a dynamic dimension.
    inputs: list[dict[str, Any]] = field(default_factory=list)
    outputs: list[dict[str, Any]] = field(default_factory=list)
    quantized: bool = False
    external_data: dict[str, str] = field(default_factory=dict)
    plugins: list[list[str]] = field(default_factory=list)  # [file name, digest]
    device_plugins: list[str] = field(default_factory=list)
    calibration_cache: str | None = None
    fallbacks: list[BuildSettings] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    check: Check = _DEFAULT_CHECK
    publish: list[str] = field(default_factory=list)
    url: str | None = None
    url_headers: dict[str, str] = field(default_factory=dict)
    # The controller adds these two only when there is work.
    converted: dict[str, dict[str, Any]] = field(default_factory=dict)  # by variant: {onnx, external_data}
    reference: dict[str, Any] = field(default_factory=dict)  # {inputs, outputs, non_finite}

    @property
    def traits(self) -> ModelTraits:
        inputs, outputs = ([tensor["type"] for tensor in side] for side in (self.inputs, self.outputs))
        return ModelTraits(self.quantized, inputs or ["fp32"], outputs or ["fp32"])

    def files(self) -> set[str]:
        graphs = [{"onnx": self.onnx, "external_data": self.external_data}, *self.converted.values()]
        tensors = [*self.reference.get("inputs", {}).values(), *self.reference.get("outputs", {}).values()]
        return {
            *(digest for graph in graphs for digest in (graph["onnx"], *graph["external_data"].values())),
            *(digest for _, digest in self.plugins),
            *filter(None, [self.calibration_cache]),
            *(tensor["file"] for tensor in tensors),
        }

    def replace(self, **changes: Any) -> Model:
        return dataclasses.replace(self, **changes)

    def to_json(self) -> dict[str, Any]:
        content = {
            **vars(self),
            "settings": self.settings.to_json(),
            "fallbacks": [fallback.to_json() for fallback in self.fallbacks],
            "check": self.check.to_json(),
        }
        return {name: value for name, value in content.items() if value}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Model:
        nested: dict[str, Any] = {
            "settings": BuildSettings(**content.get("settings", {})),
            "fallbacks": [BuildSettings(**fallback) for fallback in content.get("fallbacks", [])],
            "check": Check(**content.get("check", {})),
        }
        return cls(**{**content, **nested})


def conversion_variant(settings: BuildSettings) -> str:
    """FP16 conversions of one ONNX differ only in the layers that stay FP32."""
    return digest_value(settings.layer_precisions)[:16]


@dataclass(frozen=True)
class Options:
    builder: str = "auto"
    trtexec: list[str] = field(default_factory=list)
    rtx_python: str | None = None
    verify: bool = True
    force: bool = False
    retry: bool = False
    deep_check: bool = False
    max_resets: int = 3
    build_timeout: int = 7200
    max_temperature: int = 95
    cooldown_timeout: int = 300
    timing_cache: bool = True
    keep_releases: int = 2
    stop_services: list[str] = field(default_factory=list)
    restart_services: list[str] = field(default_factory=list)
    health_command: list[str] = field(default_factory=list)
    health_timeout: int = 60
    busy_command: list[str] = field(default_factory=list)
    build_power_mode: list[str] = field(default_factory=list)
    lock_clocks: bool = False
    self_repair: bool = False

    def lasting(self) -> Options:
        """Without what holds for one run only."""
        return dataclasses.replace(self, force=False, retry=False, deep_check=False)


@dataclass(frozen=True)
class Job:
    options: Options
    models: list[Model] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)
    partial: bool = False  # live engines that are not named here are left alone
    action: str = "build"  # rollback | repair
    upgrade: dict[str, Any] | None = None  # {version, hold, lock_timeout}

    def replace(self, **changes: Any) -> Job:
        return dataclasses.replace(self, **changes)

    def identity(self) -> str:
        """The same for two controllers that ask for the same."""
        declared = [model.replace(converted={}, reference={}) for model in self.models]
        return digest_value(self.replace(models=declared).to_json())

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "options": vars(self.options), "models": [model.to_json() for model in self.models]}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Job:
        nested: dict[str, Any] = {
            "options": Options(**content["options"]),
            "models": [Model.from_json(model) for model in content.get("models", [])],
        }
        return cls(**{**content, **nested})
