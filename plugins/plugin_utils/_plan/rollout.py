# GNU General Public License v3.0+ (see COPYING)
"""Who goes next, and who is held. Pure functions of what has happened so far."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import NamedTuple

from .records import ABSENT, FAILED, HostRecord, Operation, Policy, Run, Status

_CANARIES_TRIED = 3
_NO_CANARY = "no canary of its class finished undegraded"


def _count(amount: str, records: Sequence[HostRecord]) -> int:
    taking_part = sum(record.has_work or record.wave is not None for record in records)
    return int(float(amount[:-1]) * taking_part / 100) if amount.endswith("%") else int(amount)


def waiting(records: Sequence[HostRecord]) -> list[HostRecord]:
    return [record for record in records if record.has_work and record.wave is None]


class ClassState(NamedTuple):
    proven: bool
    held_because: str | None = None


def _class_state(canaries: Sequence[HostRecord], policy: Policy) -> ClassState:
    failed = [canary.name for canary in canaries if canary.status in FAILED]
    finished = [canary for canary in canaries if canary.status not in (*FAILED, *ABSENT)]
    degraded = [canary.name for canary in finished if set(canary.degraded) & set(canary.built)]
    if failed:
        return ClassState(False, f"its canary {failed[0]} failed")
    if not policy.needs_canaries or len(finished) > len(degraded) or (degraded and policy.allow_degraded):
        return ClassState(True)
    if len(degraded) > 1:
        return ClassState(False, f"its canaries {' and '.join(degraded)} both degraded (see rollout_allow_degraded)")
    return ClassState(False)


def _class_states(records: Sequence[HostRecord], policy: Policy) -> dict[str, ClassState]:
    canaries: dict[str, list[HostRecord]] = {record.device_class: [] for record in records}
    for record in records:
        if record.wave == 0:
            canaries[record.device_class].append(record)
    return {name: _class_state(tried, policy) for name, tried in canaries.items()}


def canary_candidates(records: Sequence[HostRecord], policy: Policy) -> list[HostRecord]:
    """Those that may yet be tried, of the classes that are neither proven nor held. The best come first."""

    def preference(record: HostRecord) -> tuple[int, ...]:
        # A host that builds nothing proves nothing for those that do, however it was named.
        return (not record.builds, not record.named_canary, record.failed_before, -len(record.builds))

    states, candidates = _class_states(records, policy), []
    taken = collections.Counter(record.device_class for record in records if record.wave == 0)
    for record in sorted(waiting(records), key=preference):
        if states[record.device_class] == ClassState(False) and taken[record.device_class] < _CANARIES_TRIED:
            taken[record.device_class] += 1
            candidates.append(record)
    return candidates


def _has_room(batch: Sequence[HostRecord], record: HostRecord) -> bool:
    mates = [each for each in batch if each.reach.group == record.reach.group] if record.reach.group else []
    return all(len(mates) < limit for limit in (each.group_limit for each in (record, *mates)) if limit)


def next_canaries(records: Sequence[HostRecord], policy: Policy) -> list[HostRecord]:
    chosen: dict[str, HostRecord] = {}
    for record in canary_candidates(records, policy):
        if _has_room(list(chosen.values()), record):
            chosen.setdefault(record.device_class, record)
    return list(chosen.values())[: policy.max_in_flight]


def waves(records: Sequence[HostRecord], policy: Policy) -> list[list[HostRecord]]:
    """Of the classes that are proven. The last size repeats, and a group's limit may leave a wave smaller."""
    states, batches = _class_states(records, policy), list[list[HostRecord]]()
    sizes = [max(1, min(_count(wave, records), policy.max_in_flight)) for wave in policy.waves]
    latest: dict[str | None, int] = {}  # by group, the first wave that may have room for it
    for record in sorted(waiting(records), key=lambda record: record.failed_before):
        if states[record.device_class].proven:
            index = latest.get(record.reach.group, 0)
            while index < len(batches) and (
                len(batches[index]) >= sizes[min(index, len(sizes) - 1)] or not _has_room(batches[index], record)
            ):
                index += 1
            batches += [[]] * (index == len(batches))
            batches[index].append(record)
            latest[record.reach.group] = index
    return batches


def wave_after(number: int, records: Sequence[HostRecord], policy: Policy) -> list[HostRecord]:
    """None after the canaries, who have yet to prove what it would get."""
    at_first = [each.replace(wave=None, has_work=True) if each.wave else each for each in records]
    names = {each.name for batch in waves(at_first, policy)[number : number + 1] for each in batch} if number else set()
    return [each for each in waiting(records) if each.name in names]


def forecast(records: Sequence[HostRecord], policy: Policy) -> tuple[list[str], list[int]]:
    """The canaries, and the size of each wave, if every turn goes well."""
    records, canaries = [record.replace() for record in records], []
    while batch := next_canaries(records, policy):
        for record in batch:
            record.wave, record.status = 0, Status.CURRENT
            canaries.append(record.name)
    return canaries, list(map(len, waves(records, policy)))


def halt_reason(records: Sequence[HostRecord], policy: Policy) -> str | None:
    failures = sum(bool(record.wave) and record.status in FAILED for record in records)
    if failures > _count(policy.max_failures, records):
        return f"{failures} failed past the canaries, and rollout_max_failures is {policy.max_failures}"
    return None


def held(records: Sequence[HostRecord], policy: Policy) -> dict[str, str]:
    """At the end of a rollout: why each host that has work got no turn."""
    states, halted = _class_states(records, policy), halt_reason(records, policy)
    reasons = {name: each.held_because or (each.proven and halted) for name, each in states.items()}
    return {each.name: reasons[each.device_class] or _NO_CANARY for each in waiting(records)}


def awaited(records: Sequence[HostRecord], run: Run) -> list[HostRecord]:
    """Those that another round may give a turn: the absent, and those whose canaries were."""
    if not run.in_rounds or run.has_mistakes or halt_reason(records, run.policy):
        return []
    absent = [each for each in records if each.status in ABSENT]
    unproven = {each.device_class for each in absent if each.wave == 0}
    return absent + [each for each in records if each.device_class in unproven and each.reasons[:1] == [_NO_CANARY]]


def is_bad(record: HostRecord, run: Run) -> bool:
    """Whether this host makes the exit status non-zero."""
    if record.status in ABSENT:
        return not run.policy.allow_offline
    return record.status in (*FAILED, Status.HELD) or (run.operation, record.status) == (Operation.AUDIT, Status.STALE)
