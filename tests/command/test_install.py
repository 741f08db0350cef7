import json
import os
import subprocess
import sys
from pathlib import Path

from tests.virtual_fleet import models


def test_the_wheel_in_a_new_environment_runs_both_commands(tmp_path, point_at_fleet):
    scripts, project = tmp_path / "venv/bin", tmp_path / "project"
    project.mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE", "PYTHON"))}

    def run(*command):
        done = subprocess.run(command, cwd=project, env=environment, input="", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    # The wheel is made from the sdist, so this tries both.
    run(sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, Path(__file__).parents[2])
    run(sys.executable, "-m", "venv", "--without-pip", scripts.parent)
    run(sys.executable, "-m", "pip", "--python", scripts / "python", "install", "--no-compile", *tmp_path.glob("*.whl"))
    run(scripts / "edgefleet", "init")
    point_at_fleet(project)
    assert "1 current" in run(scripts / "ansible-playbook", "rebuild_engines.yml", "-l", "orin_fleet")

    models.tiny(project / "tiny.onnx", seed=1, static=True)
    before = set(project.iterdir())
    result = json.loads(run(scripts / "edgefleet", "rebuild", "-l", "orin_fleet", "--json"))
    assert result["hosts"]["orin-01"]["built"] == ["tiny"]
    assert set(project.iterdir()) == before
    assert "orin-01\tcurrent" in run(scripts / "edgefleet", "status")
