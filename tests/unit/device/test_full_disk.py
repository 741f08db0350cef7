"""A rollback works on a disk with no byte free."""

import errno
import os
import shutil
from types import SimpleNamespace

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent.survey import answer_survey
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.jobs import JobFiles
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.room import RESERVE_BYTES

BLOCK = 4096


@pytest.fixture
def fill(device, monkeypatch):
    """From then on the disk holds no more blocks than it does, and a write beyond them fails when it is synced."""

    def used():
        sizes = {status.st_ino: status.st_size for status in map(os.lstat, device.directory.rglob("*"))}
        return sum(-(-size // BLOCK) * BLOCK for size in sizes.values())

    def fill():
        capacity = used()

        def fsync(descriptor):
            if used() > capacity:
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(os, "fsync", fsync)
        monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=max(0, capacity - used())))

    return fill


def two_releases(device, controller, size=1):
    for content in ("1", "2"):
        controller.run(device.release(device.model("a", content * size, ["app/a.plan"])))


@pytest.mark.parametrize("size", [1, 3 * RESERVE_BYTES])
def test_a_rollback_makes_the_room_that_it_needs(device, controller, fill, size):
    two_releases(device, controller, size)
    back = controller.next(device.rollback())
    fill()
    assert answer_survey(root=str(device.store.root), order=back.to_json(), read_only=False).blockers == []
    assert controller.ask().keep_log({"3-rejected": {}}, [], None).number == 2
    log = {"add": {"3-rejected": {}}, "drop": [], "seen": [], "alarming": []}
    result = controller.work(controller.send(back, log))
    assert (result.failure, result.survey.work, result.survey.entries) == (None, [], ["3-rejected"])
    assert device.live()["a"] == device.copy("app/a.plan") == "1" * size


def test_entries_of_the_log_that_do_not_fit_stop_no_rollback(device, controller, fill):
    two_releases(device, controller)
    fill()
    log = {"add": {"3-rejected": "x" * RESERVE_BYTES}, "drop": [], "seen": [], "alarming": []}
    assert controller.work(controller.send(controller.next(device.rollback()), log)).failure is None
    assert device.live() == {"a": "1"}


def test_no_other_order_spends_the_reserve(device, controller, fill):
    two_releases(device, controller)
    fill()
    with pytest.raises(FleetError, match="Free some space"):
        controller.run(device.release(device.model("a", "3")))
    assert device.store.reserve.stat().st_size == RESERVE_BYTES


def test_with_room_a_rollback_gives_up_nothing_and_a_spent_reserve_is_made_again(device, controller):
    two_releases(device, controller)
    files = sorted(device.store.files.iterdir())
    device.store.reserve.unlink()
    controller.run(device.rollback())
    assert (sorted(device.store.files.iterdir()), device.store.reserve.stat().st_size) == (files, RESERVE_BYTES)


def test_a_result_can_be_read_though_the_request_could_only_be_removed(device, controller):
    job = controller.send(device.release(device.model("a", "1")))
    controller.work(job)
    JobFiles(device.store, job).request.unlink()
    assert controller.ask().watch(job, 0, 0, resume=False).result.built == ["a"]
