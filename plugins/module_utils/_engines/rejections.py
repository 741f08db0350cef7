# GNU General Public License v3.0+ (see COPYING)
"""What a rollback or a failed health check rejects, and for how long."""

from __future__ import annotations

from typing import Mapping, Sequence

from .._contract.codec import digest_value
from .._contract.engine import EngineRecord
from .._contract.history import Rejection, RejectionCause
from .._contract.order import Order
from .._contract.release import SHORT
from .key import identity

Engines = Mapping[str, EngineRecord]


def _rejected_digest(left: EngineRecord | None, stayed: EngineRecord | None, why: RejectionCause) -> str | None:
    """Other companions make a release worth another health check. They do not make a rolled-back engine good."""
    if left is None:
        return None
    is_same_build = stayed is not None and stayed.declaration == left.declaration
    if why == RejectionCause.ROLLBACK and not is_same_build:
        return left.declaration
    return left.identity


def _identities(engines: Engines) -> dict[str, str]:
    return {name: record.identity for name, record in engines.items()}


def _tensorrt_versions(engines: Engines) -> set[str | None]:
    return {record.parts.get("version") for record in engines.values()} - {None}


def _new_tensorrt(left: Engines, stayed: Engines) -> str | None:
    """A version of TensorRT that built an engine of the release that is left, and none of the one that stays."""
    known = _tensorrt_versions(stayed)
    if not known:
        return None
    return next(iter(_tensorrt_versions(left) - known), None)


def rejection(why: RejectionCause, left: Engines, stayed: Engines, health_command: Sequence[str] = ()) -> Rejection:
    """What sets the release that is left apart from the one that stays live: models, or TensorRT."""
    new = _identities(left)
    old = _identities(stayed)
    differing = [name for name in {**new, **old} if new.get(name) != old.get(name)]
    old_versions = {name: record.version for name, record in stayed.items()}
    new_versions = {name: left[name].version for name in differing if name in left}
    failed_health = why == RejectionCause.HEALTH
    return Rejection(
        why=why,
        engines={name: _rejected_digest(left.get(name), stayed.get(name), why) for name in differing},
        release=new,
        tensorrt=_new_tensorrt(left, stayed) if failed_health else None,
        health_command=digest_value(list(health_command)) if failed_health else None,
        versions={name: version for name, version in new_versions.items() if version != old_versions.get(name)},
    )


def _identities_after(order: Order, live: Engines) -> dict[str, str]:
    if order.release:
        return {name: model.identity for name, model in order.release.models.items()}
    carried = {name: record.identity[:SHORT] for name, record in live.items() if name not in order.absent}
    brought = {model.name: identity(model)[:SHORT] for model in order.models}
    return {**carried, **brought}


def _asks_for(order: Order, entry: Rejection, live: Engines, tensorrt: str | None) -> bool:
    wanted = _identities_after(order, live)
    failed = entry.release if entry.tensorrt else entry.engines
    if not failed:
        return False
    for name, digest in failed.items():
        failed_identity = None if digest is None else digest[:SHORT]
        if wanted.get(name) != failed_identity:
            return False
    is_same_check = entry.health_command in (None, digest_value(order.options.health_command))
    return is_same_check and entry.tensorrt in (None, tensorrt)


def in_force(entries: Sequence[Rejection], order: Order, live: Engines, tensorrt: str | None) -> list[Rejection]:
    """The failed health checks that the order would repeat."""
    return [
        entry for entry in entries if entry.why == RejectionCause.HEALTH and _asks_for(order, entry, live, tensorrt)
    ]


def _is_live(name: str, digest: str | None, live: Engines) -> bool:
    """A digest of None stands for the model's absence."""
    if name not in live:
        return digest is None
    return digest in (live[name].declaration, live[name].identity)


def not_lifted_by(entries: Sequence[Rejection], live: Engines) -> list[Rejection]:
    """What is left of the rejections once ``live`` has gone live on the operator's word."""
    live_versions = {name: record.version for name, record in live.items()}
    remaining = []
    for entry in entries:
        if entry.why == RejectionCause.HEALTH:
            remaining.append(entry)
            continue
        engines = {name: digest for name, digest in entry.engines.items() if not _is_live(name, digest, live)}
        # A version that runs here after all, with other settings, is no reason to keep it from other hosts.
        versions = {name: version for name, version in entry.versions.items() if version != live_versions.get(name)}
        if engines:
            remaining.append(entry.replace(engines=engines, versions=versions))
    return remaining
