"""A host's facts, in the one shape that the page, the exports and `edgefleet status` are made from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.release import PinnedModel, Release
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.settings import describe
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError, explain
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._facts import FactsStore, blank_facts
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.hosts import platform_of
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.log import Log
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.should_run import should_run
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.wording import some_versions

from .reading import entries, mapping, number, read_as, text, texts

AS_PLANNED = ("uninstalled", "pending", "probation", "staged", "waiting", "current")
# The most urgent first.
CONDITIONS = (
    "quarantined",
    "failed",
    "unhealthy",
    "unreadable",
    "offline",
    "held",
    "stale",
    "degraded",
    "busy",
    "never seen",
    *AS_PLANNED,
)
_LATENCY_MEASURES = ("mean_ms", "gpu_mean_ms")


@dataclass(frozen=True)
class Reset:
    reason: str
    seconds_into_build: float | None
    peaks: dict[str, float]
    samples: list[dict[str, float]]


@dataclass(frozen=True)
class Attempt:
    settings: str
    outcome: str
    cause: str
    advice: str
    seconds: float | None
    reset: Reset | None


@dataclass(frozen=True)
class EngineRow:
    name: str
    state: str
    stale_reasons: list[str]
    precision: str
    degraded: bool
    verified: bool
    latency_ms: float | None
    previous_latency_ms: float | None
    build_seconds: float | None
    size: float | None
    sha256: str
    onnx_sha256: str
    power_mode: str  # when it was built and timed
    attempts: list[Attempt]
    version: str = ""
    metric: str = ""
    score: float | None = None
    previous_score: float | None = None
    samples: int = 0

    @property
    def change_percent(self) -> float | None:
        if self.latency_ms is None or self.previous_latency_ms is None:
            return None
        return round((self.latency_ms / self.previous_latency_ms - 1) * 100, 1)


@dataclass(frozen=True)
class HostRow:
    name: str
    condition: str  # its status, or: degraded (current, but not built as declared), never seen, unreadable
    why: str
    cause: str
    message: str
    reasons: list[str]
    warnings: list[str]
    last_seen: str
    module: str
    jetpack: str
    tensorrt: str
    power_mode: str
    clocks_locked: bool | None
    release: str
    resets: int
    engines: list[EngineRow]
    should_run: dict[str, str] | None = None  # None if the release log has no release for it

    @property
    def versions(self) -> dict[str, str]:
        return {engine.name: engine.version for engine in self.engines if engine.version}

    def should_run_of(self, engine: EngineRow | None) -> str:
        """The version to show in a line of a table. A host with no engine has one line, which names all its models."""
        versions = self.should_run or {}
        return versions.get(engine.name, "") if engine else some_versions(versions)


def _numbers(value: Any) -> dict[str, float]:
    numbers = {}
    for name, item in mapping(value).items():
        if (amount := number(item)) is not None:
            numbers[text(name)] = amount
    return numbers


def _reset(reset: Mapping[str, Any]) -> Reset:
    samples = [sample for sample in map(_numbers, entries(reset.get("samples"))) if "seconds" in sample]
    seconds = number(reset.get("seconds_into_build"))
    return Reset(text(reset.get("reason")), seconds, _numbers(reset.get("peaks")), samples)


def _attempt(attempt: Mapping[str, Any]) -> Attempt:
    settings = mapping(attempt.get("settings"))
    always_shown = {name: text(settings.get(name)) or "?" for name in ("precision", "optimization_level")}
    reset = _reset(attempt["reset"]) if mapping(attempt.get("reset")) else None
    return read_as(Attempt, attempt, settings=text(describe({**settings, **always_shown})), reset=reset)


def _latency(latencies: Any, measure: str) -> float | None:
    value = number(mapping(latencies).get(measure))
    return value if value and value >= 1e-6 else None


def _latencies(engine: Mapping[str, Any]) -> tuple[float | None, float | None]:
    """The latency now and before, by the same measure."""
    for measure in _LATENCY_MEASURES:
        if now := _latency(engine.get("latency"), measure):
            return now, _latency(engine.get("previous_latency"), measure)
    return None, None


def _version(engine: Mapping[str, Any]) -> str:
    return text(engine.get("version")) or text(engine.get("onnx_sha256"))[:12]


def _engine(name: str, engine: Mapping[str, Any]) -> EngineRow:
    now, before = _latencies(engine)
    attempts = [_attempt(attempt) for attempt in entries(engine.get("attempts")) if isinstance(attempt, dict)]
    flat = {**mapping(engine.get("check")), **engine, "name": name, "version": _version(engine)}
    return read_as(EngineRow, flat, latency_ms=now, previous_latency_ms=before, attempts=attempts)


def _degradation(engine: EngineRow) -> str:
    built = [attempt.settings for attempt in engine.attempts if attempt.outcome == "built"]
    settings = built[-1] if built else engine.precision
    words = f"{engine.name}: built with {settings}"
    if causes := dict.fromkeys(attempt.cause for attempt in engine.attempts if attempt.cause):
        words += f", after {', '.join(causes)}"
    return words


def _condition(facts: Mapping[str, Any], engines: list[EngineRow]) -> tuple[str, str]:
    """The host's condition and the reason for it, in words that hosts with the same trouble share."""
    status = facts.get("status")
    failure = mapping(facts.get("failure"))
    if status not in CONDITIONS:
        return "unreadable", f"its facts give an unknown status: {text(status)}"
    if status == "offline":
        if facts.get("last_seen"):
            return "offline", "no answer; its facts are from before"
        if failure:
            return "offline", "it has never answered"
        return "never seen", "no run has reached it yet"
    degraded = [_degradation(engine) for engine in engines if engine.degraded]
    if status == "current" and degraded:
        return "degraded", "; ".join(degraded)
    reasons = texts(facts.get("reasons"))
    if status in ("held", "waiting", "unhealthy"):
        reasons = reasons[:1]
    return str(status), text(failure.get("cause")) or "; ".join(reasons)


