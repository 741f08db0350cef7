import pytest

from tests.unit.declaration.project import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEFLEET_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    return Project(tmp_path / "project")
