# GNU General Public License v3.0+ (see COPYING)
"""What the controller asks of a device. Files are named by their SHA-256."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Mapping

from .._gate.reference import Reference
from .._system.digests import digest_value
from .._tensorrt.arguments import ModelTraits
from .._tensorrt.settings import BuildSettings

METHOD = 2


@dataclass(frozen=True)
class Check:
    finite: bool = True
    compare: bool = False
    outputs: list[str] = field(default_factory=list)
    max_relative_error: float = 0.05
    max_latency_ms: float | None = None
    inputs: str | None = None
    seed: int = 0
    # A declared check has the current METHOD, so that an engine that passed an earlier one is proven again.
    method: int = 1

    @property
    def is_declared(self) -> bool:
        return self.method > 1

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value != getattr(_DEFAULT_CHECK, name)}


_DEFAULT_CHECK = Check()


@dataclass(frozen=True)
class Model:
    name: str
    onnx: str
    settings: BuildSettings
    # Tensors of the ONNX: {name, type, shape}, with None for a dynamic dimension. An input also has shape_tensor
    # if its values are a shape, or choices if they index a table of that length.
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
    # The controller adds the rest only when there is work.
    converted: dict[str, dict[str, Any]] = field(default_factory=dict)  # by variant: {onnx, external_data, warnings}
    reference: Reference = field(default_factory=Reference)
    overflowing: list[str] = field(default_factory=list)  # the layers that FP16 cannot hold
    renamed_onnx: str | None = None  # the same graph, if trtexec cannot name those layers in the original

    @property
    def traits(self) -> ModelTraits:
        inputs, outputs = ([tensor["type"] for tensor in side] for side in (self.inputs, self.outputs))
        return ModelTraits(self.quantized, inputs or ["fp32"], outputs or ["fp32"])

    def variants(self) -> list[BuildSettings]:
        """The declared settings and then the fallbacks, with the layers that layer_precisions: auto stands for."""
        kept = dict.fromkeys(self.overflowing, "fp32")
        return [
            each.replace(layer_precisions={**kept, **each.layer_precisions}) if each.fp32_on_overflow else each
            for each in (self.settings, *self.fallbacks)
        ]

    def overflowing_in(self, settings: BuildSettings) -> list[str]:
        return [
            name for name in self.overflowing if settings.uses_fp16 and settings.layer_precisions.get(name) != "fp32"
        ]

    def as_declared(self) -> Model:
        return self.replace(converted={}, reference=Reference(), overflowing=[], renamed_onnx=None)

    def files(self) -> set[str]:
        graphs = [{"onnx": self.onnx, "external_data": self.external_data}, *self.converted.values()]
        return {
            *(digest for graph in graphs for digest in (graph["onnx"], *graph["external_data"].values())),
            *(digest for _, digest in self.plugins),
            *filter(None, [self.calibration_cache, self.renamed_onnx]),
            *self.reference.files(),
        }

    def replace(self, **changes: Any) -> Model:
        return dataclasses.replace(self, **changes)

    def to_json(self) -> dict[str, Any]:
        content = {
            **vars(self),
            "settings": self.settings.to_json(),
            "fallbacks": [fallback.to_json() for fallback in self.fallbacks],
            "check": self.check.to_json(),
            "reference": self.reference.to_json(),
        }
        return {name: value for name, value in content.items() if value}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Model:
        nested: dict[str, Any] = {
            "settings": BuildSettings(**content.get("settings", {})),
            "fallbacks": [BuildSettings(**fallback) for fallback in content.get("fallbacks", [])],
            "check": Check(**content.get("check", {})),
            "reference": Reference.from_json(content.get("reference", {})),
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
        return digest_value(self.replace(models=[model.as_declared() for model in self.models]).to_json())

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "options": vars(self.options), "models": [model.to_json() for model in self.models]}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Job:
        nested: dict[str, Any] = {
            "options": Options(**content["options"]),
            "models": [Model.from_json(model) for model in content.get("models", [])],
        }
        return cls(**{**content, **nested})
