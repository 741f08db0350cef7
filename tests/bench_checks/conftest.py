import os
import shutil
import time
from pathlib import Path

import pytest

from tests.virtual_fleet import Fleet, unavailable_reason

DEVICES = {
    "nano": "orin-nano-jp6.2",
    "nano7": "orin-nano-jp7.2",
    "nx": "orin-nx-jp6.2",
    "nx7": "orin-nx-jp7.2",
    "xavier": "xavier-nx-jp5.1",
    "fresh": "agx-orin-jp6.2-fresh",
    "agx": "agx-orin-jp7.2.2",
    "thor": "thor-jp7.1",
}


@pytest.fixture(scope="session")
def shared():
    directory = Path(__file__).resolve().parents[3] / "shared"
    if not directory.is_dir():
        pytest.skip("the reference material in ../shared is absent")
    return directory


@pytest.fixture(scope="package")
def booted(tmp_path_factory):
    if reason := unavailable_reason():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"NO VIRTUAL FLEET: {reason}")
    fleet = Fleet.up(tmp_path_factory.mktemp("bench") / "a fleet", DEVICES, login="operator")
    yield fleet
    fleet.down()
    shutil.rmtree(fleet.directory)


@pytest.fixture
def fleet(booted):
    yield booted
    for name in booted.names:
        booted.fault(name, "none")


@pytest.fixture
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait
