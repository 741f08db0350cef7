"""A new user's path, outside the checkout."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from tests.site import CHECKOUT, STORE, snapshot
from tests.virtual_fleet import models


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_from_pip_install_to_uninstall(tmp_path, make_site, source):
    site, scripts, project = make_site(orin="agx-orin-jp6.2-fresh"), tmp_path / "venv/bin", tmp_path / "project"
    project.mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE", "PYTHON"))}

    def run(*command):
        done = subprocess.run(command, cwd=project, env=environment, input="", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def edgefleet(line):
        return run(scripts / "edgefleet", *line.split())

    def declare(number):
        onnx = models.tiny(project / f"v{number}.onnx", seed=number, static=True).name
        model = {"name": "m", "onnx": onnx, "version": f"v{number}", "precision": "fp16", "check": True}
        starter = project / "inventory/group_vars/orin_fleet.yml"
        changes = {"trt_engines_models": [model], "jetson_power_mode": "MAXN", "jetson_power_allow_reboot": True}
        starter.write_text(yaml.safe_dump({**yaml.safe_load(starter.read_text()), **changes}))

    if source == "wheel":  # it is made from the sdist, so this tries both
        run(sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, CHECKOUT)
    what = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+file://{snapshot(tmp_path / 'clone')}"
    run(sys.executable, "-m", "venv", "--without-pip", scripts.parent)
    run(sys.executable, "-m", "pip", "--python", scripts / "python", "install", "--no-compile", what)
    edgefleet("init")
    (project / "inventory/00-hosts.yml").write_text((site.inventory / "00-hosts.yml").read_text())
    declare(1)

    assert "1 valid" in edgefleet("validate")
    assert "1 current" in edgefleet("provision")
    assert "; 0 changed" in run(scripts / "ansible-playbook", "rebuild_engines.yml", "-l", "orin_fleet")
    if source == "git":  # the rest is the same from either source
        return
    assert "not held" not in edgefleet("doctor -l orin")
    declare(2)
    before = set(project.iterdir())
    assert json.loads(edgefleet("rebuild --stage --json"))["hosts"]["orin"]["status"] == "staged"
    assert set(project.iterdir()) == before
    assert "live (1): m v2" in edgefleet("activate")
    assert "m v2\tactivate" in edgefleet("history")
    assert "live (1): m v1" in edgefleet("rollback")
    assert 'host="orin",model="m",version="v1"' in edgefleet("status --format prometheus")
    assert "1 uninstalled" in edgefleet("uninstall -l orin")
    assert site.on("orin", "find", STORE, check=False) == ""
