import pytest

from tests.fleet.real import real_world
from tests.fleet.world import World


@pytest.fixture
def world():
    """On the model of a device. The oracle watches every test."""
    return World()


@pytest.fixture(params=["model", "real store"])
def either_world(request):
    if request.param == "model":
        yield World()
    else:
        with real_world() as world:
            yield world
