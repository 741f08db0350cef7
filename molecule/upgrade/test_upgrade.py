import hashlib

from tests.site import STORE
from tests.unit.parsers.server import serving
from tests.virtual_fleet import PROFILES, local_repository
from tests.virtual_fleet.repository import other_source

TROUBLE = {
    "nano1": "build-fails=10.7",
    "nx1": "kernel-dependency",
    "nx2": "old-packages-gone",
    "six": "build-fails=10.3",
}
METAPACKAGES = "nvidia-jetpack, nvidia-jetpack-dev, nvidia-jetpack-runtime, nvidia-tensorrt, nvidia-tensorrt-dev"


def installed(site, host):
    return site.on(host, "dpkg-query", "-W", "-f", "${Version}", "libnvinfer-bin").split("-")[0]


def system(site, host):
    commands = ("dpkg --list", "apt-mark showhold", "apt-mark showauto", "find /etc/apt /etc/ld.so.conf.d")
    return [site.on(host, *command.split()) for command in commands]


def test_the_plan_shows_what_apt_is_likely_to_remove(site):
    package = local_repository("10.7", site.directory / "files/repository.deb")
    site.declare(tensorrt_version="10.7", tensorrt_source={"deb": "files/repository.deb"})
    before = site.disk("nano1")
    plan = site.run("upgrade_tensorrt", "--check", "-l", "nano1")
    assert f"expect apt to remove {METAPACKAGES} [nano1]" in plan
    assert f"{package.stat().st_size:,} bytes to send" in plan
    assert site.disk("nano1") == before


def test_an_upgrade_is_refused_beforehand_or_goes_back(site):
    site.fleet.install_tensorrt("seven", "10.16")
    site.on("nano1", "apt-mark", "hold", "nvidia-cuda", "libnvinfer10")
    site.on("nano2", "apt-mark", "hold", "nvidia-jetpack")
    site.declare("seven", tensorrt_version="10.16")
    site.run("rebuild_engines", "-l", "seven")
    site.declare("seven", tensorrt_version="11", tensorrt_source={})
    site.declare("seven", trt_engines_overrides={"tiny": {"tactic_sources": ["+CUDNN"]}})
    site.declare("nx1", tensorrt_source={"apt": other_source(PROFILES["orin-nx-jp6.2"]).strip()})
    site.declare(
        "six", tensorrt_version="10.3", tensorrt_source={"apt": other_source(PROFILES["orin-nx-jp6.0"]).strip()}
    )
    site.declare("nx3", tensorrt_source={})
    for host, fault in TROUBLE.items():
        site.fleet.fault(host, fault)
    hosts = [*TROUBLE, "seven", "nx3", "nano2"]
    before = {host: (system(site, host), site.live(host)) for host in hosts}

    site.run("upgrade_tensorrt", "-l", ",".join(hosts), ok=False)

    assert {host: site.facts(host)["failure"]["cause"] for host in hosts} == {
        "nano1": "builder_error",
        "nx1": "touches_kernel",
        "nx2": "no_way_back",
        "six": "builder_error",
        "seven": "bad_option",
        "nx3": "tensorrt_version",
        "nano2": "removes_packages",
    }
    assert {host: (system(site, host), site.live(host)) for host in hosts} == before
    assert all(site.loads(host) and site.application_runs(host) for host in hosts)
    assert [len(site.builds(host)) for host in hosts] == [2, 1, 1, 2, 2, 1, 1]


def test_a_mixed_fleet_is_upgraded_in_one_run(site):
    hosts = ["nano1", "nx3", "six", "seven"]
    for host in hosts:
        site.fleet.fault(host, "none")
    site.declare("seven", trt_engines_overrides={})
    before = {host: len(site.builds(host)) for host in hosts}

    content = (site.directory / "files/repository.deb").read_bytes()
    with serving(content) as server:
        site.declare("nx3", tensorrt_source={"url": server.url, "sha256": hashlib.sha256(content).hexdigest()})
        output = site.run("upgrade_tensorrt", "-l", ",".join(hosts))

    assert "4 hosts: 4 current; 4 changed" in output
    assert f"warning (2): the upgrade removes {METAPACKAGES}" in output
    assert not any("Remv" in site.on(host, "apt-get", "-s", "autoremove") for host in hosts)
    assert "36.4.3-" in site.on("six", "dpkg-query", "-W", "nvidia-l4t-dla-compiler")
    assert all(len(site.builds(host)) == before[host] + 1 for host in hosts)
    assert [installed(site, host)[:4] for host in hosts] == ["10.7", "10.7", "10.3", "11.4"]
    assert all(site.loads(host) and site.application_runs(host) for host in hosts)
    assert site.fleet.engine_stamp("seven", f"{STORE}/current/tiny.engine")["precision"] == "fp16"
    assert "libnvinfer11" in site.on("seven", "apt-mark", "showhold")
    assert "0 changed" in site.run("upgrade_tensorrt", "-l", ",".join(hosts))


def test_what_came_from_a_local_repository_is_the_way_back_of_the_next_change(site):
    site.declare("nano1", tensorrt_version="10.3", tensorrt_source={})
    site.fleet.fault("nano1", "build-fails=10.3")
    site.declare("nano1", trt_engines_overrides={"tiny": {"precision": "fp32"}})  # so that no kept engine will do
    before = system(site, "nano1")
    assert "failed, builder_error" in site.run("upgrade_tensorrt", "-l", "nano1", ok=False)
    assert (system(site, "nano1"), site.loads("nano1")) == (before, True)
    assert site.on("nano1", "find", f"{STORE}/private", "-name", "InRelease") == ""
