"""Which device ran what, and when. From the facts alone."""

from __future__ import annotations

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._facts import FactsStore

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
    return start, start.replace(hour=23, minute=59, second=59) if is_day else start


def _periods(host: str, facts: Mapping[str, Any]) -> list[Period]:
    switches = [each for each in entries(facts.get("history")) if isinstance(each, dict)]
    if not switches and (live := host_row(host, facts).versions):  # facts of release 0.1.0
        switches = [{"versions": live, "reason": "unknown"}]
    times = [text(each.get("time")) or None for each in switches]
    return [
        Period(
            host,
            since,
            until,
            {text(name): text(version) for name, version in mapping(each.get("versions")).items()},
            text(each.get("reason")),
            text(facts.get("last_seen")) or None,
        )
        for each, since, until in zip(switches, times, [*times[1:], None], strict=False)
    ]


def _during(periods: Sequence[Period], start: datetime.datetime, end: datetime.datetime) -> list[Period]:
    """Of those that have no time, only the last can be told to have lasted."""
    return [
        each
        for each in periods
        if (each.until or each is periods[-1]) and (moment(each.since) or end) <= end
        if not (until := moment(each.until)) or until > start
    ]


def read_history(
    span: tuple[datetime.datetime, datetime.datetime] | None, stores: Mapping[str, FactsStore]
) -> list[Period]:
    """A host of which nothing is known has one period all the same, with no versions and the reason."""
    found = []
    for host, store in stores.items():
        facts = readable_facts(host, store)
        periods = _during(_periods(host, facts), *span) if span else _periods(host, facts)
        why = "its facts are unreadable" if facts.get("status") == "unreadable" else "nothing recorded"
        found += periods or [Period(host, None, None, {}, why, text(facts.get("last_seen")) or None)]
    return found
