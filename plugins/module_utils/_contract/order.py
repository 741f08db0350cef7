# GNU General Public License v3.0+ (see COPYING)
"""What the controller asks of a device. Files are named by their SHA-256."""

from __future__ import annotations

from dataclasses import field
from typing import Any

from .accuracy import Metric, Quantized, Samples, Scoring
from .codec import OpenEnum, Record, digest_value
from .engine import version_of
from .reference import Reference
from .release import SHORT, Release
from .settings import BuildSettings

CHECK_METHOD = 2  # the version of the way in which engines are checked
# The fields of a Model that the controller works out, and that are no part of its declaration.
_PREPARED = ("converted", "reference", "overflowing", "renamed_onnx", "scoring", "int8", "is_unprepared")


class Check(Record):
    finite: bool = True
    compare: bool = False
    outputs: list[str] = field(default_factory=list)
    max_relative_error: float = 0.05
    max_latency_ms: float | None = None
    inputs: str | None = None
    seed: int = 0
    samples: Samples | None = None
    metric: Metric | None = None
    reference: str | None = None  # the float original of a model that came quantized
    reference_data: dict[str, str] = field(default_factory=dict)  # its external data
    min_score: float | None = None
    max_drop: float = 0.02
    # A declared check has the current CHECK_METHOD, so an engine that passed an earlier one is proven again.
    method: int = 1

    @property
    def is_declared(self) -> bool:
        return self.method > 1


class TensorSpec(Record):
    """An input or an output of the ONNX."""

    name: str
    type: str
    shape: list[Any]  # None for a dynamic dimension
    labels: list[str] = field(default_factory=list)  # the dimensions, as the ONNX names them
    shape_tensor: bool = False  # its values are a shape
    choices: int | None = None  # its values index a table of this length

    def tell(self) -> str:
        return f"{self.name} [{', '.join(self.labels)}]"


class Conversion(Record):
    onnx: str
    external_data: dict[str, str]
    warnings: list[str] = field(default_factory=list)


class CopyFormat(OpenEnum):
    PLAIN = "plain"
    ULTRALYTICS = "ultralytics"


class Placement(Record):
    """How a published copy is to be. What is unset is not checked."""

    format: CopyFormat | None = None
    owner: str | None = None
    group: str | None = None
    mode: int | None = None
    rect: bool = True  # as the application passes it to Ultralytics

    @property
    def has_header(self) -> bool:
        return self.format == CopyFormat.ULTRALYTICS


class Companion(Record):
    name: str
    sha256: str
    publish: list[str] = field(default_factory=list)
    placements: dict[str, Placement] = field(default_factory=dict)  # by path
    expected_types: dict[str, str] = field(default_factory=dict)  # by tensor, if it is a config that names them


