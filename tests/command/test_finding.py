"""The command, run from somewhere below its project."""

import json
import os
import shutil
import subprocess

import pytest

from edgefleet.finding import find_project
from tests.site import BIN
from tests.virtual_fleet import models


@pytest.fixture(autouse=True)
def no_named_config(monkeypatch):
    monkeypatch.delenv("ANSIBLE_CONFIG", raising=False)


@pytest.fixture
def below(project):
    """Runs the command in a directory of the project, whose model has a relative path."""
    models.backbone(project.directory / "models/xfeat/xfeat_backbone.onnx")

    def run(directory, *arguments):
        command = [BIN / "edgefleet", *arguments]
        return subprocess.run(command, cwd=project.directory / directory, input="", capture_output=True, text=True)

    return run


def test_models_and_the_report_are_the_projects(project, below):
    validated = below("inventory/group_vars", "validate", "--json")
    assert json.loads(validated.stdout)["summary"][0] == "4 hosts: 4 valid"
    assert f"Project: {project.directory}" in validated.stderr
    assert below("models", "report").stdout.splitlines()[0] == str(project.directory / "report/index.html")
    assert "Project:" not in below(".", "status").stderr


def test_a_typed_path_starts_where_it_was_typed_or_else_in_the_project(project, below):
    (project.directory / "models/old.yml").write_text(
        "tensorrt_version: '8.5'\ntrt_engines_defaults: {strongly_typed: true}"
    )
    (project.directory / "models/password").write_text("secret")
    arguments = ("-i", "../inventory", "-e", "@old.yml", "--vault-id", "site@password")
    assert "TensorRT 8.5" in below("models", "validate", *arguments).stdout
    assert below("models", "report", "-i", "inventory", "-o", "out").returncode == 0
    assert (project.directory / "models/out/index.html").exists()


def test_a_file_of_hosts_is_the_one_at_hand_and_not_the_projects(project, below, monkeypatch):
    here = project.directory / "job@2"
    here.mkdir()
    for directory, host in ((project.directory, "a"), (here, "b")):
        (directory / "retry").write_text(host)
    (here / "password").write_text("secret")
    shown = below(here, "status", "-l", "@retry,c", "--vault-password-file", "password")
    assert [line.split()[0] for line in shown.stdout.splitlines()] == ["Host", "b", "c"], shown.stderr

    shutil.copytree(project.directory / "inventory", here / "hosts")
    (here / "hosts/00-hosts.yml").write_text("orin_fleet: {hosts: {other: }}")
    monkeypatch.setenv("ANSIBLE_INVENTORY", "hosts")
    assert "other" in below(here, "status").stdout


@pytest.mark.parametrize("own", [".git", "inventory"])
def test_a_directory_with_its_own_repository_or_inventory_is_no_part_of_the_project_above(project, own):
    inner = project.directory / "inner"
    inner.mkdir()
    assert find_project(inner) == project.directory
    (inner / own).mkdir()
    assert find_project(inner) == inner
    assert find_project(inner / own) == inner / own


def test_ansible_config_ends_the_search(project, monkeypatch):
    monkeypatch.setenv("ANSIBLE_CONFIG", str(project.directory / "ansible.cfg"))
    assert find_project(project.directory / "inventory") == project.directory / "inventory"


@pytest.mark.parametrize("fault", ["anyone may write", "another's"])
def test_a_strangers_config_above_is_not_used(project, below, fault):
    if fault == "anyone may write":
        project.directory.chmod(0o777)
    elif os.geteuid() == 0:
        os.chown(project.directory / "ansible.cfg", 4242, 4242)
    else:
        pytest.skip("only root can give a file away")
    done = below("models", "status")
    assert done.returncode == 1 and "ansible.cfg is not used" in done.stderr
