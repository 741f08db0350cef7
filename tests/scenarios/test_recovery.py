"""Resets, kills and bad boards, with real kills on the virtual fleet."""

import json
import tarfile

from tests.site import STORE, tiny_model, wait_until
from tests.virtual_fleet import ENGINE_MARKER

FP32 = [{"precision": "fp32", "optimization_level": 0}]
SECRET = "hunter2-the-token"


def own_model(site, host, **options):
    """A model of its own name makes the host a class of its own, so that a failure holds nobody."""
    site.declare(host, trt_engines_models=[tiny_model(host, **options)])


def test_a_weak_module_ends_with_an_engine_in_one_run(make_site):
    site = make_site(nx7="orin-nx-jp7.2", nano7="orin-nano-jp7.2", nx6="orin-nx-jp6.2")
    site.declare(trt_engines_models=[tiny_model(precision="fp16", fallbacks=FP32)], jetson_power_lock_clocks=True)
    site.declare("nx6", trt_engines_overrides={"tiny": {"optimization_level": 5}})
    site.fleet.fault("nx7", "weak-module=2.5")
    site.fleet.fault("nx6", "weak-module")

    output = site.run()

    assert site.attempts("nx7") == ["hard_reset", "ktm_assertion", "built"]
    assert site.attempts("nano7") == ["built"]
    assert site.attempts("nx6") == ["hard_reset", "built"]
    stamps = {host: site.fleet.engine_stamp(host, f"{STORE}/current/tiny.engine") for host in site.fleet.names}
    assert {host: (stamp["precision"], stamp["optimization_level"]) for host, stamp in stamps.items()} == {
        "nx7": ("fp32", 0),
        "nano7": ("fp16", 3),
        "nx6": ("fp16", 3),
    }
    facts = site.facts("nx7")
    engine = facts["engines"]["tiny"]
    assert (facts["status"], facts["device"]["clocks_locked"]) == ("current", True)
    assert (engine["degraded"], engine["precision"]) == (True, "fp32")
    reset = engine["attempts"][0]["reset"]
    assert reset["reason"] == "BCCPLEXWDT"
    assert reset["seconds_into_build"] == reset["samples"][-1]["seconds"] >= 1
    assert reset["peaks"]["power_mw"] == max(sample["power_mw"] for sample in reset["samples"])
    assert "degraded (2): tiny [nx7, nx6]" in output
    assert site.builds("nx7")[0]["oom_score_adj"] == 1000

    assert "3 hosts: 3 current; 0 changed" in site.run()
    assert len(site.builds("nx7")) == 3


def test_without_a_fallback_it_fails_with_the_story_and_is_not_reset_again(make_site):
    site = make_site(nx="orin-nx-jp7.2")
    site.declare(trt_engines_models=[tiny_model()])
    site.run()
    before = site.live("nx")
    site.declare(trt_engines_models=[tiny_model(precision="fp16", environment={"TOKEN": SECRET})])
    site.fleet.fault("nx", "weak-module")

    for _ in range(2):
        output = " ".join(site.run("rebuild_engines", "-vvv", ok=False).split())
        assert "failed, hard_reset (1): nx" in output
        assert "hard_reset (BCCPLEXWDT" in output
        assert "no aux streams, workspace 1904 MiB: ktm_assertion" in output.replace("1905", "1904")
        assert "fallbacks: [{precision: fp32, optimization_level: 0}]" in output
        assert SECRET not in output
        assert (site.fleet.boots("nx"), site.live("nx")) == (2, before)
    assert "TOKEN" in site.builds("nx")[-1]["environment"]
    assert SECRET not in json.dumps(site.facts("nx"))

    site.on("nx", "tee", f"{STORE}/private/logs/echo.log", input=f"a plugin printed {SECRET}")
    site.run("collect_diagnostics")
    with tarfile.open(site.directory / "diagnostics" / "nx.tar.gz") as archive:
        files = {each.name.removeprefix("diagnostics/"): archive.extractfile(each).read() for each in archive}
    assert {"board.json", "packages.txt", "nvpmodel.txt", "dmesg.txt", "previous-boot.txt"} <= set(files)
    assert b"BCCPLEXWDT" in files["attempts.json"]
    assert b"--saveEngine" in files["attempts.json"]
    assert any(b"KTM assertion" in content for name, content in files.items() if name.startswith("logs/"))
    assert files["logs/echo.log"] == b"a plugin printed ********"
    assert not any(ENGINE_MARKER in content or SECRET.encode() in content for content in files.values())

    site.declare(trt_engines_max_resets=1)
    builds = len(site.builds("nx"))
    assert "1 quarantined" in site.run(ok=False)
    assert len(site.builds("nx")) == builds

    site.fleet.fault("nx", "none")
    site.run("rebuild_engines", "-e", "trt_engines_retry=true")
    facts = site.facts("nx")
    assert (facts["resets"], facts["engines"]["tiny"]["precision"]) == (0, "fp16")


