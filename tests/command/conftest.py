import json
import os

import pytest

from tests.virtual_fleet import Fleet, models, unavailable_reason


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEFLEET_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def unavailable():
    return pytest.fail if os.environ.get("CI") == "true" else pytest.skip


@pytest.fixture
def point_at_fleet(tmp_path, unavailable):
    if reason := unavailable_reason():
        unavailable(f"NO VIRTUAL FLEET: {reason}")
    fleet = Fleet.up(tmp_path / "fleet", {"orin-01": "orin-nano-jp6.2"})

    def point(project):
        (project / "inventory/00-hosts.yml").write_text((fleet.inventory / "00-hosts.yml").read_text())
        model = {"name": "tiny", "onnx": models.tiny(project / "tiny.onnx", static=True).name, "precision": "fp32"}
        (project / "inventory/group_vars/orin_fleet.yml").write_text(json.dumps({"trt_engines_models": [model]}))

    yield point
    fleet.down()
