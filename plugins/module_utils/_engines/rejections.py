# GNU General Public License v3.0+ (see COPYING)
"""What a rollback or a failed health check rejects, and for how long."""

from __future__ import annotations

from typing import Collection, Mapping, Sequence

from .._contract.codec import digest_value
from .._contract.engine import EngineRecord
from .._contract.history import Rejection, RejectionCause
from .._contract.order import Order
from .._contract.release import SHORT
from .key import identity

Engines = Mapping[str, EngineRecord]


def _mark(left: EngineRecord | None, stayed: EngineRecord | None, why: RejectionCause) -> str | None:
    """Other files make a release worth another health check. They do not make a rolled-back engine good."""
    if left and why == RejectionCause.ROLLBACK and not (stayed and stayed.declaration == left.declaration):
        return left.declaration
    return left.identity if left else None


def rejection(why: RejectionCause, left: Engines, stayed: Engines, health_command: Sequence[str] = ()) -> Rejection:
    """What sets the release that is left apart from the one that stays live: models, or TensorRT."""
    new, old = ({name: record.identity for name, record in side.items()} for side in (left, stayed))
    builders = [{record.parts.get("version") for record in side.values()} - {None} for side in (left, stayed)]
    differing = [name for name in {**new, **old} if new.get(name) != old.get(name)]
    was = {name: record.version for name, record in stayed.items()}
    return Rejection(
        why=why,
        engines={name: _mark(left.get(name), stayed.get(name), why) for name in differing},
        release=new,
        tensorrt=next(iter(builders[0] - builders[1]), None) if why == RejectionCause.HEALTH and builders[1] else None,
        health_command=digest_value(list(health_command)) if why == RejectionCause.HEALTH else None,
        versions={
            name: left[name].version for name in differing if name in left and left[name].version != was.get(name)
        },
    )


def _only(entry: Rejection, names: Collection[str]) -> Rejection | None:
    return entry.replace(engines={name: entry.engines[name] for name in names}) if names else None


def _identities_after(order: Order, live: Engines) -> dict[str, str]:
    if order.release:
        return {name: model.identity for name, model in order.release.models.items()}
    carried = {name: record.identity[:SHORT] for name, record in live.items() if name not in order.absent}
    return {**carried, **{model.name: identity(model)[:SHORT] for model in order.models}}


def _asks_for(order: Order, entry: Rejection, live: Engines, tensorrt: str | None) -> bool:
    wanted = _identities_after(order, live)
    failed = entry.release if entry.tensorrt else entry.engines
    if not failed or any(wanted.get(name) != (mark and mark[:SHORT]) for name, mark in failed.items()):
        return False
    is_same_check = entry.health_command in (None, digest_value(order.options.health_command))
    return is_same_check and entry.tensorrt in (None, tensorrt)


def in_force(entries: Sequence[Rejection], order: Order, live: Engines, tensorrt: str | None) -> list[Rejection]:
    """The failed health checks that the order would repeat."""
    return [
        entry for entry in entries if entry.why == RejectionCause.HEALTH and _asks_for(order, entry, live, tensorrt)
    ]


def lifted_by(entries: Sequence[Rejection], live: Engines) -> list[Rejection]:
    """What is left of them once ``live`` has gone live on the operator's word."""
    marks = {name: [record.declaration, record.identity] for name, record in live.items()}
    left: list[Rejection | None] = []
    for entry in entries:
        names = [name for name, mark in entry.engines.items() if mark not in marks.get(name, [None])]
        # A version that runs here after all, with other settings, holds back no other host.
        versions = {
            name: each for name, each in entry.versions.items() if name not in live or live[name].version != each
        }
        left.append(entry if entry.why == RejectionCause.HEALTH else _only(entry.replace(versions=versions), names))
    return list(filter(None, left))
