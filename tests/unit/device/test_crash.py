"""Stop the store at every write, sync and rename, and start again from what the disk would then hold."""

import os

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Action
from ansible_collections.edgefleet.jetson.plugins.module_utils._steps.context import Context
from ansible_collections.edgefleet.jetson.plugins.module_utils._steps.settling import settle
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.jobs import open_jobs

from tests.chaos.disk import KILL, LOSES_ALL, LOSES_DATA, Disk


@pytest.mark.parametrize("action", ["first", "build", "activate", "rollback"])
def test_current_is_always_one_whole_release_and_the_next_run_finishes(device, monkeypatch, action):
    def release(version):
        return device.job(device.model("a", f"a{version}", ["app/a.plan"]), device.model("b", f"b{version}"))

    copy, releases = device.directory / "app" / "a.plan", [{}, *({"a": f"a{n}", "b": f"b{n}"} for n in (1, 2, 3))]
    before = {"first": 0, "build": 2, "activate": 2, "rollback": 2}[action]
    for version in range(1, before + 1):
        device.run(release(version))
    old, new = releases[before], releases[1 if action == "rollback" else before + 1]
    job = device.rollback() if action == "rollback" else release(before + 1)
    if action == "activate":
        device.run(job.replace(action=Action.STAGE))
        job = job.replace(action=Action.ACTIVATE)
    disk, images = Disk(device.directory), {}

    def capture(call):
        for image in map(disk.image, (KILL, LOSES_DATA, LOSES_ALL)):
            telling = tuple(item for item in image if item[0].name != "progress.jsonl" and item[0].suffix != ".tmp")
            images.setdefault(telling, image)

    with monkeypatch.context() as watching:
        disk.watch(watching, capture)
        assert device.run(job).failure is None
    capture(None)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # from here on it only costs time
    device.boot, seen = "boot-2", []

    for image in images.values():
        disk.restore(image)
        assert device.live() in (old, new)
        assert not copy.exists() or copy.read_text().partition("#")[0] in (old.get("a"), new["a"])
        seen.append(device.live())
        if device.store.private.exists():
            assert settle(Context(device.store, device.job(), at_boot=True)) == []
            assert device.live() in (old, new)
            assert (
                copy.read_bytes() == (device.store.current / "a.engine").read_bytes()
                if device.live()
                else not copy.exists()
            )
        files = next(iter(open_jobs(device.store)), None) or device.submit(job)
        result = device.work(job, files)
        assert (result.failure, device.live()) == (None, new)
        assert copy.read_bytes() == (device.store.current / "a.engine").read_bytes()
        assert [path.name for path in copy.parent.iterdir()] == ["a.plan"]
        assert not result.survey.work
        assert result.survey.history[-1].versions == result.survey.versions
        assert not any(engine.degraded for engine in result.survey.engines.values())

    disk.close()
    assert old in seen
    assert new in seen
    assert len(seen) > 10
