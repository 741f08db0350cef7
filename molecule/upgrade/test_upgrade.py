import itertools

from tests.site import STORE

TROUBLE = {"nano1": "build-fails=10.7", "nx1": "kernel-dependency", "nx2": "old-packages-gone"}


def installed(site, host):
    return site.on(host, "dpkg-query", "-W", "-f", "${Version}", "libnvinfer-bin").split("-")[0]


def outage(site, host):
    """When the application was last stopped, and when it was back."""
    calls = site.fleet.calls(host, "systemctl")
    return [max(call["start"] for call in calls if {verb, "app"} <= set(call["argv"])) for verb in ("stop", "start")]


def test_an_upgrade_is_refused_beforehand_or_goes_back(site):
    site.declare(tensorrt_version="10.7")
    site.declare("seven", tensorrt_version="11", trt_engines_overrides={"tiny": {"tactic_sources": ["+CUDNN"]}})
    for host, fault in TROUBLE.items():
        site.fleet.fault(host, fault)
    hosts = [*TROUBLE, "seven"]
    before = {host: (installed(site, host), site.live(host)) for host in hosts}

    site.run("upgrade_tensorrt", "-l", ",".join(hosts), ok=False)

    assert {host: site.facts(host)["failure"]["cause"] for host in hosts} == {
        "nano1": "builder_error",
        "nx1": "touches_kernel",
        "nx2": "no_way_back",
        "seven": "bad_option",
    }
    assert {host: (installed(site, host), site.live(host)) for host in hosts} == before
    assert all(site.loads(host) and site.application_runs(host) for host in hosts)
    assert [len(site.builds(host)) for host in hosts] == [2, 1, 1, 1]


def test_a_mixed_fleet_is_upgraded_canaries_first_and_wave_by_wave(site):
    for host in TROUBLE:
        site.fleet.fault(host, "none")
    site.declare("seven", trt_engines_overrides={})
    site.declare(rollout_waves=[2, 3], rollout_max_in_flight=3, rollout_canaries=["nx3"])
    hosts = list(site.fleet.names)
    before = {host: len(site.builds(host)) for host in hosts}

    assert "8 hosts: 8 current; 8 changed" in site.run("upgrade_tensorrt")

    assert all(len(site.builds(host)) == before[host] + 1 for host in hosts)
    assert {installed(site, host)[:4] for host in hosts} == {"10.7", "11.4"}
    assert all(site.loads(host) and site.application_runs(host) for host in hosts)
    assert site.fleet.engine_stamp("seven", f"{STORE}/current/tiny.engine")["precision"] == "fp16"
    assert "libnvinfer11" in site.on("seven", "apt-mark", "showhold")
    spans = {host: outage(site, host) for host in hosts}
    # nano1 failed before, so it is not its class's canary, and goes last with the others that did.
    waves = [["nano2", "nx3", "seven"], ["nano3", "nano4"], ["nano1", "nx1", "nx2"]]
    for earlier, later in itertools.pairwise(waves):
        assert max(spans[host][1] for host in earlier) < min(spans[host][0] for host in later)
    assert "0 changed" in site.run("upgrade_tensorrt")
