# GNU General Public License v3.0+ (see COPYING)
"""What a device keeps of each engine that it has built, and of the releases that it has rejected."""

from __future__ import annotations

from dataclasses import field
from typing import Any

from .codec import Record
from .settings import BuildSettings, Profile

_BOOKKEEPING = ("parts", "declaration", "check_key", "fallback", "job", "built_with")


class CheckResult(Record):
    finite: bool | None
    relative_errors: dict[str, float]
    not_checked: dict[str, str] | None = None  # with the reason
    warnings: list[str] | None = None


class EngineRecord(Record):
    sha256: str
    size: int
    key: str
    parts: dict[str, Any]  # of the key
    declaration: str  # the digest of the declared parts
    onnx_sha256: str
    precision: str
    built_with: BuildSettings
    fallback: BuildSettings | None
    degraded: bool
    command: list[str]
    job: int
    warnings: list[str]
    fp32_layers: list[str] = field(default_factory=list)
    publish: list[str] = field(default_factory=list)
    verified: bool = False
    check_key: str | None = None
    # The rest is only reported, as docs/architecture.md lists it.
    shapes: list[Profile] = field(default_factory=list)
    tensors: dict[str, Any] = field(default_factory=dict)
    attempts: list[dict[str, Any]] = field(default_factory=list)
    power_mode: str | None = None
    timing_cache: str | None = None
    build_seconds: float | None = None
    sm_count: int | None = None
    latency: dict[str, float] | None = None
    previous_latency: dict[str, float] | None = None
    check: CheckResult | None = None

    def to_facts(self) -> dict[str, Any]:
        return {name: value for name, value in self.to_json(defaults=True).items() if name not in _BOOKKEEPING}


class Rejection(Record):
    why: str  # health | rollback
    engines: dict[str, Any]  # the declarations that differ from the release that stayed; None for a model it lacked
    release: dict[str, str]
    tensorrt: str | None
    health_command: str | None
    returned_to: str | None = None

    @property
    def message(self) -> str:
        what = f"TensorRT {self.tensorrt}" if self.tensorrt else ", ".join(sorted(self.engines))
        return (
            f"The release with {what} {'failed its health check' if self.why == 'health' else 'was rolled back'} "
            "and stays rejected. Change its declaration, or run with -e trt_engines_retry=true."
        )
