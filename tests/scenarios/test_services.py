"""The application's units, and what a unit of ours sees of the board."""

from tests.site import STORE, tiny_model, wait_until
from tests.virtual_fleet import models

ENABLED = "[Install]\nWantedBy=multi-user.target\n"
SLEEPS = "[Service]\nExecStart=/bin/sleep 100000\n"


def add_unit(site, host, name, text):
    site.on(host, "tee", f"/etc/systemd/system/{name}.service", input=text + ENABLED)
    site.on(host, "systemctl", "enable", name)
    site.on(host, "systemctl", "start", "--no-block", name)


def states(site, host, *units):
    return site.on(host, "systemctl", "is-active", *units, check=False).split()


def test_every_unit_that_ran_before_runs_afterwards(make_site):
    site = make_site(needed="orin-nano-jp6.2", fragile="orin-nx-jp6.2")
    site.add_application("needed")
    add_unit(site, "needed", "planner", f"[Unit]\nRequires=app.service\n{SLEEPS}")
    add_unit(site, "needed", "motors", f"[Unit]\nBindsTo=planner.service\n{SLEEPS}")
    add_unit(site, "needed", "parked", f"[Unit]\nPartOf=app.service\n{SLEEPS}")
    site.on("needed", "systemctl", "stop", "parked")
    # It waits to be restarted, and would take the GPU in the middle of a build.
    noting = f"ExecStart=/bin/sh -c 'readlink {STORE}/current >> /opt/pausing || exit 1; exec sleep 100000'\n"
    add_unit(site, "needed", "pausing", f"[Service]\n{noting}Restart=always\nRestartSec=1h\n")
    site.declare("needed", trt_engines_stop_services=["app", "pausing"])
    # It lives on the first release alone, and has two starts an hour.
    lives = f"ExecStart=/bin/sh -c 'readlink {STORE}/current | grep -v 01$$ && exit 1; exec sleep 100000'\n"
    limit = "[Unit]\nStartLimitIntervalSec=1h\nStartLimitBurst=2\n"
    add_unit(site, "fragile", "app", f"{limit}[Service]\n{lives}Restart=always\n")
    health = ["sh", "-c", "sleep 1; systemctl is-active app"]
    site.declare("fragile", trt_engines_stop_services=["app"], trt_engines_health_command=health)
    site.declare(trt_engines_models=[tiny_model()], trt_engines_health_timeout=2, trt_engines_probation=0)

    site.run()
    assert states(site, "needed", "app", "planner", "motors", "parked") == ["active"] * 3 + ["inactive"]
    assert site.on("needed", "cat", "/opt/pausing") == "releases/000001"

    models.tiny(site.directory / "tiny.onnx", seed=2)
    site.run("rebuild_engines", "-l", "fragile", ok=False)
    assert site.facts("fragile")["failure"]["cause"] == "health"
    assert site.application_runs("fragile")

    site.declare("fragile", trt_engines_health_command=[])
    models.tiny(site.directory / "tiny.onnx", seed=3)
    site.start("rebuild_engines", "-l", "fragile").communicate()  # it may see the crash, or not yet
    wait_until(lambda: states(site, "fragile", "app") == ["failed"])
    site.run("rollback", "-l", "fragile")
    assert site.application_runs("fragile")


def test_our_units_see_the_tensorrt_of_a_login_and_wait_for_the_gpu(make_site):
    site = make_site("operator", tarball="orin-nano-jp6.2", late="orin-nano-jp7.2")
    site.fleet.fault("tarball", "swapped-library=10.7")
    site.on("tarball", "mkdir", "/opt/lib")
    site.on("tarball", "cp", "-L", "/usr/lib/aarch64-linux-gnu/libnvinfer.so.10", "/opt/lib")
    site.fleet.fault("tarball", "none")
    site.on("tarball", "tee", "-a", "/etc/environment", input='LD_LIBRARY_PATH="/opt/lib"\n')
    site.declare(trt_engines_models=[tiny_model()], trt_engines_self_repair=True, jetson_power_lock_clocks=True)

    site.run()
    assert site.statuses() == {"tarball": "current", "late": "current"}
    assert site.fleet.engine_stamp("tarball", f"{STORE}/current/tiny.engine")["version"].startswith("10.7")

    site.fleet.fault("late", "late-gpu-driver")
    site.on("late", "truncate", "--size=0", f"{STORE}/current/tiny.engine")
    for host in site.fleet.names:
        site.fleet.reset(host)
    for host in site.fleet.names:
        wait_until(lambda host=host: states(site, host, "trt-engines") in (["active"], ["failed"]))
    assert states(site, "late", "edgefleet-clocks") == ["active"]
    assert site.loads("late")
    assert site.built("tarball") == ["tiny"]
