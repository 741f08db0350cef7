import contextlib
import io
import os
import subprocess
import tarfile

import pytest

from tests.site import CHECKOUT

RELEASED = "861b7b7"


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """A checkout of the first release."""
    archive = subprocess.run(["git", "-C", CHECKOUT, "archive", RELEASED], capture_output=True)
    if archive.returncode:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"this clone lacks the commit {RELEASED}")
    directory = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extraction_filter = lambda member, _: member
        files.extractall(directory)
    return directory


@pytest.fixture
def first_release(released):
    """Within it, a site's playbooks are those of the first release."""

    @contextlib.contextmanager
    def using(site):
        site.use_own_cache()
        today = site.environment["ANSIBLE_COLLECTIONS_PATH"]
        site.environment["ANSIBLE_COLLECTIONS_PATH"] = str(released / "collections")
        yield
        site.environment["ANSIBLE_COLLECTIONS_PATH"] = today

    return using
