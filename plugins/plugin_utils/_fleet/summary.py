# GNU General Public License v3.0+ (see COPYING)
"""A few lines for the whole fleet, however large."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from typing import Any

from ...module_utils._contract.belief import Finding
from ...module_utils._contract.codec import Record, encode
from ...module_utils._errors import Cause, FleetError
from .comparison_lines import comparison_lines
from .hosts import Operation, Run
from .verdicts import ABSENT, FAILED, Staleness, Status, Verdict
from .wording import printable, some_hosts, some_versions, tell_seconds

Verdicts = Mapping[str, Verdict]

_BLOCKED = "blocked"  # what a plan calls a host that would fail
_ORDER: list[str] = list(Status)
_ORDER.insert(_ORDER.index(Status.FAILED), _BLOCKED)
_GROUPS_SHOWN = 6
_DETAIL_LINES = 5
_IN_RESULT = (
    "status",
    "changed",
    "reasons",
    "failure",
    "warnings",
    "built",
    "degraded",
    "bytes_to_send",
    "versions",
    "should_run",
    "report_age",
)
_NEXT_STEPS = {
    Staleness.ROLLED_BACK: "change the declaration. Until then, no run brings that version back.",
    Staleness.OUTSIDE_THIS_RUN: "see what a whole rebuild would change, with `edgefleet plan`.",
    Staleness.WOULD_BE_HELD: "mend that, and run `edgefleet rebuild` for these hosts.",
}
_ALSO_IN_RESULT = {Operation.DOCTOR: ("beliefs", "archive"), Operation.COMPARE: ("comparison",)}


class RunState(Record):
    """Where a run stands, as `assign` last saw it."""

    verdicts: dict[str, Verdict] = field(default_factory=dict)
    canaries: list[str] = field(default_factory=list)
    waves: list[int] = field(default_factory=list)
    refusal: FleetError | None = None
    is_final: bool = False
    notes: list[str] = field(default_factory=list)  # about the fleet as a whole


def _grouped(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, list[str]]]:
    """From pairs of a text and a host, each text with its hosts. The one that most hosts share comes first."""
    groups = collections.defaultdict(list)
    for what, host in pairs:
        groups[what].append(host)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def _section(title: str, by_host: Mapping[str, Sequence[str]]) -> list[str]:
    groups = _grouped((what, host) for host, items in by_host.items() for what in items)
    lines = [f"{title} ({len(hosts)}): {what} [{some_hosts(hosts)}]" for what, hosts in groups[:_GROUPS_SHOWN]]
    if len(groups) > _GROUPS_SHOWN:
        lines.append(f"{title}: {len(groups) - _GROUPS_SHOWN} more kinds; see the facts")
    return lines


def _failures(verdicts: Verdicts, label: str) -> list[str]:
    failed = {
        host: verdict.failure for host, verdict in verdicts.items() if verdict.status in FAILED and verdict.failure
    }
    lines = []
    for cause, hosts in _grouped((failure.cause, host) for host, failure in failed.items()):
        first, *rest = failed[hosts[0]].message.splitlines() or [""]
        lines += [f"{label}, {cause} ({len(hosts)}): {some_hosts(hosts)}", f"    {hosts[0]}: {first}"]
        lines += [f"    {line}" for line in rest[:_DETAIL_LINES]]
    return lines


def _mistakes(verdicts: Verdicts) -> list[str]:
    wrong = {host: str(verdict.failure) for host, verdict in verdicts.items() if verdict.cause == Cause.DECLARATION}
    groups = _grouped((line, host) for host, message in wrong.items() for line in message.splitlines())
    return [
        "No device was changed. Correct these first:",
        *(f"  - {what} [{some_hosts(hosts)}]" for what, hosts in groups),
    ]


def _indented(head: str, lines: Iterable[str]) -> list[str]:
    return [head, *(f"    {line}" for line in lines)]


def _findings(host: str, verdict: Verdict) -> list[str]:
    counts = collections.Counter(belief.finding for belief in verdict.beliefs)
    tally = ", ".join(f"{counts[finding]} {finding}" for finding in Finding if counts[finding])
    lines = [belief.line() for belief in verdict.beliefs]
    if verdict.archive:
        lines.append(f"Archive: {verdict.archive}")
    if verdict.status == Status.SKIPPED:
        lines.append("it is no Jetson")
    elif verdict.failure:
        lines.append(str(verdict.failure))
    return _indented(f"{host}: {tally or verdict.status}", lines)


def _compared(host: str, verdict: Verdict) -> list[str]:
    failure_lines = str(verdict.failure or "").splitlines()
    if verdict.comparison is None:
        return _indented(f"{host}: {verdict.status}", failure_lines)
    return _indented(f"{host}: {verdict.comparison.model}", [*comparison_lines(verdict.comparison), *failure_lines])


def _counted(verdicts: Verdicts, failed_as: str | None = None) -> str:
    statuses = (verdict.status for verdict in verdicts.values())
    counts = collections.Counter(failed_as if failed_as and status in FAILED else status for status in statuses)
    tally = ", ".join(f"{counts[name]} {name}" for name in _ORDER if counts[name])
    noun = "host" if len(verdicts) == 1 else "hosts"
    return f"{len(verdicts)} {noun}: {tally}"


def _changed(verdicts: Verdicts) -> str:
    changed = [verdict for verdict in verdicts.values() if verdict.changed]
    return f"{len(changed)} changed"


def _first_reasons(verdicts: Verdicts, status: Status) -> list[str]:
    reasons = {host: verdict.reasons[:1] for host, verdict in verdicts.items() if verdict.status == status}
    return _section(status, reasons)


def _staged(verdicts: Verdicts) -> list[str]:
    staged = {host: verdict for host, verdict in verdicts.items() if verdict.status == Status.STAGED}
    changes = {host: verdict.changes for host, verdict in staged.items()}
    waits = {host: [verdict.waits_for] for host, verdict in staged.items() if verdict.waits_for}
    return [*_section("staged", changes), *_section("staged", waits)]


def _next_step(kind: Staleness, run: Run) -> str:
    """It names no whole command line, which would lack this run's -l, -e and --stage."""
    if kind in _NEXT_STEPS:
        return _NEXT_STEPS[kind]
    if not run.check_mode or run.operation == Operation.AUDIT:
        return "run `edgefleet rebuild` for these hosts."
    if run.operation == Operation.REBUILD:
        return "run the same with `rebuild` in place of `plan`, or without --check."
    return "run the same without --check."


