"""How a run of the command ends. No host here ever answers."""

import contextlib
import json
import os
import signal
from pathlib import Path

import pytest

from edgefleet import RunResult
from tests.site import Site, tiny_model, wait_until
from tests.virtual_fleet import models

SECRET = "s3cr3t-of-the-download"


@pytest.fixture
def site(tmp_path):
    """Its `ssh` is refused; while the file `hang` exists, it gets no answer."""
    site = Site(tmp_path)
    ssh = tmp_path / "ssh"
    ssh.write_text(
        f"#!/bin/sh\n[ -e {tmp_path}/hang ] && touch {tmp_path}/hangs && exec sleep 600\n"
        "echo 'ssh: connect to host 127.0.0.1 port 22: Connection refused' >&2\nexit 255\n"
    )
    ssh.chmod(0o755)
    models.tiny(tmp_path / "tiny.onnx")
    site.declare(
        trt_engines_models=[tiny_model(check=False)], ansible_host="127.0.0.1", ansible_ssh_executable=str(ssh)
    )
    (site.inventory / "hosts").write_text("a\nb\n")
    (site.inventory / "zz-build_facts.yml").write_text("plugin: edgefleet.jetson.build_facts\n")
    (tmp_path / "tmp").mkdir()
    site.environment.update(TMPDIR=str(tmp_path / "tmp"), ANSIBLE_HOME=str(tmp_path / "tmp" / "home"))
    return site


def processes_of(site):
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if f"TMPDIR={site.environment['TMPDIR']}\0".encode() in path.read_bytes():
                found.append(int(path.parent.name))
    return found


def files_of(site):
    return [path for path in Path(site.environment["TMPDIR"]).rglob("*") if path.is_file()]


def test_a_result_that_is_not_ok_never_has_the_exit_status_0():
    told = {"operation": "rebuild", "check_mode": False, "ok": False, "summary": [], "hosts": {}}
    result = RunResult.from_artifact(told, 0)
    assert (result.ok, result.exit_status) == (False, 2)


def test_until_done_fails_for_a_host_that_has_left_the_inventory(site):
    run = site.command("rebuild", "--until-done", "-l", "a", "-e", "rollout_allow_offline=true")
    site.await_line(run, "Waiting for a")
    (site.inventory / "hosts").write_text("b\n")
    assert "a: It has left the inventory" in site.finish(run, ok=False)


def test_the_time_limit_ends_the_wait_and_the_result_names_who_never_came(site):
    output = site.edgefleet("rebuild", "--until-done", "--for", "1s", "--json", ok=False)
    result = json.loads(output[output.index("{\n") :])
    assert (result["ok"], result["awaited"], result["summary"][0]) == (
        False,
        ["a", "b"],
        "2 hosts: 2 offline; 0 changed",
    )
    assert files_of(site) == []


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="it looks for processes in /proc")
def test_a_command_that_is_killed_leaves_no_process_and_no_file(site):
    site.declare(trt_engines_health_command="curl -u {{ password }} localhost")
    run = site.command("rebuild", "--until-done", "-e", f"password={SECRET}")
    try:
        site.await_line(run, "Waiting for a, b")
        (site.directory / "hang").touch()
        wait_until((site.directory / "hangs").exists)
        assert files_of(site) and not [path for path in files_of(site) if SECRET.encode() in path.read_bytes()]

        run.kill()
        run.wait()

        wait_until(lambda: not processes_of(site), 30)
        assert files_of(site) == []
    finally:
        for pid in processes_of(site):
            os.kill(pid, signal.SIGKILL)
