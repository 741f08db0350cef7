"""An earlier release builds a fleet, and today's code takes it over."""

import os
import signal

from tests.site import STORE, tiny_model, wait_until
from tests.virtual_fleet import models

WORKER = f"{STORE}/private/worker.pyz"


def runs(site, host):
    return [call["argv"] for call in site.fleet.calls(host, "trtexec") if "--loadEngine" in " ".join(call["argv"])]


def lost(new, old, place=""):
    """What the old facts say, and the new ones no longer do."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return {} if new == old else {place: (old, new)}
    found = {}
    for name in old.keys() - {"last_seen"}:
        found |= lost(new.get(name, "absent"), old[name], f"{place}.{name}")
    return found


def boot(site, host):
    site.fleet.reset(host)
    wait_until(lambda: site.on(host, "systemctl", "is-active", "trt-engines", check=False) == "active")


def test_its_engines_stay_and_a_checked_one_is_tested_once(make_site, first_release):
    site = make_site(ten="orin-nano-jp6.2", eleven="agx-orin-jp7.2.2")
    checked = tiny_model("checked", precision="fp16", check=True)
    site.declare(trt_engines_models=[checked, tiny_model(precision="fp16")], trt_engines_self_repair=True)
    with first_release(site):
        site.run()
    before = {host: (site.facts(host), len(runs(site, host))) for host in site.fleet.names}

    site.run()
    assert "2 current; 0 changed" in site.run()

    for host, (facts, count) in before.items():
        assert "not_checked" not in facts["engines"].pop("checked")["check"]
        assert lost(site.facts(host), facts) == {}
        assert site.built(host) == ["checked", "tiny"]
        assert ["checked" in argv[1] for argv in runs(site, host)[count:]] == [True]
        assert site.facts(host)["engines"]["checked"]["check"]["not_checked"] == {}


def test_its_releases_resets_and_rejections_are_kept_and_can_be_rolled_back(make_site, first_release):
    site = make_site(back="orin-nano-jp6.2", rejected="orin-nx-jp6.2", weak="orin-nano-jp7.2")
    models.tiny(site.directory / "second.onnx", seed=1)
    site.declare(trt_engines_models=[tiny_model(publish=["/opt/app/tiny.engine"])])
    site.declare("weak", trt_engines_host_overrides={"tiny": {"optimization_level": 5}})
    site.fleet.fault("weak", "weak-module")
    site.fleet.fault("weak", "slow-build=3")
    with first_release(site):
        site.run()
        first = site.live("back")
        site.declare("back", trt_engines_overrides={"tiny": {"onnx": "second.onnx"}})
        site.declare("rejected", trt_engines_overrides={"tiny": {"onnx": "second.onnx"}})
        site.run()
        site.run("rollback", "-l", "rejected")
        site.run()
    before = {host: (site.facts(host), site.built(host)) for host in site.fleet.names}
    assert (before["weak"][0]["resets"], before["rejected"][0]["status"]) == (1, "stale")

    assert "2 current, 1 stale; 0 changed" in site.run()
    differences = {host: sorted(lost(site.facts(host), facts)) for host, (facts, _) in before.items()}
    # Its engine is now held against the version that is declared, although that is rejected.
    judged = [".engines.tiny.attempts", ".engines.tiny.stale_reasons", ".engines.tiny.state", ".reasons"]
    assert differences == {"back": [], "rejected": judged, "weak": []}
    assert "was rolled back and stays rejected" in site.facts("rejected")["reasons"][0]

    assert "Name a target with --to" in site.run("rollback", ok=False)
    site.run("rollback", "-l", "back")
    assert site.live("back") == site.digest("back", "/opt/app/tiny.engine") == first
    assert all(site.built(host) == built for host, (_, built) in before.items())

    site.run("rebuild_engines", "-l", "rejected,weak", "-e", "trt_engines_force=true")
    assert site.attempts("weak") == ["hard_reset", "built"]
    assert site.fleet.boots("weak") == 2
    site.run("rebuild_engines", "-l", "rejected", "-e", "trt_engines_retry=true")
    assert site.facts("rejected")["release"] == "000003"


def test_a_job_that_it_left_half_done_is_finished(make_site, first_release):
    site = make_site(cut="orin-nano-jp6.2", running="orin-nx-jp6.2")
    site.declare(trt_engines_models=[tiny_model("done"), tiny_model()], trt_engines_stop_services=["app"])
    for host in site.fleet.names:
        site.add_application(host)
        site.fleet.fault(host, "slow-build=4")
    with first_release(site):
        run = site.start()
    waiting = set(site.fleet.names)
    while waiting:
        wait_until(lambda: any(len(site.builds(host)) == 2 for host in waiting))
        for host in [host for host in waiting if len(site.builds(host)) == 2]:
            site.on(host, "pkill", "-STOP", "-f", "saveEngine")
            waiting.remove(host)
    os.killpg(run.pid, signal.SIGINT)
    run.communicate()
    worker = site.digest("cut", WORKER)
    boot(site, "cut")

    run = site.start()
    site.await_line(run, "waiting for another job")
    site.on("running", "pkill", "-CONT", "-f", "saveEngine")
    site.finish(run)

    assert (site.built("cut"), site.built("running")) == (["done", "tiny", "tiny"], ["done", "tiny"])
    assert all(site.loads(host) and site.application_runs(host) for host in site.fleet.names)
    assert site.digest("cut", WORKER) != worker


def test_its_boot_unit_worker_and_references_still_repair(make_site, first_release):
    site = make_site(untouched="orin-nano-jp6.2", renewed="orin-nano-jp6.2")
    site.declare(trt_engines_models=[tiny_model("old", precision="fp16", check=True)], trt_engines_self_repair=True)
    with first_release(site):
        site.run()
    site.declare(trt_engines_models=[])
    site.declare("renewed", trt_engines_models=[tiny_model()])
    assert "1 current; 1 changed" in site.run("rebuild_engines", "-l", "renewed")
    assert site.digest("untouched", WORKER) != site.digest("renewed", WORKER)

    for host in site.fleet.names:
        site.fleet.install_tensorrt(host, "10.7")
        boot(site, host)

    output = site.run()
    assert "2 current; 1 changed" in output  # the untouched one gets today's boot unit
    assert "built" not in output
    assert "2 current; 0 changed" in site.run()
    for host in site.fleet.names:
        assert site.loads(host, "old")
        assert [
            0 < each < 0.01 for each in site.facts(host)["engines"]["old"]["check"]["relative_errors"].values()
        ] == [True]


def test_a_fleet_is_taken_over_in_the_middle_of_a_ring_and_after_a_rollback(make_site, last_release_with_no_log):
    model_of = {"ring1": "a", "ring2": "a", "undone1": "b", "undone2": "b"}
    site = make_site(**dict.fromkeys(model_of, "orin-nano-jp6.2"))
    models.tiny(site.directory / "second.onnx", seed=1)
    site.declare(trt_engines_restart_services=["app"], rollout_waves=["100%"])

    def declare(version, onnx):
        for host, name in model_of.items():
            site.declare(host, trt_engines_models=[tiny_model(name, onnx, version=version)])

    def builds_and_starts():
        return {host: (site.built(host), site.on(host, "cat", "/var/log/app-starts")) for host in model_of}

    def versions():
        return [site.facts(host)["engines"][name]["version"] for host, name in model_of.items()]

    for host in model_of:
        site.add_application(host)
    with last_release_with_no_log(site):
        declare("v1", "tiny.onnx")
        site.run()
        declare("v2", "second.onnx")
        site.run("rebuild_engines", "-e", "rollout_stop_after=1")
        site.run("rollback", "-l", "undone*")
    assert versions() == ["v2", "v1", "v1", "v1"]
    before, histories = builds_and_starts(), {host: site.facts(host)["history"] for host in model_of}

    assert "; 0 changed" in site.run("rebuild_engines", "-e", "rollout_stop_after=1")
    assert site.statuses() == {"ring1": "current", "ring2": "waiting", "undone1": "stale", "undone2": "stale"}
    assert builds_and_starts() == before
    assert {host: site.facts(host)["history"] for host in model_of} == histories

    assert "; 1 changed" in site.run()
    assert versions() == ["v2", "v2", "v1", "v1"]

    assert "; 2 changed" in site.run("rollback", "-l", "ring*")
    assert versions() == ["v1", "v1", "v1", "v1"]
    assert [len(site.builds(host)) for host in model_of] == [2, 2, 2, 1]
