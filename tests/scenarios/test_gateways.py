"""Devices that only another machine can reach. That machine is a virtual device, with a real sshd."""

import os
import re
import subprocess
import sysconfig

import pytest
import yaml

import edgefleet
from tests.links import connection_of
from tests.site import CHECKOUT, pad_model, tiny_model


@pytest.fixture
def site(make_site):
    site = make_site(gateway="orin-nano-jp6.2", robot="orin-nano-jp6.2")
    ssh, port = site.fleet.directory / "ssh", connection_of(site, "gateway")["ansible_port"]
    keys = f"IdentityFile {ssh}/login_key\nUserKnownHostsFile {ssh}/known_hosts\n"
    (site.directory / "ssh_config").write_text(f"Host gateway\nHostName 127.0.0.1\nPort {port}\nUser root\n{keys}")
    return site


def test_through_a_jump_host(site):
    allowed = f"PermitOpen 127.0.0.1:{connection_of(site, 'robot')['ansible_port']}"
    site.on("gateway", "sed", "-i", f"s/^DisableForwarding yes/{allowed}/", "/etc/ssh/sshd_config")
    site.fleet.reset("gateway")
    pad_model(
        site.directory / "tiny.onnx", site.directory / "large.onnx", 3_000_000
    )  # it takes a connection of its own
    own = connection_of(site, "robot")["ansible_ssh_common_args"]
    site.declare("robot", ansible_ssh_common_args=f"{own} -F {site.directory}/ssh_config -o ProxyJump=gateway")
    site.declare(trt_engines_models=[tiny_model(onnx="large.onnx")], edgefleet_hosts="robot")
    site.fleet.fault("robot", "slow-build=3")

    run = site.start()
    site.await_line(run, "Send the order")
    site.fleet.off("gateway")
    site.await_line(run, "does not answer")
    site.fleet.on("gateway")

    assert "1 current" in site.finish(run)
    assert site.built("robot") == ["tiny"]
    site.fleet.off("gateway")
    assert "offline (1): robot" in site.run(ok=False)


def install_on_the_gateway(site):
    """This environment's libraries, the collection, and the key to the robot."""
    python = f"/.bench/python/bin/python{sysconfig.get_python_version()}"
    for name, module in (("ansible-runner", "ansible_runner"), ("ansible-playbook", "ansible.cli.playbook")):
        script = (
            f'#!/bin/sh\nLD_LIBRARY_PATH=/.bench/python/lib PYTHONPATH=/.bench/site exec {python} -m {module} "$@"\n'
        )
        site.on("gateway", "install", "/dev/stdin", f"/usr/local/bin/{name}", input=script)
    for source, name, target in (
        (CHECKOUT / "collections", "ansible_collections", "/usr/share/ansible/collections"),
        (site.fleet.directory, "ssh", site.fleet.directory),
    ):
        site.on("gateway", "mkdir", "-p", target)
        archive = subprocess.check_output(["tar", "-ch", "-C", source, name])
        subprocess.run(site.fleet.command("gateway", ["tar", "-x", "-C", target]), input=archive, check=True)


def test_the_manuals_pipeline_runs_a_job_on_the_gateway_and_brings_its_facts_back(site):
    install_on_the_gateway(site)
    project = site.directory / "project"
    edgefleet.init(project)
    (project / "models").mkdir()
    (site.directory / "tiny.onnx").rename(project / "models/tiny.onnx")
    (project / "inventory/00-hosts.yml").write_text(
        yaml.safe_dump({"orin_fleet": {"hosts": {"robot": connection_of(site, "robot")}}})
    )
    (project / "inventory/group_vars/orin_fleet.yml").write_text(
        yaml.safe_dump({"trt_engines_models": [tiny_model(onnx="models/tiny.onnx")]})
    )
    script = re.search(
        r"```sh\n(job=.*?)```", (CHECKOUT / "docs/tasks/remote.md").read_text(encoding="utf-8"), re.DOTALL
    )[1]
    with_config = f'ssh() {{ command ssh -F {site.directory}/ssh_config "$@"; }}\n{script}'
    environment = {
        "PATH": site.environment["PATH"],
        "HOME": os.environ["HOME"],
        "TMPDIR": str(site.directory),
        "LANG": "C.UTF-8",
    }

    done = subprocess.run(
        ["bash", "-ec", with_config], cwd=project, env=environment, input="", capture_output=True, text=True
    )

    assert done.stdout.endswith("\n0"), done.stdout + done.stderr
    [host] = edgefleet.Project(project).status()
    assert (host.name, host.condition, host.engines[0].verified) == ("robot", "current", True)
    assert site.on("gateway", "ls", "/root/.cache/edgefleet")
