"""Deltas on their way, pushed and pulled, in one process. A version's name is its content."""

import hashlib

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.enrolment import StoreAccess
from ansible_collections.edgefleet.jetson.plugins.module_utils._store import blobs
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._deltas import choice

from tests.fleet.pulling import EVERY, pulling_world
from tests.unit.pulling.server import serving_store

FIRST, SECOND = "a" + "1" * 200, "a" + "2" * 200
WHOLE = hashlib.sha256(SECOND.encode()).hexdigest()


@pytest.fixture(params=["pushed", "pulled"])
def world(request, monkeypatch):
    """`arrived` has every file that came over the link."""
    monkeypatch.setattr(choice, "_LEAST_BYTES", 100)
    monkeypatch.setenv("no_proxy", "*")
    arrived = []

    def noting(method):
        def note(self, digest, *rest, **how):
            arrived.append(digest)
            return method(self, digest, *rest, **how)

        return note

    for name in ("receive", "download"):
        monkeypatch.setattr(blobs.Blobs, name, noting(getattr(blobs.Blobs, name)))
    with pulling_world() as world, serving_store(world.store) as server:
        world.begin(1, FIRST)
        if request.param == "pulled":
            world.access = StoreAccess(EVERY, server.url)
            world.enroll("r1")
        world.arrived = arrived
        yield world


def release_the_second(world):
    world.release(SECOND)
    world.poll()
    assert (world.run().statuses, world.live()) == ({"r1": "current"}, [SECOND])


def test_the_file_itself_does_not_travel(world):
    release_the_second(world)
    assert WHOLE not in world.arrived


def test_a_base_that_has_rotted_costs_the_whole_file(world):
    (world.boards["r1"].store.files / hashlib.sha256(FIRST.encode()).hexdigest()).write_text(FIRST[::-1])
    release_the_second(world)
    assert WHOLE in world.arrived


def test_so_does_a_delta_that_gives_another_file(world, monkeypatch):
    monkeypatch.setattr(blobs, "patched", lambda base, delta, size: [bytes(size)])
    release_the_second(world)
    assert WHOLE in world.arrived
