import contextlib
import functools
import io
import os
import subprocess
import tarfile

import pytest

from tests.site import CHECKOUT

FIRST_RELEASE = "861b7b7"
BEFORE_THE_LOG = "1b0532a"


@pytest.fixture(scope="session")
def checkout_of(tmp_path_factory):
    @functools.cache
    def unpack(commit):
        archive = subprocess.run(["git", "-C", CHECKOUT, "archive", commit], capture_output=True)
        if archive.returncode:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"this clone lacks the commit {commit}")
        directory = tmp_path_factory.mktemp(commit)
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extraction_filter = lambda member, _: member
            files.extractall(directory)
        return directory

    return unpack


@pytest.fixture(scope="session")
def released(checkout_of):
    """A checkout of the first release."""
    return checkout_of(FIRST_RELEASE)


@contextlib.contextmanager
def _using(checkout, site):
    """Within it, a site's playbooks are those of that checkout. The cache that it fills stays in use."""
    site.environment["EDGEFLEET_CACHE"] = str(checkout / "controller-cache")
    today = site.environment["ANSIBLE_COLLECTIONS_PATH"]
    site.environment["ANSIBLE_COLLECTIONS_PATH"] = str(checkout / "collections")
    yield
    site.environment["ANSIBLE_COLLECTIONS_PATH"] = today


@pytest.fixture
def first_release(released):
    return functools.partial(_using, released)


@pytest.fixture
def last_release_with_no_log(checkout_of):
    return functools.partial(_using, checkout_of(BEFORE_THE_LOG))
