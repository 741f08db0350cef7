import os

import pytest


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEFLEET_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def unavailable():
    return pytest.fail if os.environ.get("CI") == "true" else pytest.skip
