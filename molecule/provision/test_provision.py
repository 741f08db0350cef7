from tests.site import Site, tiny_model, wait_until
from tests.virtual_fleet import PROFILES
from tests.virtual_fleet.repository import other_source


def test_one_run_and_one_reboot_give_live_engines(site):
    facts = site.facts("agx")
    assert (facts["status"], facts["device"]["power_mode"]) == ("current", "MAXN")
    assert facts["tensorrt"]["version"] == "10.3.0.30"
    assert (site.fleet.boots("agx"), site.built("agx")) == (2, ["tiny"])
    assert site.loads("agx")
    assert {"libnvinfer10", "libnvinfer-bin"} <= set(site.on("agx", "apt-mark", "showhold").split())
    assert "video" in site.on("agx", "id", "-Gn", "operator").split()
    assert "Storage=persistent" in site.on("agx", "cat", "/etc/systemd/journald.conf.d/edgefleet.conf")
    assert "/var/swapfile" in site.on("agx", "cat", "/proc/swaps")


def test_jetpack_5_gets_its_own_tensorrt_and_libcudla(site):
    assert (site.facts("xavier")["tensorrt"]["version"], site.loads("xavier")) == ("8.5.2", True)


def test_the_dla_compiler_is_that_of_the_boards_l4t(site):
    assert "36.4.3-" in site.on("agx", "dpkg-query", "-W", "nvidia-l4t-dla-compiler")


def test_after_a_reset_the_clocks_are_locked_again(site):
    site.fleet.reset("agx")
    wait_until(lambda: site.on("agx", "systemctl", "is-active", "edgefleet-clocks", check=False) == "active")
    assert "2 current" in site.run("audit")


def test_what_stops_a_fresh_board_is_named(site, tmp_path):
    faults = {"unasked": "none", "epoch": "clock-1970", "chroot": "broken-apt-source"}
    fresh = Site.up(tmp_path, dict.fromkeys(faults, "agx-orin-jp6.2-fresh"))
    try:
        fresh.declare(trt_engines_project_dir=str(site.directory), jetson_power_mode="MAXN")
        for host, fault in faults.items():
            fresh.fleet.fault(host, fault)
            fresh.declare(host, trt_engines_models=[tiny_model(host)])
        fresh.declare("chroot", tensorrt_version="10.7")  # what is on offer all the same does not need that source
        # A source with a newer TensorRT must not tempt it.
        fresh.on("unasked", "tee", "/etc/apt/sources.list.d/o.list", input=other_source(PROFILES["orin-nx-jp6.2"]))
        output = fresh.run("provision", ok=False)
        causes = {host: fresh.facts(host)["failure"]["cause"] for host in faults}
        assert causes == {"unasked": "reboot_required", "epoch": "clock_unset", "chroot": "apt_source"}
        assert "Set jetson_power_allow_reboot: true" in output
        assert fresh.fleet.boots("unasked") == 1
        assert "10.3.0.30" in fresh.on("unasked", "dpkg-query", "-W", "libnvinfer-bin")
    finally:
        fresh.fleet.down()
