import pytest

from tests import tasks
from tests.unit.declaration.project import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEFLEET_CACHE", str(tmp_path / "cache"))
    return Project(tmp_path)


@pytest.fixture
def task(project):
    return tasks.write_task(project.directory)
