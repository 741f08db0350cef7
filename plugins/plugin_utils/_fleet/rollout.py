# GNU General Public License v3.0+ (see COPYING)
"""Who goes next, and who is held. Pure functions of what has happened so far."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...module_utils._errors import FleetError
from .._declaration.values import Mistakes, integer, list_of, shown
from .ledger import HostRecord

FAILED = ("failed", "quarantined")


class Policy(NamedTuple):
    waves: Sequence[str] = ("100%",)
    max_in_flight: int = 25
    max_failures: str = "0"
    allow_degraded: bool = False
    allow_offline: bool = False
    canaries: bool = True


def _amount(value: Any) -> str:
    text = str(value).replace(" ", "")
    if not re.fullmatch(r"\d{1,9}|(100|\d{1,2}(\.\d+)?)%", text):
        raise FleetError(f'{shown(value)} must be a number of hosts, or a percentage such as "10%".')
    return text


def read_policy(variables: Mapping[str, Any]) -> Policy:
    mistakes, read = Mistakes(), {}
    readers = {"waves": list_of(_amount, commas=True), "max_in_flight": integer(1, 100_000), "max_failures": _amount}
    for name, reader in readers.items():
        with mistakes.at(f"rollout_{name}"):
            read[name] = reader(variables[f"rollout_{name}"])
    if "waves" in read and not (read["waves"] and all(float(wave.rstrip("%")) for wave in read["waves"])):
        mistakes.add("rollout_waves", "needs at least one wave, and none of size 0.")
    mistakes.raise_any()
    return Policy(
        **read, allow_degraded=variables["rollout_allow_degraded"], allow_offline=variables["rollout_allow_offline"]
    )


def _count(amount: str, records: Sequence[HostRecord]) -> int:
    taking_part = sum(record.has_work or record.stage is not None for record in records)
    return int(float(amount[:-1]) * taking_part / 100) if amount.endswith("%") else int(amount)


def _waiting(records: Sequence[HostRecord]) -> list[HostRecord]:
    return [record for record in records if record.has_work and record.stage is None]


class ClassState(NamedTuple):
    proven: bool
    held_because: str | None = None


def _class_state(canaries: Sequence[HostRecord], policy: Policy) -> ClassState:
    failed = [canary.name for canary in canaries if canary.status in FAILED]
    finished = [canary for canary in canaries if canary.status not in (*FAILED, "busy")]
    degraded = [canary.name for canary in finished if set(canary.degraded) & set(canary.built)]
    if failed:
        return ClassState(False, f"its canary {failed[0]} failed")
    if not policy.canaries or len(finished) > len(degraded) or (degraded and policy.allow_degraded):
        return ClassState(True)
    if len(degraded) > 1:
        return ClassState(False, f"its canaries {' and '.join(degraded)} both degraded (see rollout_allow_degraded)")
    return ClassState(False)


def _class_states(records: Sequence[HostRecord], policy: Policy) -> dict[str, ClassState]:
    canaries: dict[str, list[HostRecord]] = {record.kind: [] for record in records}
    for record in records:
        if record.stage == "canaries":
            canaries[record.kind].append(record)
    return {kind: _class_state(tried, policy) for kind, tried in canaries.items()}


class Stage(NamedTuple):
    hosts: list[str]
    sizes: list[int]


def next_canaries(records: Sequence[HostRecord], policy: Policy) -> Stage:
    """One from each class that is neither proven nor held."""

    def preference(record: HostRecord) -> tuple[int, ...]:
        # A host that builds nothing proves nothing for those that do, however it was named.
        return (not record.builds, not record.named_canary, record.failed_before, -len(record.builds))

    states, chosen = _class_states(records, policy), dict[str, str]()
    for record in sorted(_waiting(records), key=preference):
        if states[record.kind] == ClassState(False):
            chosen.setdefault(record.kind, record.name)
    return Stage(list(chosen.values()), [policy.max_in_flight])


def waves(records: Sequence[HostRecord], policy: Policy) -> Stage:
    """As with Ansible's `serial`, the last size repeats."""
    states = _class_states(records, policy)
    waiting = sorted(_waiting(records), key=lambda record: record.failed_before)
    sizes = [max(1, min(_count(wave, records), policy.max_in_flight)) for wave in policy.waves]
    return Stage([record.name for record in waiting if states[record.kind].proven], sizes)


def halt_reason(records: Sequence[HostRecord], policy: Policy) -> str | None:
    failures = sum(record.stage == "waves" and record.status in FAILED for record in records)
    if failures > _count(policy.max_failures, records):
        return f"{failures} failed past the canaries, and rollout_max_failures is {policy.max_failures}"
    return None


def held(records: Sequence[HostRecord], policy: Policy) -> dict[str, str]:
    """At the end of a rollout: why each host that has work got no turn."""
    states, halted = _class_states(records, policy), halt_reason(records, policy)
    unproven = "no canary of its class finished undegraded"
    return {
        record.name: states[record.kind].held_because or (states[record.kind].proven and halted) or unproven
        for record in _waiting(records)
    }


def is_bad(record: HostRecord, run: Mapping[str, Any]) -> bool:
    """Whether this host makes the exit status non-zero."""
    if record.status in ("offline", "busy"):
        return not Policy(*run["policy"]).allow_offline
    return record.status in (*FAILED, "held") or (run["operation"] == "audit" and record.status == "stale")


def stage_of(name: str, records: Sequence[HostRecord], run: Mapping[str, Any]) -> Stage:
    """The hosts of one play of the playbooks."""
    if name == "bad":
        bad = [record.name for record in records if is_bad(record, run)]
        return Stage(bad[:1] if has_mistakes(records) else bad, [0])
    if not run or run["check_mode"] or has_mistakes(records):
        return Stage([], [0])
    if name == "staging":
        return Stage([record.name for record in _waiting(records) if record.needs_upgrade], [0])
    return {"canaries": next_canaries, "waves": waves}[name](records, Policy(*run["policy"]))


def has_mistakes(records: Sequence[HostRecord]) -> bool:
    return any(record.failure and record.failure["cause"] == "declaration" for record in records)
