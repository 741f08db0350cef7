"""Damage is never read as absence."""

import json
import shutil

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError

HARMS = {
    "cut": lambda path: path.write_bytes(path.read_bytes()[:9]),
    "empty": lambda path: path.write_bytes(b""),
    "a list": lambda path: path.write_text("[]"),
    "gone": lambda path: path.unlink(),
}
RECORDS = [
    "store.json",
    "current/manifest.json",
    "current/recipes.json",
    "releases/000001/manifest.json",
    "private/state.json",
    "private/options.json",
]
UNSUPPORTED = "[E] Plugin not found, are the plugin name and version correct?"


@pytest.fixture
def job(device):
    """Live, after another release. The model b is live and no longer declared."""
    device.run(device.job(device.model("a", "a1", ["a.plan"]), device.model("b", "b1", ["b.plan"])))
    job = device.job(device.model("a", "a2", ["a.plan"]))
    device.run(job)
    device.builds.clear()
    return job


def as_of_the_first_release(device):
    """With no spares, and only what that release kept in its state."""
    shutil.rmtree(device.store.spares)
    state = json.loads(device.store.state.read_text())
    device.store.state.write_text(json.dumps({name: state[name] for name in ("pending", "published", "rejections")}))


def assert_nothing_is_lost(device):
    assert (device.live(), device.copy("a.plan"), device.copy("b.plan")) == ({"a": "a2", "b": "b1"}, "a2", "b1")
    assert device.run(device.rollback()).failure is None
    assert (device.live(), device.copy("a.plan"), device.copy("b.plan")) == ({"a": "a1", "b": "b1"}, "a1", "b1")


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("record", RECORDS)
def test_a_record_is_restored_and_nothing_is_built(device, job, record, harm):
    HARMS[harm](device.store.root / record)
    found = device.survey(job)
    assert (found.actions, len(found.maintenance), record.rpartition("/")[2] in found.work[0]) == ({}, 1, True)
    result = device.run(job)
    assert (result.failure, result.survey.reasons, device.builds) == (None, [], [])
    assert "is restored" in result.warnings[0]
    assert_nothing_is_lost(device)


@pytest.mark.parametrize("harm", ["cut", "gone"])
@pytest.mark.parametrize("record", RECORDS)
def test_with_no_spare_it_is_rebuilt_from_what_is_there(device, job, record, harm):
    as_of_the_first_release(device)
    HARMS[harm](device.store.root / record)
    result = device.run(job)
    assert (result.failure, result.survey.reasons) == (None, [])
    assert device.builds == (["a"] if record == "current/manifest.json" else [])
    assert_nothing_is_lost(device)


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("lost", ["current", "current/manifest.json"])
def test_a_build_that_fails_then_deletes_nothing(device, job, lost, is_old):
    if is_old:
        as_of_the_first_release(device)
    (device.store.root / lost).unlink()
    device.on_build = lambda argv: UNSUPPORTED
    assert device.run(device.job(device.model("a", "a3", ["a.plan"]))).failure.cause == "unsupported_op"
    assert_nothing_is_lost(device)


def test_what_is_not_a_release_of_ours_is_never_pruned(device, job):
    theirs = [device.store.releases / name / "notes" for name in ("backup", "000900")]
    for path in theirs:
        path.parent.mkdir()
        path.touch()
    device.run(device.job(device.model("a", "a3")))
    assert all(path.exists() for path in theirs)


def test_the_spare_of_a_newer_format_is_refused_too(device, job):
    device.store.read_marker().write({"format": 2})
    device.store.marker.write_text("")
    with pytest.raises(FleetError, match="has format 2"):
        device.survey(job)


@pytest.mark.parametrize("name", ["request.json", "result.json"])
def test_a_damaged_record_of_an_old_job_stops_nothing(device, job, name):
    HARMS["cut"](device.store.jobs / "000002" / name)
    assert device.survey(job).work == []
    assert device.run(device.job(device.model("a", "a3"))).failure is None


def test_a_damaged_spare_is_made_good_by_the_next_job(device):
    device.run(device.job(device.model("a", "a1")))
    spare = device.store.spares / "releases-000001-manifest.json"
    spare.write_text("")
    device.run(device.job(device.model("a", "a2")))
    assert spare.read_text() == (device.store.releases / "000001/manifest.json").read_text()
