import json

import pytest

from edgefleet.releases.merging import merge_logs
from tests.command.logs import Records


def test_merge_never_goes_back(tmp_path, project):
    def facts(day, status="current", number=1):
        seen = day and f"2026-01-0{day}T00:00:00Z"
        return {"format": number, "last_seen": seen, "status": status, "device": {}, "tensorrt": {}, "engines": {}}

    def merge(hosts):
        job = {"started": "2026-01-06T00:00:00Z", "artifacts": {"edgefleet_facts": hosts}}
        (tmp_path / "job.json").write_text(json.dumps(job))
        return project.merge("job.json")

    merge(dict.fromkeys("abcd", facts(5)))
    sent = {"a": facts(6, "stale"), "b": facts(4, "stale"), "c": facts(None, "offline"), "d": facts(6, number=2)}
    merged = merge({**sent, "e": facts(6)})
    assert (merged.updated, merged.kept, list(merged.refused), merged.ignored) == (["a", "c"], ["b"], ["d"], ["e"])
    found = {host.name: (host.condition, host.last_seen[9]) for host in project.status()}
    assert found == {"a": ("stale", "6"), "b": ("current", "5"), "c": ("offline", "5"), "d": ("current", "5")}


@pytest.fixture
def sent(tmp_path):
    """The log of a job that shipped v1, and rolled v2 back."""
    job = Records(tmp_path / "job")
    job.ship("v1", "ab")
    job.reject(job.ship("v2", "ab"))
    return job.documents()


def test_merge_brings_the_entries_of_a_job_home_once(tmp_path, project, records, command, sent):
    (tmp_path / "job.json").write_text(json.dumps({"artifacts": {"edgefleet_log": sent}}))
    done = command("merge", "job.json", "-l", "c")
    assert done.returncode == 0 and "Commit .releases/" in done.stdout
    assert records.documents() == sent
    assert merge_logs([sent], records.logs) == ([], [])


def test_an_entry_that_devices_told_of_counts_as_seen_once_it_is_merged(records, sent):
    name = next(name for name in sent if "-rejected-" in name)
    merge_logs([{f"learned/{name}": sent[name]}], records.logs)
    assert len(records.logs.read().learned) == 1
    merge_logs([sent], records.logs)
    assert not records.logs.read().learned


@pytest.mark.parametrize(
    ("wrong", "told"),
    [
        ({"../../escape": {}}, "is no file of a release log"),
        ({"models/../../escape": {}}, "is damaged or was edited"),
        ({"000009-stable-0123456789ab": {"format": 1, "kind": "stable"}}, "is damaged or was edited"),
        ({"000009-stable-0123456789ab": "text"}, "is damaged or was edited"),
        ({"format": {"format": 2}}, "has format 2"),
    ],
)
def test_a_job_with_one_wrong_file_adds_none(records, sent, wrong, told):
    added, (refusal,) = merge_logs([{**sent, **wrong}], records.logs)
    assert told in refusal and added == [] and records.documents() == {}


def test_a_log_of_a_newer_format_is_left_untouched_and_merge_fails(tmp_path, project, command, sent):
    (log := tmp_path / "inventory/.releases").mkdir()
    (log / "format.json").write_text('{"format": 2}')
    (tmp_path / "job.json").write_text(json.dumps({"edgefleet_log": sent}))
    done = command("merge", "job.json")
    assert done.returncode == 1 and "has format 2" in done.stdout
    assert [path.name for path in log.iterdir()] == ["format.json"]