def test_each_trouble_on_a_board_has_its_own_outcome(make_site):
    faults = {
        "oom": "oom-kill=600",
        "cramped": "needs-workspace=3000",
        "hung": "hung-build",
        "full": "disk-full=20",
        "hot": "hot",
        "loaded": "gpu-busy",
        "epoch": "clock-1970",
        "broken": "build-fails",
    }
    site = make_site(**{**dict.fromkeys(faults, "orin-nano-jp6.2"), "cramped": "thor-jp7.1"})
    for host, fault in faults.items():
        own_model(site, host)
        site.fleet.fault(host, fault)
    site.declare("hung", trt_engines_build_timeout=3)
    site.declare("hot", trt_engines_cooldown_timeout=1)

    output = site.run(ok=False)

    causes = {host: (site.facts(host)["failure"] or {}).get("cause") for host in faults}
    assert causes == {
        **dict.fromkeys(("oom", "cramped", "loaded", "epoch")),
        "hung": "timeout",
        "full": "disk_full",
        "hot": "too_hot",
        "broken": "builder_error",
    }
    assert site.attempts("oom", "oom") == ["out_of_memory", "built"]
    assert site.attempts("cramped", "cramped") == ["workspace_too_small", "built"]
    assert "trtexec" not in site.on("hung", "sh", "-c", "cat /proc/[0-9]*/cmdline | tr '\\0' ' '", check=False)
    assert not site.builds("full")
    assert not site.builds("hot")
    assert "The GPU is already under load" in output
    assert "[E] Error[" in output
    assert site.on("epoch", "date", "+%Y") == "1970"
    assert site.facts("epoch")["last_seen"] > "2020"

    site.fleet.fault("full", "disk-full")
    assert "disk_full" in site.run("rebuild_engines", "-l", "full,epoch", ok=False)
    site.fleet.fault("full", "none")
    assert "2 current; 1 changed" in site.run("rebuild_engines", "-l", "full,epoch")


def test_interruptions_are_told_apart_and_ridden_out(make_site):
    hosts = ("cut", "shutdown", "unplugged", "twice", "killed")
    site = make_site(**dict.fromkeys(hosts, "orin-nx-jp6.2"))
    for host in hosts:
        own_model(site, host)
        site.fleet.fault(host, "slow-build=12")
    # Its shutdown takes a while, during which SSH still answers and no job can be started.
    lingering = ["--property=ExecStopPost=/bin/sleep 8", "sleep", "600"]
    site.on("shutdown", "systemd-run", "--unit=lingering", *lingering)
    site.add_application("killed")
    site.declare("killed", trt_engines_stop_services=["app"])
    site.declare("unplugged", trt_engines_build_power_mode="MAXN_SUPER", jetson_power_lock_clocks="build")
    fleet, run = site.fleet, site.start()

    def kill_worker(host):
        assert not site.application_runs(host)
        site.on(host, "pkill", "-KILL", "-f", "worker.pyz job")

    def unplug_in_the_faster_mode(host):
        assert "MAXN_SUPER" in site.on(host, "nvpmodel", "-q")
        fleet.reset(host)

    waiting = [
        ("cut", 1, lambda host: fleet.fault(host, "link-cut=8")),
        ("shutdown", 1, lambda host: site.on(host, "reboot", check=False)),
        ("unplugged", 1, unplug_in_the_faster_mode),
        ("twice", 1, fleet.reset),
        ("twice", 2, fleet.reset),
        ("killed", 1, kill_worker),
    ]

    def interrupt():
        for step in [step for step in waiting if len(site.builds(step[0])) >= step[1]]:
            waiting.remove(step)
            step[2](step[0])
        return not waiting or run.poll() is not None

    wait_until(interrupt)
    site.finish(run)

    assert {host: site.attempts(host, host) for host in hosts} == {
        "cut": ["built"],
        "shutdown": ["shutdown", "built"],
        "unplugged": ["power_loss", "built"],
        "twice": ["power_loss", "hard_reset", "built"],
        "killed": ["killed", "built"],
    }
    assert [host for host in hosts if site.facts(host)["engines"][host]["degraded"]] == ["twice"]
    assert site.application_runs("killed")
    device = site.facts("unplugged")["device"]
    assert (device["power_mode"], device["clocks_locked"]) == ("40W", False)
    timed = fleet.calls("unplugged", "trtexec")[-1]
    switches = [call for call in fleet.calls("unplugged", "nvpmodel") if "-m" in call["argv"]]
    locks = [call for call in fleet.calls("unplugged", "jetson_clocks") if call["start"] < timed["start"]]
    assert switches[-1]["end"] < timed["start"]
    assert locks[-1]["argv"][1:] == []
