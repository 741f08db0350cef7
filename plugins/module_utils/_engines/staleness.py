# GNU General Public License v3.0+ (see COPYING)
"""Which engines are stale, why, and what is to be done about it."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple, Sequence

from .._contract.codec import digest_value
from .._contract.engine import EngineRecord, Rejection
from .._contract.job import Job, Model, Options
from .._contract.survey import EngineAction, EngineState
from .key import Platform, check_key, declared_parts, differences, platform_differences


class Verdict(NamedTuple):
    name: str
    state: EngineState
    reasons: list[str]
    action: EngineAction | None = None
    model: Model | None = None
    parts: dict[str, Any] | None = None

    @property
    def key(self) -> str:
        return digest_value(self.parts)


def judge(
    model: Model, parts: dict[str, Any], record: EngineRecord | None, damage: str | None, options: Options
) -> Verdict:
    def verdict(state: EngineState, reasons: list[str], action: EngineAction | None = EngineAction.BUILD) -> Verdict:
        return Verdict(model.name, state, reasons, action, model, parts)

    if record is None:
        return verdict(EngineState.MISSING, ["not built yet"])
    reasons, invalid = differences(record.parts, parts)
    if damage:
        reasons, invalid = [damage, *reasons], True
    if record.fallback is not None and record.fallback not in model.fallbacks:
        reasons = reasons or ["the fallback that it was built with is no longer declared"]
    if reasons:
        return verdict(EngineState.INVALID if invalid else EngineState.OUTDATED, reasons)
    if options.force:
        return verdict(EngineState.CURRENT, ["trt_engines_force is set"])
    if options.retry and record.degraded:
        return verdict(EngineState.CURRENT, ["it is degraded, and trt_engines_retry is set"])
    if options.verify and (not record.verified or record.check_key != check_key(model)):
        return verdict(
            EngineState.CURRENT, ["check changed" if record.verified else "not verified yet"], EngineAction.CHECK
        )
    return verdict(EngineState.CURRENT, [], None)


def judge_alone(name: str, record: EngineRecord, damage: str | None, platform: Platform) -> Verdict:
    """An engine that no declaration is held against: all that can be told is whether it loads."""
    reasons, invalid = platform_differences(record.parts, platform)
    state = EngineState.INVALID if damage or invalid else EngineState.OUTDATED if reasons else EngineState.CURRENT
    return Verdict(name, state, [damage, *reasons] if damage else reasons)


def declaration(model: Model) -> str:
    return digest_value(declared_parts(model))


def rejection(
    why: str, rejected: Mapping[str, EngineRecord], kept: Mapping[str, EngineRecord], health_command: Sequence[str]
) -> Rejection:
    """What sets a rejected release apart from the one that stays live: declarations, or TensorRT."""
    new, old = ({name: record.declaration for name, record in side.items()} for side in (rejected, kept))
    versions = [{record.parts.get("version") for record in side.values()} for side in (rejected, kept)]
    return Rejection(
        why=why,
        engines={name: new.get(name) for name in {*new, *old} if new.get(name) != old.get(name)},
        release=new,
        tensorrt=next(iter(versions[0] - versions[1]), None) if kept else None,
        health_command=digest_value(list(health_command)) if why == "health" else None,
    )


def in_force(entry: Rejection, job: Job, version: str | None) -> bool:
    """A rejection lasts while the operator declares what was rejected."""
    declared = {**{model.name: declaration(model) for model in job.models}, **dict.fromkeys(job.absent)}
    # A job that names only some models says nothing of the rest, which so count as unchanged.
    rejected = entry.release if entry.tensorrt else entry.engines
    if any(declared.get(name, was if job.partial else None) != was for name, was in rejected.items()):
        return False
    if entry.health_command not in (None, digest_value(job.options.health_command)):
        return False
    return bool(rejected) and entry.tensorrt in (None, version)
