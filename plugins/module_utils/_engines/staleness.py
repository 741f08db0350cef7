# GNU General Public License v3.0+ (see COPYING)
"""Which engines are stale, why, and what is to be done about it."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._contract.codec import digest_value
from .._contract.engine import EngineRecord
from .._contract.order import Model, Options
from .._contract.report import EngineAction, EngineState
from .key import Differences, Platform, check_digest, differences, platform_differences


class EngineVerdict(NamedTuple):
    name: str
    state: EngineState
    reasons: list[str]
    action: EngineAction | None = None
    model: Model | None = None
    parts: dict[str, Any] | None = None
    source: str | None = None  # the release that has the engine, if the live one does not

    @property
    def key(self) -> str:
        return digest_value(self.parts)


def _lost_record() -> Differences:
    return Differences(["its record was lost"], is_invalid=False)


def judge(
    model: Model, parts: dict[str, Any], record: EngineRecord | None, damage: str | None, options: Options
) -> EngineVerdict:
    def verdict(
        state: EngineState, reasons: list[str], action: EngineAction | None = EngineAction.BUILD
    ) -> EngineVerdict:
        return EngineVerdict(model.name, state, reasons, action, model, parts)

    if record is None:
        return verdict(EngineState.MISSING, ["not built yet"])
    reasons, is_invalid = _lost_record() if record.is_salvaged else differences(record.parts, parts)
    if damage:
        return verdict(EngineState.INVALID, [damage, *reasons])
    if reasons:
        return verdict(EngineState.INVALID if is_invalid else EngineState.OUTDATED, reasons)
    if record.fallback is not None and record.fallback not in model.fallbacks:
        return verdict(EngineState.OUTDATED, ["the fallback that it was built with is no longer declared"])
    if options.force:
        return verdict(EngineState.CURRENT, ["trt_engines_force is set"])
    if options.retry and record.degraded:
        return verdict(EngineState.CURRENT, ["it is degraded, and trt_engines_retry is set"])
    if options.verify and not record.verified:
        return verdict(EngineState.CURRENT, ["not verified yet"], EngineAction.CHECK)
    if options.verify and record.check_key != check_digest(model):
        return verdict(EngineState.CURRENT, ["check changed"], EngineAction.CHECK)
    return verdict(EngineState.CURRENT, [], None)


def judge_alone(name: str, record: EngineRecord, damage: str | None, platform: Platform) -> EngineVerdict:
    """Judge an engine with no declaration to compare it with: all that can be told is whether it loads."""
    reasons, is_invalid = _lost_record() if record.is_salvaged else platform_differences(record.parts, platform)
    if damage:
        return EngineVerdict(name, EngineState.INVALID, [damage, *reasons])
    if is_invalid:
        return EngineVerdict(name, EngineState.INVALID, reasons)
    return EngineVerdict(name, EngineState.OUTDATED if reasons else EngineState.CURRENT, reasons)


def with_what_needs_no_build(verdict: EngineVerdict, model: Model, live: EngineRecord | None) -> EngineVerdict:
    """Add the changes that a switch alone brings about: other companions, or another label."""
    if live and live.files != model.companion_digests:
        state = EngineState.OUTDATED if verdict.state == EngineState.CURRENT else verdict.state
        verdict = verdict._replace(state=state, reasons=[*verdict.reasons, "files changed"])
    if live and live.version != model.version and not verdict.reasons:
        verdict = verdict._replace(reasons=[f"version changed from {live.version} to {model.version}"])
    if verdict.reasons and not verdict.action:
        verdict = verdict._replace(action=EngineAction.SWITCH)
    return verdict
