"""Copies in the application's own directories."""

import errno
import os

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Action
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._steps import switching


@pytest.fixture
def read_only(device, monkeypatch):
    """The names of directories that even root cannot write, though they look writable."""
    names = set()

    def guarded(real):
        def call(path, *arguments, **keywords):
            directory = keywords.get("dir_fd")
            is_write = real.__name__ == "unlink" or arguments[0] & os.O_CREAT
            if directory and is_write and os.path.basename(os.readlink(f"/proc/self/fd/{directory}")) in names:
                raise OSError(errno.EROFS, "Read-only file system")
            return real(path, *arguments, **keywords)

        return call

    for name in ("open", "unlink"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    return names


def test_a_path_that_was_added_outlasts_a_rollback(device):
    device.run(device.job(device.model("a", "a1")))
    device.run(device.job(device.model("a", "a2", ["a.plan"])))
    back = device.rollback()
    device.run(back)
    assert device.copy("a.plan") == "a1"
    (device.directory / "a.plan").unlink()
    earlier = device.job(action="repair").replace(release=back.release)
    device.run(earlier)
    assert device.copy("a.plan") == "a1"
    device.run(earlier.replace(publishing=[device.model("a", "a2", ["moved.plan"])]))
    assert (device.copy("a.plan"), device.copy("moved.plan")) == (None, "a1")


def test_a_rollback_publishes_at_todays_paths(device):
    for content in ("a1", "a2"):
        device.run(device.job(device.model("a", content, ["a.plan"])))
    device.run(device.rollback().replace(publishing=[device.model("a", "a2", ["moved.plan"])]))
    assert (device.copy("a.plan"), device.copy("moved.plan")) == (None, "a1")


@pytest.mark.parametrize("absent", [[], ["old"]])
@pytest.mark.parametrize("name", ["new", "other"])
def test_a_renamed_model_takes_over_its_path_and_a_rollback_gives_it_back(device, name, absent):
    device.run(device.job(device.model("old", "v1", ["a.plan"])))
    job = device.job(device.model(name, "v2", ["a.plan"]), absent=absent)
    assert (device.run(job).survey.work, device.copy("a.plan")) == ([], "v2")
    back = device.rollback().replace(publishing=job.models)
    device.run(back)
    earlier = back.replace(action=Action.REPAIR, goes_back=False)
    assert (device.survey(earlier).work, device.copy("a.plan")) == ([], "v1")
    device.run(job)
    device.run(device.job(device.model(name, "v2")))
    assert device.copy("a.plan") is None


@pytest.mark.parametrize("content", ["a1", "a2"])
def test_a_move_that_fails_leaves_the_old_copy(device, read_only, content):
    before = device.job(device.model("a", "a1", ["old/a.plan"]))
    device.run(before)
    inode = (device.directory / "old/a.plan").stat().st_ino
    read_only.add("new")
    failure = device.run(device.job(device.model("a", content, ["new/a.plan"]))).failure
    assert (failure.cause, "new/a.plan" in failure.message) == ("publish", True)
    assert (device.live(), (device.directory / "old/a.plan").stat().st_ino) == ({"a": "a1"}, inode)
    assert device.survey(before).work == []


def test_a_directory_that_cannot_be_written_is_refused_before_any_build(device, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert [each.cause for each in device.survey(device.job(device.model("a", "a1", ["a.plan"]))).blockers] == [
        "publish"
    ]


def test_a_copy_that_cannot_be_withdrawn_stops_nothing(device, read_only, monkeypatch):
    device.run(device.job(device.model("a", "a1", ["old/a.plan", "other/a.plan"])))
    read_only.update(["old", "new"])
    assert device.run(device.job(device.model("a", "a2", ["other/a.plan", "new/a.plan"]))).failure.cause == "publish"
    assert (device.copy("old/a.plan"), device.copy("other/a.plan")) == ("a1", "a1")

    job = device.job(device.model("a", "a2", ["other/a.plan"]))
    result = device.run(job)
    assert (result.failure, device.copy("other/a.plan")) == (None, "a2")
    assert "old/a.plan is no longer kept up to date, and could not be removed" in result.warnings[0]
    read_only.clear()
    assert (device.run(job).survey.work, device.copy("old/a.plan")) == ([], None)


def test_a_failed_health_check_puts_back_every_path_that_it_can(device, read_only, monkeypatch):
    def unhealthy(context):
        read_only.add("first")
        raise FleetError("unwell", "health")

    device.run(device.job(device.model("a", "a1", ["first/a.plan", "second/a.plan", "old/a.plan"])))
    monkeypatch.setattr(switching, "_require_health", unhealthy)
    result = device.run(device.job(device.model("a", "a2", ["first/a.plan", "second/a.plan", "new/a.plan"])))
    assert [device.copy(f"{each}/a.plan") for each in ("second", "old", "new")] == ["a1", "a1", None]
    assert (result.failure.cause, "first/a.plan" in result.warnings[0]) == ("health", True)


def test_a_rollback_past_a_rename_fills_the_path_that_the_application_has_moved_to(device):
    device.run(device.job(device.model("old", "v1", ["app/first"])))
    for path in ("app/first", "app/second"):
        device.run(device.job(device.model("new", "v2", [path]), absent=["old"]))
    assert device.run(device.rollback()).failure is None
    assert (device.copy("app/first"), device.copy("app/second")) == (None, "v1")
