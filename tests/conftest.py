import os
import shutil

import pytest

from tests.site import CHECKOUT, Site
from tests.virtual_fleet import models, unavailable_reason


def pytest_collection_modifyitems(items):
    """The Molecule scenarios take longest, so they must not be what is left at the end."""
    items.sort(key=lambda item: item.path.name != "test_molecule.py")


@pytest.fixture(scope="session")
def needs_fleet():
    if reason := unavailable_reason():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"NO VIRTUAL FLEET: {reason}")


@pytest.fixture(scope="session")
def shared_models():
    directory = CHECKOUT.parent / "shared" / "models"
    if not directory.is_dir():
        pytest.skip("the real models in ../shared are absent")
    return directory


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """As an operator's projects share one. To fill it imports onnx twice, which takes longer than the rest of a run."""
    own = tmp_path_factory.getbasetemp()
    return (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "controller-cache"


@pytest.fixture
def make_site(needs_fleet, tmp_path, shared_cache):
    """Boots devices, given as name=profile, beside a project that holds tiny.onnx."""
    sites = []

    def make(login="root", **devices):
        sites.append(Site.up(tmp_path / "site", devices, login))
        sites[0].environment["EDGEFLEET_CACHE"] = str(shared_cache)
        models.tiny(tmp_path / "site" / "tiny.onnx")
        return sites[0]

    yield make
    for site in sites:
        site.fleet.down()
        shutil.rmtree(site.fleet.directory, ignore_errors=True)
