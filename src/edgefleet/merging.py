"""Take what jobs have sent back into the project. The facts never go back in time."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._facts import (
    VERDICT,
    FactsStore,
    joined_history,
    require_known_format,
)

from .artifacts import Job
from .inventory import Inventory
from .releases.merging import merge_logs
from .report.reading import moment

_SURVEYED = ("current", "stale", "staged", "waiting", "pending", "probation", "unhealthy", "uninstalled")


@dataclass
class Merged:
    updated: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)  # the local facts are as new, or newer
    ignored: list[str] = field(default_factory=list)  # not in the inventory, or outside the limit
    refused: dict[str, str] = field(default_factory=dict)  # with the reason
    log_added: list[str] = field(default_factory=list)  # the files that are new to the release log, by name
    log_refused: list[str] = field(default_factory=list)  # for each job whose entries were left out, the reason


def _newest(local: Mapping[str, Any], sent: Mapping[str, Any], started: datetime.datetime | None) -> Mapping[str, Any]:
    ours = moment(local.get("last_seen"))
    theirs = moment(sent.get("last_seen"))
    if ours is None or (theirs and theirs > ours):
        return {**sent, "history": joined_history(local, sent["history"])} if "history" in sent else sent
    # A job that could not survey the host sends its verdict with old facts, or with none.
    status = sent.get("status")
    unsurveyed = status == "offline" or (status not in _SURVEYED and theirs in (None, ours))
    if unsurveyed and (theirs == ours or (started and started >= ours)):
        return {**local, **{name: sent[name] for name in VERDICT if name in sent}}
    return local


def _merge_facts(jobs: Iterable[Job], stores: Mapping[str, FactsStore]) -> Merged:
    named = set()
    updated = set()
    refused = {}
    for job in jobs:
        named |= set(job.hosts)
        for host in sorted(job.hosts.keys() & stores.keys()):
            try:
                require_known_format(job.hosts[host], f"The artifact of {host}")
                local = stores[host].previous(host)
            except FleetError as error:
                refused[host] = error.message
                continue
            newest = _newest(local, job.hosts[host], job.started)
            if newest != local:
                stores[host].write(host, newest)
                updated.add(host)
    known = named & stores.keys()
    kept = known - updated - refused.keys()
    return Merged(updated=sorted(updated), kept=sorted(kept), ignored=sorted(named - known), refused=refused)


def merge_jobs(jobs: Sequence[Job], inventory: Inventory) -> Merged:
    """The log is the whole fleet's, so no limit applies to it. It comes first, since no run can write it anew."""
    log = merge_logs((job.log for job in jobs), inventory.logs())
    return replace(_merge_facts(jobs, inventory.stores), log_added=log.added, log_refused=log.refused)
