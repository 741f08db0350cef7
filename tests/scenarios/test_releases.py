"""Going live, and coming back."""

import datetime
import json
import shutil

from tests.site import STORE, tiny_model, wait_until
from tests.virtual_fleet import models

COPY = "/opt/app/models/tiny.plan"


def release(site, number, **options):
    models.tiny(site.directory / "tiny.onnx", seed=number)
    site.declare(trt_engines_models=[tiny_model(version=f"v{number}", **options)])


def running(site):
    return [site.facts(host)["engines"]["tiny"]["version"] for host in site.fleet.names]


def test_a_bad_health_check_and_a_rollback_on_a_full_disk_leave_the_earlier_engines_live(make_site):
    site = make_site(login="operator", orin="orin-nano-jp6.2")
    site.add_application("orin")
    site.on("orin", "install", "-D", "/etc/hostname", COPY)
    release(site, 1, publish=[COPY])
    site.declare(
        trt_engines_stop_services=["app"],
        trt_engines_restart_services=["app"],
        trt_engines_health_command=["sh", "-c", f"test ! -e /opt/unwell || readlink {STORE}/current | grep 000001"],
        trt_engines_health_timeout=1,
        trt_engines_probation=0,
    )
    assert f"{COPY} was not ours; it is kept as tiny.plan.displaced-1" in site.run()
    first = site.live("orin")
    assert site.digest("orin", f"{COPY}.displaced-1") == site.digest("orin", "/etc/hostname")
    site.on("orin", "runuser", "-u", "operator", "--", "cmp", COPY, f"{STORE}/current/tiny.engine")

    def assert_first_is_live():
        assert site.live("orin") == site.digest("orin", COPY) == first
        assert site.application_runs("orin")
        assert site.on("orin", "tail", "-1", "/var/log/app-starts") == "releases/000001"

    release(site, 2, publish=[COPY])
    site.on("orin", "touch", "/opt/unwell")
    assert "failed, health (1): orin" in site.run(ok=False)
    assert_first_is_live()
    assert "failed its health check and stays rejected" in site.run(ok=False)
    assert len(site.builds("orin")) == 2

    site.on("orin", "rm", "/opt/unwell")
    site.run("rebuild_engines", "-e", "trt_engines_retry=true")
    assert site.live("orin") == site.digest("orin", COPY) != first

    site.fleet.fault("orin", "disk-full=0")
    assert "1 changed" in site.run("rollback")
    assert_first_is_live()
    assert site.facts("orin")["history"][-1]["reason"] == "rollback"

    site.fleet.fault("orin", "none")
    site.fleet.install_tensorrt("orin", "10.7")
    to_v2 = ("-e", "{trt_engines_rollback_to: {tiny: v2}}")
    assert "tiny is invalid (TensorRT changed" in site.run("rollback", *to_v2, ok=False)


def test_audit_finds_drift_and_changes_nothing(make_site):
    site = make_site(orin="orin-nano-jp6.2")
    declared = [tiny_model(publish=[COPY]), tiny_model("second"), tiny_model("third")]
    site.declare(trt_engines_models=declared, jetson_power_mode="MAXN_SUPER", jetson_power_lock_clocks=True)
    site.run()
    assert "1 host: 1 current" in site.run("audit")
    site.on("orin", "cp", "/etc/hostname", COPY)
    site.on("orin", "dd", "if=/dev/zero", f"of={STORE}/current/second.engine", "bs=1", "count=8", "conv=notrunc")
    site.on("orin", "nvpmodel", "-m", "0")
    before = site.disk("orin")

    output = site.run("audit", ok=False)

    assert site.disk("orin") == before
    assert "the power mode is 15W, not MAXN_SUPER" in output
    assert f"tiny: the copy {COPY} is missing or was overwritten" in output
    assert "second: the engine file is damaged or was overwritten" in output
    assert site.facts("orin")["engines"]["second"]["state"] == "invalid"

    site.declare(trt_engines_models=[declared[0], declared[1], {"name": "third", "state": "absent"}])
    site.run("rebuild_engines", "-e", "trt_engines_only=tiny,second")
    assert site.built("orin") == ["tiny", "second", "third", "second"]
    assert site.digest("orin", COPY) == site.live("orin")
    assert site.facts("orin")["device"]["clocks_locked"]
    assert site.loads("orin", "third")

    site.declare(trt_engines_models=[{"name": "third", "state": "absent"}], jetson_power_lock_clocks=False)
    site.run()
    assert sorted(site.facts("orin")["engines"]) == ["second", "tiny"]
    assert not site.facts("orin")["device"]["clocks_locked"]
    assert site.on("orin", "ls", f"{STORE}/releases").split() == ["000002", "000003"]