class Model(Record):
    name: str
    onnx: str
    settings: BuildSettings = field(default_factory=BuildSettings)
    inputs: list[TensorSpec] = field(default_factory=list)
    outputs: list[TensorSpec] = field(default_factory=list)
    quantized: bool = False
    rare_types: list[str] = field(default_factory=list)  # those of bf16, fp8 and fp4 that the ONNX uses
    index_layers: list[str] = field(default_factory=list)  # a pattern has matched them, and they take no float type
    external_data: dict[str, str] = field(default_factory=dict)
    plugins: list[list[str]] = field(default_factory=list)  # [file name, digest]
    device_plugins: list[str] = field(default_factory=list)
    calibration_cache: str | None = None
    quantize: Samples | None = None  # to calibrate on
    fallbacks: list[BuildSettings] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    check: Check = field(default_factory=Check)
    publish: list[str] = field(default_factory=list)
    placements: dict[str, Placement] = field(default_factory=dict)  # by path
    metadata: dict[str, Any] = field(default_factory=dict)  # of an ONNX that Ultralytics exported
    label: str | None = None
    interface: int = 1
    companions: list[Companion] = field(default_factory=list)
    url: str | None = None
    url_headers: dict[str, str] = field(default_factory=dict)
    # The controller adds the rest only when there is work.
    converted: dict[str, Conversion] = field(default_factory=dict)  # by conversion_variant
    reference: Reference = field(default_factory=Reference)
    overflowing: list[str] = field(default_factory=list)  # the layers whose values are too large or small for FP16
    renamed_onnx: str | None = None  # the same graph, if trtexec cannot name those layers in the original
    scoring: Scoring | None = None
    int8: Quantized | None = None
    is_unprepared: bool = False  # none of those was worked out, since its engine is built and its ONNX is not at hand

    @property
    def version(self) -> str:
        return version_of(self.label, self.onnx)

    @property
    def companion_digests(self) -> dict[str, str]:
        return {companion.name: companion.sha256 for companion in self.companions}

    @property
    def is_quantized_here(self) -> bool:
        return any(map(self.takes_int8, (self.settings, *self.fallbacks)))

    @property
    def is_only_int8(self) -> bool:
        """Whether every variant builds the quantized ONNX, so that a device has no use for the declared one."""
        return all(map(self.takes_int8, (self.settings, *self.fallbacks)))

    @property
    def is_downloaded(self) -> bool:
        """Whether the device downloads the ONNX itself."""
        return bool(self.url) and not self.is_only_int8

    def takes_int8(self, settings: BuildSettings) -> bool:
        """Whether these settings build the ONNX that the controller has quantized."""
        return self.quantize is not None and settings.precision == "int8"

    def as_built(self, settings: BuildSettings) -> Model:
        """The model with the ONNX that these settings take. A fallback to another precision takes the float one."""
        if not (self.takes_int8(settings) and self.int8 and self.int8.onnx and self.scoring):
            return self
        return self.replace(
            onnx=self.int8.onnx,
            external_data={},
            quantized=True,
            reference=self.int8.reference,
            renamed_onnx=None,
            scoring=self.scoring.replace(score=self.int8.score, is_float_model=False),
        )

    def int8_warnings(self, settings: BuildSettings) -> list[str]:
        """What the quantization has to say of an engine that is built with these settings."""
        if self.int8 and self.int8.refusal:
            return [f"only a fallback can be built: {self.int8.refusal}"]
        return self.int8.warnings if self.int8 and self.takes_int8(settings) else []

    def variants(self) -> list[BuildSettings]:
        """The declared settings and then the fallbacks, each with the layers that the builder is told of."""
        return [
            settings.replace(layer_precisions=self._layer_precisions(settings))
            for settings in (self.settings, *self.fallbacks)
        ]

    def _layer_precisions(self, settings: BuildSettings) -> dict[str, str]:
        index_layers = set(self.index_layers)
        declared = {
            layer: precision
            for layer, precision in settings.layer_precisions.items()
            if layer not in index_layers or precision == "int32"
        }
        if not settings.fp32_on_overflow:
            return declared
        return {**dict.fromkeys(self.overflowing, "fp32"), **declared}

    def overflowing_in(self, settings: BuildSettings) -> list[str]:
        if not settings.uses_fp16:
            return []
        return [layer for layer in self.overflowing if settings.layer_precisions.get(layer) != "fp32"]

    def prepared_as(self, other: Model) -> Model:
        return self.replace(**{name: getattr(other, name) for name in _PREPARED})

    def as_declared(self) -> Model:
        return self.prepared_as(Model(self.name, self.onnx))

    def without_samples(self) -> Model:
        return self.replace(scoring=self.scoring.replace(feed=None)) if self.scoring else self

    def without_credentials(self) -> Model:
        return self.replace(url=None, url_headers={})

    def files(self) -> set[str]:
        digests = {*self.reference.files(), *self.companion_digests.values()}
        if not (self.int8 and self.is_only_int8):
            digests.update([self.onnx, *self.external_data.values()])
        for conversion in self.converted.values():
            digests.update([conversion.onnx, *conversion.external_data.values()])
        digests.update(digest for _, digest in self.plugins)
        digests.update(filter(None, [self.calibration_cache, self.renamed_onnx]))
        if self.scoring:
            digests.update(self.scoring.files())
        if self.int8:
            digests.update(self.int8.files())
        return digests


def conversion_variant(settings: BuildSettings) -> str:
    """FP16 conversions of one ONNX differ only in the layers that stay FP32."""
    return digest_value(settings.layer_precisions)[:16]


