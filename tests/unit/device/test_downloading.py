"""Downloads that the controller watches."""

import hashlib
import os

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent import downloading
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.blobs import Blobs
from ansible_collections.edgefleet.jetson.plugins.module_utils._system import meter
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.digests import DigestCache
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.files import is_locked
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.web import Client

from tests.site import wait_until
from tests.unit.parsers.server import serving

CONTENT = bytes(range(256)) * 8000
DIGEST = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(meter, "_INTERVAL_SECONDS", 0)
    with serving(CONTENT) as running:
        yield running


@pytest.fixture
def watch(device, server):
    def run(seconds=60, watcher="first"):
        return downloading.WatchedDownload(device.store.create(), watcher, DIGEST, server.url, {}, 1 << 30).watch(
            seconds
        )

    return run


def test_it_tells_how_far_it_is_and_goes_on_between_two_looks(device, server, watch):
    server.rates = [len(CONTENT) / 2]
    wait_until(lambda: " of 2 MB, " in watch(0))
    assert watch() is None
    assert ((device.store.files / DIGEST).read_bytes(), len(server.requests)) == (CONTENT, 1)


def test_a_failure_reaches_its_watcher_and_no_later_run(server, watch):
    server.statuses = [404]
    with pytest.raises(FleetError, match="HTTP status 404"):
        watch()
    assert watch(watcher="second") is None


def test_a_job_waits_for_it_and_does_not_download_again(device, server, watch):
    server.rates = [len(CONTENT) * 3]
    assert watch(0) is not None
    path = Blobs(device.store, DigestCache(device.store.digests)).download(DIGEST, server.url, Client())
    assert (path.read_bytes(), len(server.requests)) == (CONTENT, 1)


def test_unwatched_it_stops_and_the_next_look_resumes_it(device, server, watch):
    server.rates = [len(CONTENT) / 2]
    wait_until(lambda: " of 2 MB, " in watch(0))
    os.utime(device.store.watched_lock, (0, 0))
    wait_until(lambda: not is_locked(device.store.watched_lock))
    assert not (device.store.files / DIGEST).exists()
    assert watch() is None
    assert server.requests[1]["Range"]


def test_one_that_is_killed_again_and_again_is_given_up(watch, monkeypatch):
    monkeypatch.setattr(Blobs, "download", lambda *_, **__: os._exit(1))
    with pytest.raises(FleetError, match="was killed 3 times"):
        watch()
