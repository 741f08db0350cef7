# GNU General Public License v3.0+ (see COPYING)
"""What a device keeps of each engine that it has built."""

from __future__ import annotations

from dataclasses import field
from typing import Any, Mapping

from .accuracy import Metric, Score
from .codec import Record, digest_value
from .history import ModelVersion
from .release import SHORT, PinnedModel
from .settings import BuildSettings, Profile

_BOOKKEEPING = ("parts", "declaration", "check_key", "fallback", "job", "built_with", "label", "with_header")


def version_of(label: str | None, onnx: str) -> str:
    return label or onnx[:12] or "unknown"


def identity_of(build_digest: str, companion_digests: Mapping[str, str]) -> str:
    """A model's identity stands for all that the application gets: the engine and its companions."""
    return digest_value([build_digest, companion_digests]) if companion_digests else build_digest


class CheckResult(Record):
    finite: bool | None
    relative_errors: dict[str, float]
    not_checked: dict[str, str] | None = None  # what was not checked, and why
    warnings: list[str] | None = None
    metric: Metric | None = None
    samples: int | None = None
    score: float | None = None
    scored_by: str | None = None  # "engine", or "controller" if it is the ONNX's score by onnxruntime
    reference_score: float | None = None
    previous_score: float | None = None  # of the version before, by the same metric

    def as_score(self, model: str) -> Score | None:
        if self.metric is None or self.samples is None or self.score is None:
            return None
        return Score(model, self.metric, self.samples, self.score, self.reference_score, self.previous_score)


class DlaShare(Record):
    subgraphs: int  # each is a run of layers that the DLA computes in one go
    gpu_layers: int


class WithHeader(Record):
    """The engine as Ultralytics loads it. Each version has its own, so it rolls back with the engine."""

    metadata: str  # JSON
    sha256: str  # of the header and the engine


class EngineRecord(Record):
    sha256: str
    size: int
    key: str
    parts: dict[str, Any]  # the parts of the key
    declaration: str  # the build digest: that of the key's declared parts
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
    label: str | None = None
    files: dict[str, str] = field(default_factory=dict)  # the digest of each companion, by name
    with_header: WithHeader | None = None
    verified: bool = False
    check_key: str | None = None  # the check digest: that of the check that it has passed
    quantized_sha256: str | None = None  # of the ONNX that the controller made for it
    # The rest is only reported, as docs/reference/formats.md lists it.
    shapes: list[Profile] = field(default_factory=list)
    tensors: dict[str, Any] = field(default_factory=dict)
    attempts: list[dict[str, Any]] = field(default_factory=list)
    power_mode: str | None = None
    timing_cache: str | None = None
    build_seconds: float | None = None
    sm_count: int | None = None
    dla: DlaShare | None = None
    latency: dict[str, float] | None = None
    previous_latency: dict[str, float] | None = None
    timed_seconds: float | None = None
    energy_mj: float | None = None
    float_layers: list[str] = field(default_factory=list)
    check: CheckResult | None = None

    @property
    def version(self) -> str:
        return version_of(self.label, self.onnx_sha256)

    @property
    def identity(self) -> str:
        return identity_of(self.declaration, self.files)

    @property
    def engine_digests(self) -> list[str]:
        """The digest of each form that a published copy can have."""
        return [self.sha256, self.with_header.sha256] if self.with_header else [self.sha256]

    @property
    def is_salvaged(self) -> bool:
        """Its record was lost, so nothing tells what it was built with."""
        return not self.key

    def as_version(self) -> ModelVersion:
        return ModelVersion(self.version, self.identity[:SHORT], self.sha256[:SHORT])

    def pinned(self) -> PinnedModel:
        return PinnedModel(self.identity[:SHORT], self.declaration[:SHORT], self.onnx_sha256[:SHORT], self.version)

    def to_facts(self) -> dict[str, Any]:
        shown = {name: value for name, value in self.to_json(defaults=True).items() if name not in _BOOKKEEPING}
        return {**shown, "version": self.version}
