import pytest

from tests.scenario import directory_of
from tests.site import Site


@pytest.fixture
def site(request):
    """The fleet that the scenario has converged."""
    return Site.open(directory_of(request.path.parent.name))
