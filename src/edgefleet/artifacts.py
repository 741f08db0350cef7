"""Read the facts and the log entries that jobs elsewhere have sent back."""

from __future__ import annotations

import datetime
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError

from .report.reading import mapping, moment


class Job(NamedTuple):
    started: datetime.datetime | None
    hosts: Mapping[str, Any]  # the facts of each
    log: Mapping[str, Any]  # the files that it added to the release log, by name


def _job(started: datetime.datetime | None, artifacts: Any) -> Job:
    by_name = mapping(artifacts)
    return Job(started, mapping(by_name.get("edgefleet_facts")), mapping(by_name.get("edgefleet_log")))


def _load(path: Path, content: bytes) -> Mapping[str, Any]:
    try:
        return mapping(json.loads(content))
    except (ValueError, RecursionError):
        raise FleetError(f"{path} is not JSON, or was cut short. Fetch it again.", Cause.ARTIFACTS) from None


def _from_runner(directory: Path) -> Iterator[Job]:
    starts = {}
    ends = []
    for path in directory.glob("**/job_events/*.json"):
        content = path.read_bytes()
        if b'"playbook_on_sta' not in content:  # neither playbook_on_start nor playbook_on_stats
            continue
        event = _load(path, content)
        data = mapping(event.get("event_data"))
        if event.get("event") == "playbook_on_start":
            starts[str(data.get("playbook_uuid"))] = moment(event.get("created"))
        elif event.get("event") == "playbook_on_stats":
            ends.append((str(event.get("created")), data))
    for _, data in sorted(ends, key=lambda end: end[0]):
        yield _job(starts.get(str(data.get("playbook_uuid"))), data.get("artifact_data"))


def _from_file(path: Path) -> Job:
    """A job as AWX's API gives it, or its artifacts alone."""
    job = _load(path, path.read_bytes())
    return _job(moment(job.get("started")), job.get("artifacts", job))


def read_jobs(source: Path) -> list[Job]:
    """Oldest first."""
    all_jobs = _from_runner(source) if source.is_dir() else [_from_file(source)]
    jobs = [job for job in all_jobs if job.hosts or job.log]
    if not jobs:
        raise FleetError(
            f"{source} has no edgefleet_facts and no edgefleet_log. A job leaves none in check mode, after a mistake "
            "in the declarations, or if it did not reach its summary. Look at the job's output.",
            Cause.ARTIFACTS,
        )
    return jobs
