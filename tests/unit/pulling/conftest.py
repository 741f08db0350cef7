import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent.pulling import enrolling
from ansible_collections.edgefleet.jetson.plugins.module_utils._system import signatures

from tests.fleet.pulling import pulling_world
from tests.stores import make_key

_REAL = [(signatures, "sign"), (signatures, "verifies"), (enrolling, "ssh_keygen")]


@pytest.fixture
def world():
    """One robot that runs a1 and pulls, with the real ssh-keygen."""
    real = [getattr(*each) for each in _REAL]
    with pulling_world() as world, pytest.MonkeyPatch.context() as patch:
        for (module, name), function in zip(_REAL, real, strict=True):
            patch.setattr(module, name, function)
        world.signing_key = make_key(world.directory / "first")
        world.begin(1, "a1")
        world.enroll("r1")
        yield world
