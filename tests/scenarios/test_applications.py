"""The application's files, a second store, and the way out of service."""

import json

from tests import networks
from tests.site import STORE, tiny_model

COPY = "/opt/yolo/best.engine"


def test_a_copy_for_ultralytics_is_verified_and_read_and_uninstall_leaves_the_device_as_it_was(make_site):
    site = make_site(orin="orin-nano-jp6.2")
    networks.yolo(site.directory / "yolo.onnx")
    site.on("orin", "install", "-D", "/dev/stdin", COPY, input="their own")
    entry = {"path": COPY, "format": "ultralytics", "owner": "operator", "group": "video", "mode": "0640"}
    site.declare(trt_engines_models=[{"name": "pose", "onnx": "yolo.onnx", "version": "v1", "publish": [entry]}])
    site.declare(jetson_power_lock_clocks=True, trt_engines_self_repair=True, trt_engines_metrics_file="/opt/m.prom")

    site.run("provision")

    assert site.on("orin", "stat", "-c", "%U %G %a", COPY) == "operator video 640"
    tasks = [
        {"edgefleet.jetson.trt_engine_info": {"path": COPY}, "register": "found"},
        {
            "ansible.builtin.assert": {
                "that": "found.engines[0].managed and found.engines[0].metadata.kpt_shape == [17, 3]"
            }
        },
    ]
    site.play(tasks)
    site.on("orin", "chown", "root", COPY)
    assert "has another owner or mode" in site.run("audit", ok=False)

    before = site.disk("orin")
    assert "needs -l" in site.run("uninstall", ok=False)
    plan = site.edgefleet("uninstall", "-l", "orin", "--check")
    assert site.disk("orin") == before
    for step in (
        "trt-engines.service",
        "release the clocks",
        "release the holds",
        f"back as {COPY}",
        "pose v1 is live",
    ):
        assert step in plan
    site.on("orin", "touch", "/run/mission")
    assert "busy (1)" in site.edgefleet(
        "uninstall", "-l", "orin", "-e", '{"rollout_busy_command": "ls /run/mission"}', ok=False
    )

    assert "1 uninstalled; 1 changed" in site.edgefleet("uninstall", "-l", "orin")

    assert site.on("orin", "cat", COPY) == "their own"
    assert site.on("orin", "find", STORE, "/opt/yolo", "/opt/m.prom", check=False).split() == ["/opt/yolo", COPY]
    assert site.on("orin", "find", "/etc/systemd", "-name", "trt-*", "-o", "-name", "edgefleet-*") == ""
    assert site.on("orin", "apt-mark", "showhold") == ""
    assert (
        len(set(site.on("orin", "sh", "-c", "cat /sys/devices/system/cpu/cpu0/cpufreq/scaling_m??_freq").split())) == 2
    )
    assert [each["reason"] for each in json.loads(site.edgefleet("history", "--json"))] == ["rebuild", "uninstall"]
    assert (site.facts("orin")["status"], site.facts("orin")["engines"]) == ("uninstalled", {})
    assert "1 uninstalled; 0 changed" in site.edgefleet("uninstall", "-l", "orin")


def test_two_stores_on_one_device_never_build_at_the_same_time(make_site):
    site = make_site(orin="orin-nano-jp6.2")
    hosts = site.inventory / "00-hosts.yml"
    hosts.write_text(hosts.read_text() + hosts.read_text().partition("hosts:\n")[2].replace('"orin"', "orin-container"))
    site.declare(trt_engines_models=[tiny_model()])
    site.declare(
        "orin-container", trt_engines_root=f"{STORE}-container", trt_engines_overrides={"tiny": {"tf32": False}}
    )
    site.fleet.fault("orin", "slow-build=4")

    output = site.run()

    first, second = sorted(site.builds("orin"), key=lambda call: call["start"])
    assert first["end"] < second["start"]
    assert "waiting for the build of another store" in output
    assert site.facts("orin-container")["engines"]["tiny"]["path"] == f"{STORE}-container/current/tiny.engine"
