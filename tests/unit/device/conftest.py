import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.files import make_directory

from tests.in_process import Device, plug_in


@pytest.fixture
def device(tmp_path, monkeypatch):
    device = Device(make_directory(tmp_path / "disk"))
    plug_in(device, monkeypatch)
    return device