def _is_live(model: PinnedModel, engine: Mapping[str, Any]) -> bool:
    if identity := text(engine.get("identity")):
        return identity.startswith(model.identity)
    return text(engine.get("onnx_sha256")).startswith(model.onnx)  # facts of 0.1.0 have no identity


def _versions_to_run(release: Release, live: Mapping[str, Any]) -> dict[str, str]:
    """A new label makes no release, so what is live goes by the label that it has now."""
    versions = {name: text(version) for name, version in release.versions.items()}
    for name, model in release.models.items():
        engine = mapping(live.get(name))
        if _is_live(model, engine):
            versions[name] = _version(engine)
    return versions


def _runs_another(release: Release, live: Mapping[str, Any]) -> bool:
    """A model that the host lacks does not count, since it need not get one that is no longer declared."""
    return any(not _is_live(model, mapping(live[name])) for name, model in release.models.items() if name in live)


def host_row(name: str, facts: Mapping[str, Any], release: Release | None = None) -> HostRow:
    """``release`` is the one that the host should run."""
    device = mapping(facts.get("device"))
    failure = mapping(facts.get("failure"))
    live = mapping(facts.get("engines"))
    engines = [_engine(model, mapping(engine)) for model, engine in live.items()]
    condition, why = _condition(facts, engines)
    to_run = _versions_to_run(release, live) if release else None
    if release and facts.get("status") in ("current", "waiting", "probation") and _runs_another(release, live):
        versions = text(some_versions(to_run or {}))
        condition = "stale"
        why = f"since it was last seen, it should run {versions}"
    elif release and condition == "never seen":
        why = "this project has no facts of it"
    tensorrt = mapping(facts.get("tensorrt")).get("version")
    flat = {**facts, **device, **failure, "name": name, "tensorrt": tensorrt}
    return read_as(HostRow, flat, condition=condition, why=why, engines=engines, should_run=to_run)


def readable_facts(host: str, store: FactsStore, *, needs_history: bool) -> Mapping[str, Any]:
    try:
        return store.read(host, needs_history=needs_history) or blank_facts()
    except (FleetError, OSError) as error:
        return {"status": "unreadable", "failure": explain(error).to_json()}


def _release_to_run(log: Log, host: str, facts: Mapping[str, Any]) -> Release | None:
    module = text(mapping(facts.get("device")).get("module"))
    tensorrt = text(mapping(facts.get("tensorrt")).get("version"))
    platform = platform_of(module, tensorrt) if facts.get("last_seen") else None
    has_engines = not facts.get("last_seen") or bool(facts.get("release"))  # as a run takes a host that is silent
    step = should_run(log, host, platform, has_engines=has_engines)
    return step.release if step else None


def read_rows(stores: Mapping[str, FactsStore], log: Log) -> list[HostRow]:
    """A row for each host: the most urgent first, and then by name."""
    rows = []
    for host, store in stores.items():
        facts = readable_facts(host, store, needs_history=False)
        rows.append(host_row(host, facts, _release_to_run(log, host, facts)))
    rows.sort(key=lambda row: row.name)
    rows.sort(key=lambda row: CONDITIONS.index(row.condition))
    return rows
