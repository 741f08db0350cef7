# GNU General Public License v3.0+ (see COPYING)
"""A few lines for the whole fleet, however large."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...module_utils._contract.belief import Finding
from ...module_utils._contract.codec import encode
from ...module_utils._errors import Cause
from .._delivery.progress import printable
from .records import FAILED, HostRecord, Operation, Run, Status
from .rollout import awaited, forecast, is_bad

_ORDER = (*list(Status)[:4], "blocked", *list(Status)[4:])
_HOSTS_NAMED = 5
_GROUPS_SHOWN = 6
_DETAIL_LINES = 5


def some_hosts(names: Sequence[str]) -> str:
    more = f" and {len(names) - _HOSTS_NAMED} more" if len(names) > _HOSTS_NAMED else ""
    return ", ".join(names[:_HOSTS_NAMED]) + more


def some_versions(versions: Mapping[str, str]) -> str:
    return some_hosts([f"{name} {version}" for name, version in sorted(versions.items())])


def _changes(record: HostRecord) -> list[str]:
    """The versions that its plan brings."""
    wanted = {each.model: each.version for each in (record.standing.needs if record.standing else []) if each.version}
    if record.amendment:
        wanted.update({name: each.version if each else "none" for name, each in record.amendment.targets.items()})
    goes_ahead = record.has_work or record.status == Status.STAGED
    return [f"{name} {record.versions.get(str(name), 'none')} to {to}" for name, to in wanted.items() if goes_ahead]


def _grouped(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, list[str]]]:
    groups = collections.defaultdict(list)
    for what, host in pairs:
        groups[what].append(host)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def _section(title: str, pairs: Iterable[tuple[str, str]]) -> list[str]:
    groups = _grouped(pairs)
    lines = [f"{title} ({len(hosts)}): {what} [{some_hosts(hosts)}]" for what, hosts in groups[:_GROUPS_SHOWN]]
    return lines + (
        [f"{title}: {len(groups) - _GROUPS_SHOWN} more kinds; see the facts"] if groups[_GROUPS_SHOWN:] else []
    )


def _failures(records: Sequence[HostRecord], label: str) -> list[str]:
    failed = {record.name: record.failure for record in records if record.status in FAILED and record.failure}
    lines = []
    for cause, hosts in _grouped((failure.cause, host) for host, failure in failed.items()):
        first, *rest = failed[hosts[0]].message.splitlines() or [""]
        lines += [f"{label}, {cause} ({len(hosts)}): {some_hosts(hosts)}", f"    {hosts[0]}: {first}"]
        lines += [f"    {line}" for line in rest[:_DETAIL_LINES]]
    return lines


def _mistakes(records: Sequence[HostRecord]) -> list[str]:
    wrong = [each for each in records if each.cause == Cause.DECLARATION]
    pairs = [(line, each.name) for each in wrong for line in str(each.failure).splitlines()]
    return [
        "No device was changed. Correct these first:",
        *(f"  - {what} [{some_hosts(hosts)}]" for what, hosts in _grouped(pairs)),
    ]


def _findings(record: HostRecord) -> list[str]:
    counts = collections.Counter(belief.finding for belief in record.beliefs)
    head = ", ".join(f"{counts[finding]} {finding}" for finding in Finding if counts[finding]) or record.status
    why = "it is no Jetson" if record.status == Status.SKIPPED else record.failure
    rest = [*(belief.line() for belief in record.beliefs), record.archive and f"Archive: {record.archive}", why]
    return [f"{record.name}: {head}", *(f"    {line}" for line in rest if line)]


def _counted(records: Sequence[HostRecord], failed_as: str | None = None) -> str:
    counts = collections.Counter(failed_as if failed_as and each.status in FAILED else each.status for each in records)
    tally = ", ".join(f"{counts[name]} {name}" for name in _ORDER if counts[name])
    return f"{len(records)} host{'s' * (len(records) != 1)}: {tally}"


def _warnings(records: Sequence[HostRecord]) -> list[str]:
    return _section("warning", ((warning, record.name) for record in records for warning in record.warnings))


def _removals(records: Sequence[HostRecord], run: Run) -> list[str]:
    """Every step, since nothing else lists them."""
    steps = _grouped((step, each.name) for each in records for step in each.reasons)
    return [
        "Plan for " * run.check_mode
        + _counted(records)
        + f"; {sum(each.changed for each in records)} changed" * (not run.check_mode),
        *(f"  - {step} [{some_hosts(hosts)}]" for step, hosts in steps),
        *_failures(records, "failed"),
        *_absences(records),
    ]


def _absences(records: Sequence[HostRecord]) -> list[str]:
    names = {
        status: [each.name for each in records if each.status == status] for status in (Status.BUSY, Status.OFFLINE)
    }
    return [f"{status} ({len(hosts)}): {some_hosts(hosts)}" for status, hosts in names.items() if hosts]


def summary_lines(records: Sequence[HostRecord], run: Run) -> list[str]:
    if run.has_mistakes:
        return [printable(line) for line in _mistakes(records)]
    if run.operation == Operation.DOCTOR:
        return [printable(line) for record in records for line in _findings(record)]
    if run.operation == Operation.VALIDATE:
        return [printable(line) for line in (_counted(records), *_warnings(records))]
    if run.operation == Operation.UNINSTALL:
        return [printable(line) for line in _removals(records, run)]
    planning, changed = run.check_mode, sum(record.changed for record in records)
    head = _counted(records, "blocked" if planning else None)
    if planning:
        head = f"Plan for {head}; {sum(record.bytes_to_send for record in records):,} bytes to send"
    elif run.operation != Operation.AUDIT:
        head += f"; {changed} changed"

    def of(status: Status) -> list[HostRecord]:
        return [record for record in records if record.status == status]

    canaries, waves = forecast(records, run.policy) if planning else ([], [])
    order = {"canaries": canaries, "waves": list(map(str, waves))}
    lines = [
        head,
        *(f"{title} ({len(entries)}): {some_hosts(entries)}" for title, entries in order.items() if entries),
        *_section("change", ((each, record.name) for record in records if planning for each in _changes(record))),
        *_section("live", ((some_versions(each.versions), each.name) for each in records if each.versions)),
        *_section("built", ((name, record.name) for record in records for name in record.built)),
        *_section("degraded", ((name, record.name) for record in records for name in record.degraded)),
        *_section("stale", ((reason, record.name) for record in of(Status.STALE) for reason in record.reasons)),
        *_section("staged", ((each, record.name) for record in of(Status.STAGED) for each in _changes(record))),
        *_section("waiting", ((record.reasons[0], record.name) for record in of(Status.WAITING))),
        *_failures(records, "blocked" if planning else "failed"),
        *_section("held", ((record.reasons[0], record.name) for record in of(Status.HELD))),
        *_absences(records),
        *_warnings(records),
    ]
    return [printable(line) for line in lines]


def run_result(records: Sequence[HostRecord], run: Run) -> dict[str, Any]:
    """The job artifact `edgefleet_result`."""
    shown: tuple[str, ...] = (
        "status",
        "changed",
        "reasons",
        "failure",
        "warnings",
        "built",
        "degraded",
        "bytes_to_send",
        "versions",
    )
    shown += ("beliefs", "archive") if run.operation == Operation.DOCTOR else ()
    return {
        "operation": run.operation.value,
        "check_mode": run.check_mode,
        "ok": not any(is_bad(record, run) for record in records),
        "summary": summary_lines(records, run),
        "hosts": {record.name: {name: encode(getattr(record, name)) for name in shown} for record in records},
        **({"awaited": [record.name for record in awaited(records, run)]} if run.in_rounds else {}),
    }
