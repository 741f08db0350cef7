"""Runs the Molecule scenarios, so that they share pytest's workers and its rule for skipping."""

import os
import subprocess

import pytest

from tests.site import BIN, CHECKOUT

SCENARIOS = sorted(path.parent.name for path in CHECKOUT.glob("molecule/*/molecule.yml"))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(needs_fleet, scenario):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(
        [BIN / "molecule", "--base-config", CHECKOUT / ".config/molecule/config.yml", "test", "-s", scenario],
        cwd=CHECKOUT,
        env={**environment, "PATH": f"{BIN}:{os.environ['PATH']}", "NO_COLOR": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-20000:]
    assert " passed" in done.stdout
