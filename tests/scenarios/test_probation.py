"""The application after a switch, the interface and the window, on virtual devices."""

import datetime

import onnx

from tests.site import STORE, tiny_model, wait_until
from tests.virtual_fleet import local_repository, models

# It lives for as many seconds as the live version says. When it is told to stop, it ends badly, as many do.
APPLICATION = f"""\
trap 'exit 1' TERM
sleep "$(cat {STORE}/current/tiny.files/lifetime || echo 100000)" &
wait
exit 3
"""


def add_application(site, restart="no"):
    unit = f"[Service]\nExecStart=/bin/sh /opt/app.sh\nRestart={restart}\n[Install]\nWantedBy=multi-user.target\n"
    for host in site.fleet.names:
        site.on(host, "tee", "/opt/app.sh", input=APPLICATION)
        site.on(host, "tee", "/etc/systemd/system/app.service", input=unit)
        site.on(host, "systemctl", "enable", "--now", "app")


def declare_version(site, number, lifetime=100_000, **variables):
    models.tiny(site.directory / "tiny.onnx", seed=number)
    (site.directory / "lifetime").write_text(str(lifetime))
    site.declare(trt_engines_models=[tiny_model(version=f"v{number}", files=["lifetime"])], **variables)


def lifetime_on(site, host):
    return int(site.on(host, "cat", f"{STORE}/current/tiny.files/lifetime"))


def test_a_version_that_kills_its_application_late_comes_off_its_canary_with_no_controller(make_site):
    site = make_site(**dict.fromkeys("abc", "orin-nano-jp6.2"))
    add_application(site)
    declare_version(
        site, 1, trt_engines_restart_services=["app"], trt_engines_health_timeout=2, trt_engines_probation=0
    )
    site.run()

    declare_version(site, 2, lifetime=25, trt_engines_probation="6m")
    assert "3 hosts: 2 waiting, 1 probation; 1 changed" in site.run()
    site.fleet.reset("a")
    assert lifetime_on(site, "a") == 25
    wait_until(lambda: lifetime_on(site, "a") != 25 and site.application_runs("a"))

    for _ in range(3):
        output = site.run(ok=False)
        assert "held (2): its canary a failed" in output and "app has crashed, and does not run" in output
    assert [site.built(host) for host in "abc"] == [["tiny"] * 2, ["tiny"], ["tiny"]]
    assert "failed on its canary a (health)" in site.edgefleet("log")


def test_an_application_that_dies_on_a_new_tensorrt_takes_the_packages_back(make_site):
    site = make_site(a="orin-nano-jp6.2")
    add_application(site)
    dies_on_the_new_one = "ls /usr/lib/aarch64-linux-gnu/libnvinfer.so.10.7* && sleep 3 && exit 4\n"
    site.on("a", "tee", "/opt/app.sh", input=dies_on_the_new_one + APPLICATION)
    declare_version(site, 1, trt_engines_stop_services=["app"], trt_engines_health_timeout=2, trt_engines_probation=0)
    site.run()
    before = site.live("a")

    local_repository("10.7", site.directory / "repository.deb")
    site.declare(tensorrt_version="10.7", tensorrt_source={"deb": "repository.deb"}, trt_engines_probation=10)
    assert "In its probation the application failed" in site.run("upgrade_tensorrt", ok=False)

    assert (site.facts("a")["tensorrt"]["version"], site.live("a")) == ("10.3.0.30", before)
    assert site.loads("a") and site.application_runs("a")


def test_by_default_a_crash_loop_is_taken_off_a_crash_is_unhealthy_and_a_stop_is_neither(make_site):
    site = make_site(a="orin-nano-jp6.2")
    add_application(site, restart="always")
    declare_version(site, 1, trt_engines_restart_services=["app"])
    assert "probation of 10 s" in site.run()
    assert site.statuses() == {"a": "current"}

    declare_version(site, 2, lifetime=1)
    assert "In its probation the application kept crashing" in site.run(ok=False)
    assert lifetime_on(site, "a") != 1 and site.application_runs("a")

    declare_version(site, 1)
    site.on("a", "systemctl", "stop", "app")
    assert site.on("a", "systemctl", "is-failed", "app") == "failed"
    assert "app is stopped" in site.run("audit")

    site.on("a", "systemctl", "start", "app")
    site.on("a", "sh", "-c", "kill -9 $(systemctl show --property=MainPID --value app)")
    assert "unhealthy (1): app has crashed" in site.run("audit", ok=False)
    assert 'edgefleet_host_status{host="a",status="unhealthy"} 1' in site.edgefleet("status", "--format", "prometheus")


def rename_the_output(path):
    model = onnx.load(path)
    model.graph.node[-1].output[0] = model.graph.output[0].name = "output0"
    onnx.save(model, path)


def test_another_interface_is_refused_before_any_device_is_touched(make_site):
    site = make_site(a="orin-nano-jp6.2")
    site.declare(trt_engines_models=[tiny_model()])
    site.run()
    rename_the_output(site.directory / "tiny.onnx")
    disk, log = site.disk("a"), site.log()
    assert "No device was changed" in site.run(ok=False)
    role = [{"include_role": {"name": "edgefleet.jetson.trt_engines"}}]
    assert "the output y is gone" in site.play(role, ok=False)
    assert (site.built("a"), site.log(), site.disk("a").count("\n")) == (["tiny"], log, disk.count("\n"))

    site.fleet.off("a")
    assert "give the model `interface: 2`" in site.run("validate", ok=False)
    site.declare(trt_engines_models=[tiny_model(interface=2)])
    site.run("validate")


def window(opens_in_hours):
    now = datetime.datetime.now(datetime.UTC)
    start, end = (now + datetime.timedelta(hours=opens_in_hours + hours) for hours in (0, 2))
    return {"from": f"{start:%H:%M}", "to": f"{end:%H:%M}", "zone": "UTC"}


def test_outside_its_window_a_host_receives_its_files_and_builds_if_that_stops_no_service(make_site):
    site = make_site(stops="orin-nano-jp6.2", restarts="orin-nano-jp6.2")
    site.fleet.fault("restarts", "clock-1970")
    site.add_application("stops")
    site.declare("stops", trt_engines_stop_services=["app"])
    closed = window(opens_in_hours=5)
    site.declare(trt_engines_models=[tiny_model()], trt_engines_probation=0, rollout_window=closed)

    assert f"{closed['from']} (UTC) [stops]" in site.run()
    assert site.statuses() == {"stops": "waiting", "restarts": "staged"}
    assert (site.built("stops"), site.on("stops", "wc", "-l", "/var/log/app-starts")[0]) == ([], "0")
    assert "; 0 bytes to send" in site.run("rebuild_engines", "--check")

    site.declare(rollout_window=window(opens_in_hours=-1))
    site.run()
    assert (site.statuses(), site.built("restarts")) == ({"stops": "current", "restarts": "current"}, ["tiny"])
