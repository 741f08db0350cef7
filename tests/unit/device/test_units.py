"""Every unit that we write, held against the real systemd-analyze. It loads units and starts nothing."""

import os
import re
import shutil
import subprocess

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent import boot_unit, launch
from ansible_collections.edgefleet.jetson.plugins.module_utils._board import clocks
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Options, Order
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.layout import Store
from ansible_collections.edgefleet.jetson.plugins.module_utils._system import systemd

STORE = Store("/var/lib/trt-engines")
RUN = "[Service]\nExecStart=/bin/true\n"
# systemd's own targets in outline, and a board's units as their owners show them.
SYSTEM = {
    "sysinit.target": "DefaultDependencies=no",
    "sockets.target": "DefaultDependencies=no",
    "shutdown.target": "DefaultDependencies=no",
    "basic.target": "DefaultDependencies=no\nRequires=sysinit.target\nAfter=sysinit.target sockets.target",
    "multi-user.target": "Requires=basic.target\nWants=sockets.target\nAfter=basic.target",
    "nvpower.service": "",
    "nvpmodel.service": "After=nvpower.service",
    "nvfancontrol.service": "After=nvpower.service",
    "jtop.service": "After=multi-user.target",
    "containerd.service": "",
    "docker.service": "After=containerd.service",
}


class Boot:
    def __init__(self, directory):
        self._directory = directory
        (directory / "multi-user.target.wants").mkdir()
        for name, text in SYSTEM.items():
            self.add(name, f"[Unit]\n{text}\n{RUN * name.endswith('.service')}")
        self.add(clocks.UNIT, clocks.UNIT_TEXT.replace("/usr/bin/jetson_clocks", "/bin/true"))

    def add(self, name, text):
        (self._directory / name).write_text(text)
        if not name.endswith(".target"):
            (self._directory / "multi-user.target.wants" / name).symlink_to(f"../{name}")

    def verify(self, *names, **environment):
        command = ["systemd-analyze", "verify", "--man=no", "--generators=no", *names]
        environment = {**os.environ, "SYSTEMD_UNIT_PATH": str(self._directory), **environment}
        done = subprocess.run(command, env=environment, cwd="/", capture_output=True, text=True)
        return done.stdout + done.stderr

    def complaints(self):
        return self.verify("multi-user.target", *(path.name for path in self._directory.glob("*.service")))

    def ordered_after(self, names):
        """What `systemctl show` would say, from systemd's own dump of those units."""
        dumps = self.verify("multi-user.target", *names, SYSTEMD_LOG_LEVEL="debug").split("-> Unit ")[1:]
        own = "".join(dump for dump in dumps if dump.partition(":")[0] in names)
        return set(re.findall(r"^\s+Before: (\S+)", own, re.MULTILINE))


@pytest.fixture
def boot(tmp_path, monkeypatch):
    if not shutil.which("systemd-analyze"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("systemd-analyze is not on PATH")
    boot = Boot(tmp_path)
    monkeypatch.setattr(systemd, "ordered_after", boot.ordered_after)
    return boot


@pytest.mark.parametrize(
    ("named", "ordering", "waits"),
    [
        ("robot", "After=network.target", "robot.service"),
        ("robot", "After=multi-user.target jtop.service", "robot.service"),
        ("robot", "After=trt-engines.service docker.service", "robot.service"),
        ("robot.socket", "", "robot.service"),
        ("robot", "Before=nvpmodel.service", ""),
        ("robot", "Before=containerd.service", ""),
        ("robot", "DefaultDependencies=no\nBefore=sysinit.target", ""),
        ("nvfancontrol", "", ""),
        ("containerd", "", ""),
    ],
)
def test_no_application_makes_a_cycle(boot, named, ordering, waits):
    boot.add("robot.service", f"[Unit]\n{ordering}\n{RUN}")
    if named.endswith(".socket"):
        boot.add(named, "[Socket]\nListenStream=/run/robot\n")
    text = boot_unit.unit_text(STORE, Options(stop_services=[named], trtexec=["docker", "run", "trtexec"]))
    boot.add(boot_unit.unit_name(STORE), text)
    assert f"\nBefore={waits}\n" in text
    assert boot.complaints() == ""


def test_a_cycle_would_be_seen(boot):
    boot.add("robot.service", f"[Unit]\nBefore=nvpmodel.service\n{RUN}")
    boot.add("trt-engines.service", boot_unit.unit_text(STORE, Options()).replace("Before=", "Before=robot.service"))
    assert "ordering cycle" in boot.complaints()


def test_the_clocks_wait_for_the_fan_and_a_jobs_own_unit_is_sound(boot):
    store = Store("/data/a+b@c/engines")
    settings = launch.job_properties(store, Order(Options(stop_services=["robot"])))
    boot.add("job.service", RUN + "\n".join(settings))
    boot.add(boot_unit.unit_name(store), boot_unit.unit_text(store, Options()))
    assert boot.complaints() == ""
    assert clocks.UNIT in boot.ordered_after(["nvfancontrol.service"])
