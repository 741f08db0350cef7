"""Which device ran what, and when. From the facts, and from the log where they have forgotten."""

from __future__ import annotations

import collections
import datetime
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._facts import FactsStore
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.log import Log

from .releases.switches import Switch, logged_switches
from .report.reading import entries, mapping, moment, text
from .report.rows import host_row, readable_facts


@dataclass(frozen=True)
class Period:
    host: str
    since: str | None  # None where no time was recorded
    until: str | None  # None while it lasts, as of last_seen
    versions: dict[str, str]
    reason: str
    last_seen: str | None


def span_of(at: str | datetime.date) -> tuple[datetime.datetime, datetime.datetime]:
    """A date alone is its whole day."""
    given = str(at).strip()
    start = moment(given.upper())
    if not start:
        raise FleetError(
            f"{given!r} is no date. Write 2026-12-22, or 2026-12-22T14:30 with or without +01:00.", Cause.USAGE
        )
    is_day = len(given) <= len("2026-12-22")
    end = start.replace(hour=23, minute=59, second=59) if is_day else start
    return start, end


def _switches_in(host: str, facts: Mapping[str, Any]) -> list[Switch]:
    switches = []
    for switch in filter(None, map(mapping, entries(facts.get("history")))):
        versions = {text(name): text(version) for name, version in mapping(switch.get("versions")).items()}
        changes = mapping(switch.get("changes"))
        is_first = bool(changes) and all(
            name in changes and not mapping(changes[name]).get("before") for name in {*versions, *changes}
        )
        time = text(switch.get("time")) or None
        switches.append(Switch(time, versions, text(switch.get("reason")), text(switch.get("run")), is_first))
    if not switches and (live := host_row(host, facts).versions):  # facts of 0.1.0 have no history
        return [Switch(None, live, "unknown")]
    return switches


def _completed(reported: Sequence[Switch], logged: Sequence[Switch], last_seen: str | None) -> list[Switch]:
    """A device knows its switches best. The log fills in what came before, between two flashings, and since.

    All times have one form, so they compare as text.
    """
    runs = {switch.run for switch in reported if switch.run}
    waiting = collections.deque(switch for switch in logged if switch.run not in runs)
    completed: list[Switch] = []

    def take_until(time: str) -> list[Switch]:
        taken = []
        while waiting and (waiting[0].time or "") < time:
            taken.append(waiting.popleft())
        return taken

    def fill_in(switches: Iterable[Switch]) -> None:
        for switch in switches:
            if not completed or completed[-1].versions != switch.versions:
                completed.append(switch)

    for switch in reported:
        earlier = take_until(switch.time or "")
        if switch.is_first or not completed:
            fill_in(earlier)
        completed.append(switch)
    # A host that was last seen with no history had been flashed, so the log knows more of that time too.
    if reported:
        take_until(last_seen or "")
    fill_in(waiting)
    return completed


def _has_engines(facts: Mapping[str, Any]) -> bool:
    return any(mapping(engine).get("onnx_sha256") for engine in mapping(facts.get("engines")).values())


def _periods(host: str, facts: Mapping[str, Any], logged: Sequence[Switch]) -> list[Period]:
    last_seen = text(facts.get("last_seen")) or None
    switches = _completed(_switches_in(host, facts), logged, last_seen)
    has_run_one = bool(switches and switches[-1].versions)
    if last_seen and has_run_one and not _has_engines(facts) and (switches[-1].time or "") <= last_seen:
        switches.append(Switch(last_seen, {}, "found with no engines"))
    ends = [*(switch.time for switch in switches[1:]), None]
    return [
        Period(host, switch.time, until, switch.versions, switch.reason, last_seen)
        for switch, until in zip(switches, ends, strict=False)
    ]


def _during(periods: Sequence[Period], start: datetime.datetime, end: datetime.datetime) -> list[Period]:
    overlapping = []
    for period in periods:
        if not period.until and period is not periods[-1]:  # it ended, and nothing tells when
            continue
        since = moment(period.since)
        until = moment(period.until)
        had_begun = since is None or since <= end
        had_ended = until is not None and until <= start
        if had_begun and not had_ended:
            overlapping.append(period)
    return overlapping


def read_history(
    span: tuple[datetime.datetime, datetime.datetime] | None, stores: Mapping[str, FactsStore], log: Log
) -> list[Period]:
    """A host of which nothing is known has one period all the same, with no versions and the reason."""
    logged = logged_switches(log, stores.keys())
    history = []
    for host, store in stores.items():
        facts = readable_facts(host, store, needs_history=True)
        periods = _periods(host, facts, logged[host])
        if span:
            periods = _during(periods, *span)
        why = "its facts are unreadable" if facts.get("status") == "unreadable" else "nothing recorded"
        history += periods or [Period(host, None, None, {}, why, text(facts.get("last_seen")) or None)]
    return history