def _stale(verdicts: Verdicts, run: Run) -> list[str]:
    lines = []
    for kind in Staleness:
        reasons = {host: verdict.stale_reasons(kind) for host, verdict in verdicts.items()}
        if section := _section(f"stale, {kind}", reasons):
            lines += [*section, f"    Next: {_next_step(kind, run)}"]
    return lines


def _warnings(verdicts: Verdicts) -> list[str]:
    return _section("warning", {host: verdict.warnings for host, verdict in verdicts.items()})


def _scores(verdicts: Verdicts) -> list[str]:
    return _section("score", {host: [score.line() for score in verdict.scores] for host, verdict in verdicts.items()})


def _absences(verdicts: Verdicts) -> list[str]:
    lines = []
    for status in sorted(ABSENT):
        if hosts := [host for host, verdict in verdicts.items() if verdict.status == status]:
            lines.append(f"{status} ({len(hosts)}): {some_hosts(hosts)}")
    return lines


def _report_ages(verdicts: Verdicts) -> list[str]:
    ages = {host: verdict.report_age for host, verdict in verdicts.items() if verdict.report_age is not None}
    if not ages:
        return []
    oldest = max(ages, key=ages.__getitem__)
    newest = tell_seconds(min(ages.values()))
    return [f"reports ({len(ages)}): the newest is {newest} old, the oldest {tell_seconds(ages[oldest])} [{oldest}]"]


def _steps_taken(run_state: RunState, run: Run) -> list[str]:
    """Every step, since nothing else lists them."""
    verdicts = run_state.verdicts
    steps = _grouped((step, host) for host, verdict in verdicts.items() for step in verdict.reasons)
    head = f"Plan for {_counted(verdicts)}" if run.check_mode else f"{_counted(verdicts)}; {_changed(verdicts)}"
    return [
        head,
        *(f"  - {step} [{some_hosts(hosts)}]" for step, hosts in steps),
        *_failures(verdicts, "failed"),
        *_absences(verdicts),
        *_warnings(verdicts),
        *run_state.notes,
    ]