class Options(Record):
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
    probation: int | None = None  # in seconds
    busy_command: list[str] = field(default_factory=list)
    build_power_mode: list[str] = field(default_factory=list)
    lock_clocks: bool = False
    self_repair: bool = False
    metrics_file: str | None = None

    @property
    def units(self) -> list[str]:
        """The systemd units of the application."""
        return list(dict.fromkeys([*self.restart_services, *self.stop_services]))

    def without_one_run_options(self) -> Options:
        """The options without those that apply to one run only."""
        return self.replace(force=False, retry=False, deep_check=False)


class Action(OpenEnum):
    BUILD = "build"
    STAGE = "stage"
    ACTIVATE = "activate"
    ROLLBACK = "rollback"  # to engines that are kept
    REPAIR = "repair"  # of a release that is not the declared one


class PackageSource(Record):
    """A local repository by its digest, which is sent or else downloaded; or a line of apt's, with its signing key."""

    sha256: str | None = None
    url: str | None = None
    apt: str | None = None
    key: str | None = None  # base64


class PackageInstall(Record):
    version: str  # as tensorrt_version
    hold: bool
    lock_timeout: int


class PackageUpgrade(Record):
    version: str  # as apt names it
    hold: bool
    lock_timeout: int
    allow_no_way_back: bool = False


class Power(Record):
    mode: list[str]  # the first of these that the board has is taken
    locks_clocks: bool | None  # None leaves them alone
    allow_reboot: bool
    reboot_timeout: int


class Order(Record):
    options: Options
    models: list[Model] = field(default_factory=list)  # those that the order brings, with their files
    absent: list[str] = field(default_factory=list)
    partial: bool = False  # live engines that it does not bring are not repaired
    action: Action = Action.BUILD

    # With a release, its other models are taken from the store, and no model outside it stays live.
    release: Release | None = None
    engines: dict[str, str] = field(default_factory=dict)  # by model, the digest of the only kept engine that will do
    publishing: list[Model] = field(default_factory=list)  # today's paths, if the release is an earlier one
    goes_back: bool = False  # what is live is rejected, so nothing returns to it

    base: dict[str, Any] | None = None  # the options of jetson_base
    install: PackageInstall | None = None
    upgrade: PackageUpgrade | None = None
    source: PackageSource | None = None
    jetpack: str | None = None  # the L4T to which the operator's tasks have led
    power: Power | None = None

    number: int = 0
    replaces: list[str] = field(default_factory=list)  # by the names of their receipts
    rollout: str = ""  # this and the wave are entries of the log. An order of the operator's own play has none
    wave: str = ""
    run: str = ""
    is_proven: bool = False  # a canary has proven the release, and the health command
    takes_samples: bool = False  # a canary scores its engines
    window_closes: float | None = None  # by the controller's clock. From then on, the application is left alone

    def without_credentials(self) -> Order:
        return self.replace(
            models=[model.without_credentials() for model in self.models],
            publishing=[model.without_credentials() for model in self.publishing],
            source=self.source.replace(url=None, apt=None) if self.source else None,
        )

    def digest(self) -> str:
        """Two controllers that ask for the same get the same digest."""
        order = self.without_credentials()
        asked = order.replace(
            models=[model.as_declared() for model in order.models],
            number=0,
            replaces=[],
            rollout="",
            wave="",
            run="",
            is_proven=False,
            takes_samples=False,
            window_closes=None,
        )
        return digest_value(asked.to_json())


class Delta(Record):
    """The changes that make a file from ``base``, which the device has. They travel as any file does."""

    base: str
    file: str
    size: int


class Receipt(Record):
    """The receipt for the last order that a device took."""

    number: int
    identity: str  # the order's digest, shortened
    job: int
    release: str | None
    rollout: str
    wave: str

    @classmethod
    def of(cls, order: Order, job: int) -> Receipt:
        release = order.release.digest if order.release else None
        return cls(order.number, order.digest()[:SHORT], job, release, order.rollout, order.wave)

    @property
    def name(self) -> str:
        return f"{self.number}-{self.identity}"
