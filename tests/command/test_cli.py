import json
import subprocess
import sys

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

import edgefleet


def command(directory, *arguments):
    argv = [sys.executable, "-m", "edgefleet", *arguments]
    return subprocess.run(argv, cwd=directory, input="", capture_output=True, text=True)


@pytest.mark.parametrize(
    ("arguments", "told"),
    [("plan", "No host matched"), ("status", "No host matched"), ("explain x", "Cannot read"), ("init", "exist")],
)
def test_a_mistake_is_told_without_a_traceback(tmp_path, arguments, told):
    edgefleet.init(tmp_path)
    done = command(tmp_path, *arguments.split())
    assert done.returncode and told in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_explain_reads_other_encodings(tmp_path, encoding):
    (tmp_path / "log").write_text("&&&& PASSED TensorRT.trtexec\n", encoding)
    assert json.loads(command(tmp_path, "explain", "log", "--json").stdout)["passed"] is True


def test_passwords_reach_ansible(tmp_path):
    edgefleet.init(tmp_path)
    (tmp_path / "inventory/00-hosts.yml").write_text("orin_fleet: {hosts: {a: {ansible_host: 127.0.0.1}}}")
    sealed = VaultLib().encrypt("rollout_waves: [nonsense]", VaultSecret(b"sesame"))
    (tmp_path / "inventory/group_vars/orin_fleet.yml").write_bytes(sealed)
    access = edgefleet.Access(become_password="sudo", vault_passwords={"default": "sesame"})
    project = edgefleet.Project(tmp_path, access=access)
    assert project.status()[0].condition == "never seen"
    assert "nonsense" in project.plan().hosts["a"].failure.message
