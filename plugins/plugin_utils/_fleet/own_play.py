# GNU General Public License v3.0+ (see COPYING)
"""An operator's own play has no rings and no canaries. Of the log, it obeys the rejections. Pure."""

from __future__ import annotations

from typing import NamedTuple

from .beginning import lift, objections_to
from .entries import Entry, Lifted, Rejected
from .fleet import Fleet
from .hosts import Host, HostState, Run, has_models
from .log import Draft, Log
from .takeover import take_over
from .verdicts import what_to_declare


class Permission(NamedTuple):
    lifts: list[Entry]  # by trt_engines_retry
    refusal: str | None


def permission_for(log: Log, host: Host, state: HostState, run: Run) -> Permission:
    """Whether what is declared may go live on that host."""
    fleet = Fleet({host.name: host}, {host.name: state}, run)
    draft = Draft(log, run.id, run.when)
    take_over(draft, fleet)  # for what the device was rolled back from before there was a log
    entries_before = len(draft.entries)
    lift(draft, fleet)
    rejections = {entry.id for entry in log.all(Rejected)}
    lifts: list[Entry] = [
        entry for entry in draft.entries[entries_before:] if isinstance(entry, Lifted) and entry.entry in rejections
    ]

    wanted = fleet.wanted(draft.log, host)
    if wanted is None or has_models(host, state, wanted):
        return Permission(lifts, refusal=None)
    objections = objections_to(draft.log, fleet, host, wanted)
    if not objections:
        return Permission(lifts, refusal=None)
    return Permission(lifts, refusal=what_to_declare(objections, fleet.should_run(draft.log, host.name)))