def _bytes(verdicts: Verdicts) -> list[str]:
    sizes = {host: verdict.bytes_to_send for host, verdict in verdicts.items() if verdict.bytes_to_send}
    groups = _grouped((f"{size:,}", host) for host, size in sizes.items())
    lines = [f"send ({len(hosts)}): {size} bytes to each [{some_hosts(hosts)}]" for size, hosts in groups]
    if len(lines) > _GROUPS_SHOWN:
        return [*lines[:_GROUPS_SHOWN], "send: see --json for the other hosts"]
    return lines


def _head(run_state: RunState, run: Run) -> list[str]:
    verdicts = run_state.verdicts
    if not run.check_mode:
        is_audit = run.operation == Operation.AUDIT
        return [_counted(verdicts) if is_audit else f"{_counted(verdicts)}; {_changed(verdicts)}"]
    to_send = sum(verdict.bytes_to_send for verdict in verdicts.values())
    order = {"canaries": run_state.canaries, "waves": [str(size) for size in run_state.waves]}
    return [
        f"Plan for {_counted(verdicts, _BLOCKED)}; {to_send:,} bytes to send",
        *(f"{title} ({len(items)}): {some_hosts(items)}" for title, items in order.items() if items),
        *_bytes(verdicts),
        *_section("change", {host: verdict.changes for host, verdict in verdicts.items()}),
    ]


def _rollout(run_state: RunState, run: Run) -> list[str]:
    verdicts = run_state.verdicts
    live = {host: [some_versions(verdict.versions)] for host, verdict in verdicts.items() if verdict.versions}
    return [
        *_head(run_state, run),
        *_section("live", live),
        *_section("built", {host: verdict.built for host, verdict in verdicts.items()}),
        *_scores(verdicts),
        *_section("degraded", {host: verdict.degraded for host, verdict in verdicts.items()}),
        *_stale(verdicts, run),
        *_staged(verdicts),
        *_first_reasons(verdicts, Status.PENDING),
        *_first_reasons(verdicts, Status.PROBATION),
        *_first_reasons(verdicts, Status.UNHEALTHY),
        *_first_reasons(verdicts, Status.WAITING),
        *_failures(verdicts, _BLOCKED if run.check_mode else "failed"),
        *_first_reasons(verdicts, Status.HELD),
        *_absences(verdicts),
        *_report_ages(verdicts),
        *_warnings(verdicts),
    ]


def _lines(run_state: RunState, run: Run) -> list[str]:
    verdicts = run_state.verdicts
    if run.has_mistakes:
        return _mistakes(verdicts)
    if run_state.refusal and not any(verdict.changed for verdict in verdicts.values()):
        return [f"No device was changed. {run_state.refusal.message}", *_absences(verdicts)]
    if run.operation == Operation.DOCTOR:
        return [line for host, verdict in verdicts.items() for line in _findings(host, verdict)]
    if run.operation == Operation.COMPARE:
        return [line for host, verdict in verdicts.items() for line in _compared(host, verdict)]
    if run.operation == Operation.VALIDATE:
        return [_counted(verdicts), *_scores(verdicts), *_warnings(verdicts)]
    if run.operation in (Operation.UNINSTALL, Operation.ENROLL):
        return _steps_taken(run_state, run)
    if run.operation == Operation.PRUNE:
        return run_state.notes
    return [*_rollout(run_state, run), *run_state.notes]


def awaited(run_state: RunState, run: Run) -> list[str]:
    """The hosts that another round may give a turn."""
    if not run.until_done or run.has_mistakes:
        return []
    return [host for host, verdict in run_state.verdicts.items() if verdict.is_awaited]


def _host_result(verdict: Verdict, run: Run) -> dict[str, Any]:
    shown = (*_IN_RESULT, *_ALSO_IN_RESULT.get(run.operation, ()))
    return {name: encode(getattr(verdict, name)) for name in shown}


def run_result(run_state: RunState, run: Run) -> dict[str, Any]:
    """The job artifact `edgefleet_result`."""
    verdicts = run_state.verdicts
    result = {
        "operation": run.operation.value,
        "check_mode": run.check_mode,
        "ok": not any(verdict.is_bad(run) for verdict in verdicts.values()),
        "summary": [printable(line) for line in _lines(run_state, run)],
        "hosts": {host: _host_result(verdict, run) for host, verdict in verdicts.items()},
    }
    if run.until_done:
        result["awaited"] = awaited(run_state, run)
    return result
