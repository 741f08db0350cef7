"""Read the facts that jobs elsewhere have sent back."""

from __future__ import annotations

import datetime
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError

from .report.reading import mapping, moment


class JobFacts(NamedTuple):
    started: datetime.datetime | None
    hosts: Mapping[str, Any]


def _load(path: Path, content: bytes) -> Mapping[str, Any]:
    try:
        return mapping(json.loads(content))
    except (ValueError, RecursionError):
        raise FleetError(f"{path} is not JSON, or was cut short. Fetch it again.", Cause.ARTIFACTS) from None


def _from_runner(directory: Path) -> Iterator[JobFacts]:
    starts, ends = {}, []
    for path in directory.glob("**/job_events/*.json"):
        content = path.read_bytes()
        if b'"playbook_on_sta' not in content:
            continue
        event = _load(path, content)
        data = mapping(event.get("event_data"))
        if event.get("event") == "playbook_on_start":
            starts[str(data.get("playbook_uuid"))] = moment(event.get("created"))
        elif event.get("event") == "playbook_on_stats":
            ends.append((str(event.get("created")), data))
    for _, data in sorted(ends, key=lambda end: end[0]):
        facts = mapping(data.get("artifact_data")).get("edgefleet_facts")
        yield JobFacts(starts.get(str(data.get("playbook_uuid"))), mapping(facts))


def _from_file(path: Path) -> JobFacts:
    """A job as AWX's API gives it, or its artifacts alone."""
    job = _load(path, path.read_bytes())
    return JobFacts(moment(job.get("started")), mapping(mapping(job.get("artifacts", job)).get("edgefleet_facts")))


def read_jobs(source: Path) -> list[JobFacts]:
    """Oldest first."""
    jobs = [job for job in (_from_runner(source) if source.is_dir() else [_from_file(source)]) if job.hosts]
    if not jobs:
        raise FleetError(
            f"{source} holds no edgefleet_facts. A job leaves none in check mode, after a mistake in the "
            "declarations, or if it did not reach its summary. Look at the job's output.",
            Cause.ARTIFACTS,
        )
    return jobs
