"""jetson_clocks' habits, and Thor."""

from tests.site import tiny_model, wait_until

CPU_MIN = "/sys/devices/system/cpu/cpu0/cpufreq/scaling_min_freq"
GPU_MIN = "/sys/class/devfreq/17000000.gpu/min_freq"


def state(site, host, unit):
    return site.on(host, "systemctl", "is-active", unit, check=False)


def test_clocks_are_locked_wholly_or_not_at_all_and_the_fan_stays_under_control(make_site):
    site = make_site(noisy="orin-nano-jp7.2", **dict.fromkeys(("silent", "stuck", "nodeless"), "orin-nano-jp6.2"))
    site.declare(jetson_power_lock_clocks=True, rollout_max_failures="100%")
    site.run("rebuild_engines", "-l", "noisy,stuck,nodeless")
    site.fleet.fault("nodeless", "no-gpu-devfreq")
    for host in ("noisy", "nodeless"):
        site.fleet.reset(host)
        wait_until(lambda host=host: state(site, host, "edgefleet-clocks") in ("active", "failed"))
    for host in ("silent", "stuck"):
        site.fleet.fault(host, "clock-writes-fail")
    site.on("noisy", "tee", "/run/.jetsonclocks_fan.txt", "/root/.jetsonclocks_fan.txt", input="inactive\n")
    for host in ("noisy", "stuck"):
        site.declare(host, jetson_power_lock_clocks=False)

    output = site.play([{"ansible.builtin.include_role": {"name": "edgefleet.jetson.jetson_power"}}], ok=False)

    assert output.count("fatal: ") == 3
    assert "did not lock the clocks (exit status 0: Error: Failed to max GPU" in output
    assert "did not lock the clocks (exit status 1: Error! GPU frequency scaling not supported" in output
    assert f"did not restore {GPU_MIN} (exit status 0" in output
    assert {site.on(host, "cat", CPU_MIN) for host in site.fleet.names} == {"729600"}
    assert site.on("noisy", "cat", GPU_MIN) == "306000000"
    assert {state(site, host, "nvfancontrol") for host in site.fleet.names} == {"active"}


def test_thor_has_its_own_mask_and_its_own_resets(make_site):
    site = make_site(thor="thor-jp7.1")
    site.fleet.fault("thor", "mask-not-set")
    site.fleet.reset("thor")
    site.fleet.fault("thor", "weak-module")
    site.declare(trt_engines_models=[tiny_model(optimization_level=5)])
    site.run()
    facts = site.facts("thor")
    assert facts["engines"]["tiny"]["attempts"][0]["reset"]["reason"] == "BCCPLEX_WDT_POR"
    assert (site.attempts("thor"), facts["device"]["gpu_mask"]) == (["hard_reset", "built"], "512")

    site.fleet.fault("thor", "none")
    site.fleet.reset("thor")
    assert "1 current" in site.run("audit")
    site.declare(jetson_power_mode="70W", jetson_power_allow_reboot=True, trt_engines_models=[tiny_model()])
    assert "mask changed from 512 to 17353" in site.run()
