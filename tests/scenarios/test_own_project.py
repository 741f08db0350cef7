"""In a project that has other hosts, and plays of its own."""

import re
import socket

import pytest
import yaml

from tests.site import CHECKOUT, Site, tiny_model
from tests.stores import free_port
from tests.virtual_fleet import models

PAGE = re.findall(r"```yaml\n(.*?)```", (CHECKOUT / "docs/tasks/own-project.md").read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def listener():
    """Stands for a host that must be left alone. `accept` raises BlockingIOError if it was."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


def address(listener):
    return {"ansible_host": "127.0.0.1", "ansible_port": listener.getsockname()[1], "ansible_timeout": 1}


def test_the_playbooks_and_the_roles_leave_the_database_alone(make_site, listener):
    site = make_site(orin="orin-nano-jp6.2")
    groups = {"databases": {"hosts": {"db": address(listener)}}, "jetsons": {"hosts": {"orin": None}}}
    (site.inventory / "0-others.yml").write_text(yaml.safe_dump(groups))
    site.declare("orin", trt_engines_models=[tiny_model()])
    imported, own_play = (next(each for each in PAGE if word in each) for word in ("import_playbook", "roles:"))
    (site.directory / "site.yml").write_text(imported)
    (site.directory / "own.yml").write_text(own_play)

    assert "1 host: 1 current; 1 changed" in site.run("site.yml")
    assert "No host matched edgefleet_hosts" in site.run("audit", "-e", "edgefleet_hosts=jetson", ok=False)
    site.declare(edgefleet_hosts="jetsons")
    assert "1 host: 1 current" in site.run("audit")
    assert [line.split()[0] for line in site.edgefleet("status").splitlines()] == ["Host", "orin"]
    assert "changed=0" in site.run("own.yml")
    busy = site.run("own.yml", "-e", '{"trt_engines_force": true, "rollout_busy_command": ["true"]}', ok=False)

    assert "it is busy" in busy and "onnx_sha256" not in busy
    with pytest.raises(BlockingIOError):
        listener.accept()


def test_validate_connects_to_nothing_and_tells_every_hosts_mistakes(tmp_path, listener):
    site = Site(tmp_path)
    models.tiny(tmp_path / "tiny.onnx")
    site.inventory.mkdir()
    (site.inventory / "hosts.yml").write_text(
        yaml.safe_dump({"all": {"hosts": dict.fromkeys("abc", address(listener))}})
    )
    served = {"name": "served", "url": f"http://127.0.0.1:{free_port()}/m.onnx", "sha256": "ab" * 32}
    site.declare(tensorrt_version="10.3", trt_engines_models=[tiny_model(precision="model"), served])

    passed = site.edgefleet("validate")
    site.declare("a", trt_engines_overrides={"tiny": {"shapes": {"y": "1x8"}}})
    site.declare("c", tensorrt_version="8.5")
    failed = site.run("validate", ok=False)

    assert passed.startswith("3 hosts: 3 unchecked") and re.search("served.* is not checked", passed)
    assert re.search(r"shapes names input.*\[a\]", failed) and re.search(r"tiny: .*8\.5.*\[c\]", failed)
    with pytest.raises(BlockingIOError):
        listener.accept()
