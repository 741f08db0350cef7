from tests.site import wait_until


def reboot(site, host):
    site.fleet.reset(host)
    wait_until(lambda: site.application_runs(host))


def test_a_boot_with_nothing_stale_runs_no_builder(site):
    calls = len(site.fleet.calls("six", "trtexec"))
    reboot(site, "six")
    assert site.on("six", "systemctl", "is-active", "trt-engines") == "active"
    assert len(site.fleet.calls("six", "trtexec")) == calls


def test_a_device_upgraded_by_hand_has_good_engines_before_its_application_starts(site):
    site.fleet.install_tensorrt("six", "10.7")
    assert not site.loads("six")
    reboot(site, "six")
    assert site.loads("six")
    assert site.on("six", "tail", "-1", "/var/log/app-starts") == "releases/000002"

    assert "1 current; 0 changed" in site.run("rebuild_engines", "-l", "six")
    assert site.facts("six")["tensorrt"]["version"] == "10.7.0.23"
    assert site.built("six") == ["tiny", "tiny"]


def test_fp16_onto_tensorrt_11_records_that_it_needs_the_controller(site):
    site.fleet.install_tensorrt("seven", "11")
    reboot(site, "seven")
    assert "failed, needs_controller (1): seven" in site.run("audit", ok=False)
    site.run()
    assert site.loads("seven")
