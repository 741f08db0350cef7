"""Going live, and coming back."""

from tests.site import STORE, tiny_model, wait_until
from tests.virtual_fleet import models

COPY = "/opt/app/models/tiny.plan"


def test_a_bad_health_check_and_a_rollback_leave_the_earlier_engines_live(make_site):
    site = make_site(login="operator", sick="orin-nano-jp6.2", sound="orin-nx-jp6.2")
    for host in site.fleet.names:
        site.add_application(host)
        site.on(host, "install", "-D", "/etc/hostname", COPY)
    site.declare(
        trt_engines_models=[tiny_model(publish=[COPY])],
        trt_engines_stop_services=["app"],
        trt_engines_restart_services=["app"],
        trt_engines_health_command="test ! -e /opt/unwell",
        trt_engines_health_timeout=1,
    )
    assert f"{COPY} was not ours; it is kept as tiny.plan.displaced-1" in site.run()
    first = {host: site.live(host) for host in site.fleet.names}
    assert site.on("sound", "readlink", f"{STORE}/current") == "releases/000001"
    assert site.digest("sound", f"{COPY}.displaced-1") == site.digest("sound", "/etc/hostname")
    site.on("sound", "runuser", "-u", "operator", "--", "cmp", COPY, f"{STORE}/current/tiny.engine")

    def assert_first_is_live(host):
        assert site.live(host) == site.digest(host, COPY) == first[host]
        assert site.application_runs(host)
        assert site.on(host, "tail", "-1", "/var/log/app-starts") == "releases/000001"

    models.tiny(site.directory / "tiny.onnx", seed=1)
    site.on("sick", "touch", "/opt/unwell")
    assert "failed, health (1): sick" in site.run(ok=False)
    assert_first_is_live("sick")
    assert site.live("sound") == site.digest("sound", COPY) != first["sound"]

    site.run("rollback", "-l", "sound")
    assert_first_is_live("sound")
    assert "0 changed" in site.run("rollback", "-l", "sound")

    output = site.run(ok=False)
    assert "was rolled back and stays rejected" in output
    assert "failed its health check and stays rejected" in output
    assert site.statuses() == {"sick": "failed", "sound": "stale"}
    for host in site.fleet.names:
        assert_first_is_live(host)
        assert len(site.builds(host)) == 2

    site.on("sick", "rm", "/opt/unwell")
    site.declare("sick", trt_engines_retry=True)
    site.declare("sound", trt_engines_overrides={"tiny": {"precision": "fp16"}})
    site.run()
    assert all(site.live(host) == site.digest(host, COPY) != first[host] for host in site.fleet.names)

    site.fleet.install_tensorrt("sound", "10.7")
    assert "tiny is invalid (TensorRT changed" in site.run("rollback", "-l", "sound", ok=False)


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


def release(site, number):
    models.tiny(site.directory / "tiny.onnx", seed=number)
    site.declare(trt_engines_models=[tiny_model(version=f"v{number}")])


def running(site):
    return [site.facts(host)["engines"]["tiny"]["version"] for host in site.fleet.names]


def test_a_rollback_obeys_the_waves_and_undoes_nothing_that_its_operator_did_not_see(make_site):
    site = make_site(one="orin-nano-jp6.2", two="orin-nano-jp6.2")
    site.declare(rollout_waves=[1], trt_engines_keep_releases=3)
    site.fleet.fault("two", "clock-1970")
    for number in (1, 2):
        release(site, number)
        site.run()
    assert site.facts("two")["history"][-1]["time"] >= site.facts("one")["history"][-1]["time"]

    release(site, 3)
    site.fleet.fault("one", "slow-build=3")
    building = site.start("rebuild_engines", "-l", "one")
    wait_until(lambda: len(site.builds("one")) == 3)
    site.on("one", "pkill", "-STOP", "-f", "saveEngine")
    undoing = site.start("rollback", "-l", "one")
    site.await_line(undoing, "waiting for another job")
    site.on("one", "pkill", "-CONT", "-f", "saveEngine")
    site.finish(building)
    assert "failed, changed_meanwhile (1): one" in site.finish(undoing, ok=False)

    assert "change (1): tiny v3 to v2 [one]" in site.run("rollback", "--check")
    assert "no host has a model 'tinny'" in site.run(
        "rollback", "-e", "{trt_engines_rollback_to: {tinny: v1}}", ok=False
    )
    output = site.run("rollback", "-e", "{trt_engines_rollback_to: {tiny: v1}}")
    assert ("[two] wave 1" in output, "[one] wave 2" in output, running(site)) == (True, True, ["v1", "v1"])

    release(site, 1)
    site.run()
    assert "2 current; 0 changed" in site.run("rollback")


def test_a_host_outside_the_ring_is_kept_whole_and_the_role_holds_back_and_merges_too(make_site):
    site = make_site(ring="orin-nano-jp6.2", waits="orin-nano-jp6.2")
    release(site, 1)
    site.declare(trt_engines_overrides_site={"tiny": {"publish": [COPY]}})
    site.declare(trt_engines_overrides_hardware={"tiny": {"precision": "{{ 'fp' ~ 16 }}"}})
    site.run()
    release(site, 2)
    site.declare(rollout_stop_after=1)
    assert "not_staged (1): ring" in site.run("activate", ok=False)
    assert site.statuses() == {"ring": "failed", "waits": "waiting"}
    site.on("waits", "rm", COPY, f"{STORE}/current/tiny.engine")

    site.run()
    assert (running(site), site.statuses()["waits"]) == (["v2", "v1"], "waiting")
    assert site.digest("waits", COPY) == site.live("waits")

    site.run("rollback")
    role = [{"ansible.builtin.include_role": {"name": "edgefleet.jetson.trt_engines"}}]
    site.play(role)
    assert running(site) == ["v1", "v1"]
    site.play(role, "-e", "trt_engines_retry=true")
    assert (running(site), site.facts("waits")["engines"]["tiny"]["precision"]) == (["v2", "v2"], "fp16")
    assert site.digest("waits", COPY) == site.live("waits")
