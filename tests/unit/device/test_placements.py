"""Copies with a header, an owner and a mode."""

import json
import os

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Placement

HEADED = {"format": "ultralytics"}


def yolo(device, content, names=None, **placement):
    model = device.model("m", content, ["app/m.engine"], label=content)
    placements = {model.publish[0]: Placement.from_json(placement)}
    return device.job(model.replace(metadata={"names": names} if names else {}, placements=placements))


def split(device):
    content = (device.directory / "app/m.engine").read_bytes()
    end = 4 + int.from_bytes(content[:4], "little")
    return json.loads(content[4:end]), content[end:].decode().partition("#")[0]


def test_a_header_comes_with_no_build_and_rolls_back_with_its_engine(device):
    device.run(yolo(device, "v1"))
    assert not device.run(yolo(device, "v1", "cats", **HEADED)).failure
    assert (split(device), device.builds) == (({"names": "cats"}, "v1"), ["m"])
    device.run(yolo(device, "v2", "dogs", **HEADED))
    assert split(device) == ({"names": "dogs"}, "v2")
    assert not device.run(device.rollback()).failure
    assert split(device) == ({"names": "cats"}, "v1")
    assert os.listdir(device.directory / "app") == ["m.engine"]


def test_a_rollback_to_a_version_with_no_header_changes_nothing(device):
    device.run(yolo(device, "v1"))
    device.run(yolo(device, "v2", "dogs", **HEADED))
    assert "kept without one" in device.run(device.rollback()).failure.message
    assert (device.live(), split(device)[1]) == ({"m": "v2"}, "v2")


def test_the_header_names_the_dla_core(device):
    device.run(
        device.job(
            yolo(device, "v1", "cats", **HEADED)
            .models[0]
            .replace(settings=device.model("m", "", precision="fp16", dla_core=1).settings)
        )
    )
    assert split(device)[0] == {"names": "cats", "dla": 1}


@pytest.mark.parametrize("damage", ["header", "mode"])
def test_a_survey_sees_a_changed_copy_and_a_job_mends_it(device, damage):
    job, copy = (
        yolo(device, "v1", "cats", **HEADED, owner=str(os.getuid()), mode=0o640),
        device.directory / "app/m.engine",
    )
    device.run(job)
    assert device.survey(job).work == []
    copy.chmod(0o666) if damage == "mode" else copy.write_bytes(copy.read_bytes().replace(b"cats", b"rats"))
    assert "m.engine is missing or was overwritten, or has another owner or mode" in device.survey(job).work[0]
    device.run(job)
    assert (split(device)[0], copy.stat().st_mode & 0o777) == ({"names": "cats"}, 0o640)


def test_a_mode_and_a_header_that_are_no_longer_declared_go(device):
    device.run(yolo(device, "v1", "cats", **HEADED, mode=0o600))
    device.run(yolo(device, "v1", "cats"))
    assert (device.copy("app/m.engine"), (device.directory / "app/m.engine").stat().st_mode & 0o777) == ("v1", 0o644)
    assert os.listdir(device.directory / "app") == ["m.engine"]


def test_an_unknown_owner_blocks_before_any_build(device):
    assert "no such user" in device.survey(yolo(device, "v1", owner="nobody-at-all")).blockers[0].message