def test_activate_switches_the_files_too_and_restarts_an_application_that_builds_stop(make_site):
    site = make_site(orin="orin-nano-jp6.2")
    site.add_application("orin")
    site.declare(trt_engines_stop_services=["app"], trt_engines_health_command="test -s /opt/app/labels.txt")
    for number, arguments in ((1, ()), (2, ("-e", "trt_engines_stage=true"))):
        (site.directory / "labels.txt").write_text(f"v{number}")
        release(site, number, files=[{"src": "labels.txt", "publish": ["/opt/app/labels.txt"]}])
        site.run("rebuild_engines", *arguments)
        assert site.on("orin", "cat", "/opt/app/labels.txt") == "v1"
    while_staged = datetime.datetime.now(datetime.UTC).isoformat()

    site.run("activate")

    assert (site.on("orin", "cat", "/opt/app/labels.txt"), len(site.builds("orin"))) == ("v2", 2)
    assert site.on("orin", "tail", "-1", "/var/log/app-starts") == site.on("orin", "readlink", f"{STORE}/current")
    assert [switch["reason"] for switch in site.facts("orin")["history"]] == ["rebuild", "activate"]
    [period] = json.loads(site.edgefleet("history", "--at", while_staged, "--json"))
    assert period["versions"] == {"tiny": "v1"}


def test_a_rollback_during_a_build_keeps_that_build_from_going_live(make_site):
    site = make_site(orin="orin-nano-jp6.2")
    site.fleet.fault("orin", "clock-1970")
    release(site, 1)
    site.run()
    assert site.facts("orin")["history"][-1]["time"] > "2020"

    release(site, 2)
    site.fleet.fault("orin", "slow-build=3600")  # so only the rollback can end this build
    building = site.start()
    wait_until(lambda: len(site.builds("orin")) == 2)
    site.run("rollback")

    assert "rolled back" in site.finish(building, ok=False)
    assert site.on("orin", "readlink", f"{STORE}/current") == "releases/000001"
    assert [switch["versions"] for switch in site.facts("orin")["history"]] == [{"tiny": "v1"}]


def test_a_host_outside_the_ring_is_kept_on_the_earlier_release_whose_file_is_gone(make_site):
    site = make_site(ring="orin-nano-jp6.2", waits="orin-nano-jp6.2")
    site.use_own_cache()
    release(site, 1, publish=[COPY])
    site.run()
    first = site.facts("waits")["engines"]["tiny"]["onnx_sha256"]
    release(site, 2, publish=[COPY])
    site.declare(rollout_stop_after=1)

    site.on("waits", "rm", COPY, f"{STORE}/current/tiny.engine")
    site.run()
    assert (running(site), site.statuses()["waits"]) == (["v2", "v1"], "waiting")
    assert site.digest("waits", COPY) == site.live("waits")

    site.on("waits", "rm", "-r", STORE, COPY)  # as a reflash leaves it
    site.on("ring", "rm", f"{STORE}/private/files/{first}")  # the virtual disks lie inside the project
    cached = site.directory / "cache" / "files" / first
    shutil.move(cached, site.directory.parent)
    assert f"tiny.onnx (sha256 {first}) is neither in the project nor in the cache" in site.run(ok=False)
    assert site.facts("waits")["failure"]["cause"] == "missing_file"

    shutil.move(site.directory.parent / first, cached)
    site.run()
    assert (running(site), site.statuses()["waits"]) == (["v2", "v1"], "waiting")
    assert site.loads("waits") and site.digest("waits", COPY) == site.live("waits")


def test_what_the_role_made_live_is_entered_in_the_log_and_the_role_obeys_a_rollback(make_site):
    site = make_site(orin="orin-nano-jp6.2")
    role = [{"ansible.builtin.include_role": {"name": "edgefleet.jetson.trt_engines"}}]
    site.declare(trt_engines_overrides_site={"tiny": {"publish": [COPY]}})
    site.declare(trt_engines_overrides_hardware={"tiny": {"precision": "{{ 'fp' ~ 16 }}"}})
    release(site, 1)
    site.run()

    release(site, 2)
    site.play(role)
    assert "1 current; 0 changed" in site.run()
    entered = site.rollouts()[-1]
    assert (entered["purpose"], entered["shares"][0]["release"]["models"]["tiny"]["version"]) == ("own play", "v2")

    site.run("rollback")
    assert "tiny v2 was rolled back" in site.play(role)
    assert running(site) == ["v1"]

    site.play(role, "-e", "trt_engines_retry=true")
    assert (running(site), site.facts("orin")["engines"]["tiny"]["precision"]) == (["v2"], "fp16")
    assert site.digest("orin", COPY) == site.live("orin")
    assert "1 current; 0 changed" in site.run()
